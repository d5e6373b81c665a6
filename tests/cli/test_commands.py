import csv
import json
import math
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from astropy.io import fits

from slr_tracker.config.file import load_settings
from slr_tracker.messages import Reason
from slr_tracker.simulation.loopback import free_port
from tests.running import cli
from tests.support import cpf_text

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands") / "pass"
    cli("simulate", folder, "--frames", 30, "--snr", 25)
    return folder


def misses_px(frames, places):
    truth = csv.DictReader(frames.with_suffix(".csv").read_text().splitlines())
    return [
        math.dist((float(t["x"]), float(t["y"])), (p["x"], p["y"])) if p else math.inf
        for t, p in zip(truth, places, strict=False)
    ]


def replayed(*arguments):
    return [json.loads(line) for line in cli("replay", *arguments).stdout.splitlines()]


def test_the_demo_locks_and_steers():
    printed = cli("demo", "--seconds", 16).stdout
    ours, without = (float(re.search(f"{words}: ([0-9.]+)", printed)[1]) for words in ("second half", "without us"))
    assert ours < without / 4


@pytest.mark.parametrize("model", ["gmf-net", "good-net"])
def test_replay_follows_a_simulated_pass_with_either_network(frames, tmp_path, model):
    (tmp_path / "model.toml").write_text(f'[detector]\nmodel = "{model}"')
    messages = replayed(frames, "--config", tmp_path / "model.toml")
    assert [message["frame"] for message in messages] == list(range(30)) and not any(m["valid"] for m in messages)
    assert max(misses_px(frames, [message["target"] for message in messages])[14:]) < 1


def test_replay_skips_a_bad_file_and_needs_no_time_stamps(frames, tmp_path):
    for n, path in enumerate(sorted(frames.iterdir())):
        fits.writeto(tmp_path / f"f{n}.fits", fits.getdata(path))
    (tmp_path / "f12.fits").write_bytes(b"cut")
    done = cli("replay", tmp_path)
    messages = [json.loads(line) for line in done.stdout.splitlines()]
    assert [m["frame"] for m in messages] == [n for n in range(30) if n != 12] and "f12.fits" in done.stderr
    assert messages[-1]["state"] == "locked"


def test_an_armed_replay_gives_the_offset_that_would_have_centred_the_target(frames, tmp_path):
    text = "[optics]\naim_px = [100, 80]\narcsec_per_px = [[0.5, 0], [0, -0.5]]\n[guidance]\nstart_armed = true"
    (tmp_path / "armed.toml").write_text(text)
    last = replayed(frames, "--config", tmp_path / "armed.toml")[-1]
    assert last["valid"] and last["offset_arcsec"]["axis2"] == pytest.approx(-0.5 * last["error_px"]["y"], abs=0.6)


def test_detect_and_inspect(frames, tmp_path):
    found = json.loads(cli("detect", frames / "0000.fits", "--json").stdout)["detections"]
    assert min(misses_px(frames, [d])[0] for d in found if d["class"] == "point") < 0.5
    summary = json.loads(cli("inspect", frames / "0001.fits", "--json").stdout)
    assert summary == {
        "frames": 1,
        "height": 160,
        "width": 224,
        "mean": fits.getdata(frames / "0001.fits").mean(),
        "start": "2026-01-01T00:00:00.350000Z",
    }
    (tmp_path / "a.hts").write_text(cpf_text("lageos1", 8820, 5.9e6, 10**18))
    summary = json.loads(cli("inspect", tmp_path / "a.hts", "--json").stdout)
    assert summary == {
        "targets": ["lageos1"],
        "start": "2001-09-09T01:26:40.000000Z",
        "end": "2001-09-09T02:06:40.000000Z",
    }


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("replay missing", "missing: No such file"),
        ("detect missing.png", "missing.png: "),
        ("detect x.png --model other", "one of: gmf-net"),
        ("detect x.png --min-score 2", "--min-score"),
        ("serve --config missing.toml", "missing.toml: "),
        ("listen nowhere", "cannot connect to nowhere"),
        ("inspect README.md", "not an orbit prediction"),
        ("simulate tests", "already holds something"),
        ("steer", "No such command"),
    ],
)
def test_a_refusal_is_one_line_and_status_2(arguments, named, monkeypatch):
    monkeypatch.chdir(ROOT)
    done = cli(*arguments.split(), status=2)
    assert not done.stdout and done.stderr.count("\n") == 1 and named in done.stderr


def test_a_model_that_cannot_track_is_refused_by_the_daemon(tmp_path):
    text = f'[detector]\nmodel = "gmf-net-irstd"\n[storage]\ndirectory = "state"\n[api]\nport = {free_port()}'
    (tmp_path / "station.toml").write_text(text)
    assert "detector.model" in cli("serve", "--config", tmp_path / "station.toml", status=2).stderr


def test_the_wheel_holds_the_models_and_recipes(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {"slr_tracker/models/gmf-net.onnx", "slr_tracker/training/recipes/station.toml"} <= set(names)


def test_every_reason_is_in_the_manual():
    manual = (ROOT / "docs/messages.md").read_text(encoding="utf-8")
    assert [reason for reason in Reason if f"`{reason}`" not in manual] == []


def test_nothing_is_compiled_after_the_warm_up():
    script = """
import gc, numba
from slr_tracker.daemon.warm_up import warm_up
from tests.support import Watcher, closed_loop, network, sky
def compiled():
    kernels = [f for f in gc.get_objects() if isinstance(f, numba.core.dispatcher.Dispatcher)]
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}
warm_up(network())
before = compiled()
closed_loop().run(4), Watcher(sky(2.5)).run(40), Watcher(sky(9)).run(9, lambda pixels: pixels.astype("f8")[:, ::-1])
assert compiled() == before, compiled() - before
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


def test_bench_times_the_stages_and_the_files():
    printed = cli("bench", "--size", 128, "--part", "stages", "--part", "files").stdout
    assert "| 128 | 16 | crowded |" in printed and "Rice FITS" in printed and "none" not in printed


def test_init_takes_a_site_or_turns_point_ahead_off(tmp_path):
    cli("init", tmp_path / "site.toml", "--site=-33.9, 18.4, 20")
    cli("init", tmp_path / "off.toml", "--no-point-ahead")
    assert load_settings(tmp_path / "site.toml").site.latitude_deg == -33.9
    assert not load_settings(tmp_path / "off.toml").guidance.point_ahead
    assert "three numbers" in cli("init", tmp_path / "bad.toml", "--site", "47,07 15,49", status=2).stderr
