import importlib
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_change_in_one_kernel_compiles_those_anew_that_call_it(tmp_path):
    shutil.copytree(ROOT / "slr_tracker", tmp_path / "slr_tracker", ignore=shutil.ignore_patterns("__pycache__"))
    head = "from slr_tracker.detection.kernel import kernel\n"
    (tmp_path / "slr_tracker/tracking/outer.py").write_text(
        f"{head}from slr_tracker.detection.inner import inner\n@kernel\ndef outer(): return inner()\nprint(outer())"
    )
    for value in ("1", "22"):
        (tmp_path / "slr_tracker/detection/inner.py").write_text(f"{head}@kernel\ndef inner(): return {value}")
        assert subprocess.check_output(
            [sys.executable, "-c", "import slr_tracker.tracking.outer"], cwd=tmp_path
        ).split() == [value.encode()]


def test_run_keeps_an_environment_that_was_made_by_hand(tmp_path):
    for name in ("run", ".python-version", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    # Without pip, so that nothing is installed.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    (tmp_path / ".venv/driver").touch()
    said = subprocess.run([sys.executable, tmp_path / "run", "--version"], capture_output=True, text=True).stderr
    assert "pip could not install" in said and (tmp_path / ".venv/driver").exists()


def test_no_two_classes_share_a_name():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "slr_tracker").rglob("*.py"))
    assert [name for name, count in Counter(re.findall(r"(?m)^class (\w+)", source)).items() if count > 1] == []


def test_every_benchmark_can_be_loaded():
    names = [f"benchmarks.{path.stem}" for path in (ROOT / "benchmarks").glob("[a-z]*.py")]
    assert all(importlib.import_module(name).__doc__ for name in names)
