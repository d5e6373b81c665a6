import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_classes_share_a_name():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "slr_tracker").rglob("*.py"))
    assert [name for name, count in Counter(re.findall(r"(?m)^class (\w+)", source)).items() if count > 1] == []
