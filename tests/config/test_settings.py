import re
from datetime import UTC, datetime
from pathlib import Path

import cv2
import numpy as np
import pytest

from docs.reference import reference
from slr_tracker import Session
from slr_tracker.config.file import load_settings, saving
from slr_tracker.config.first import first_configuration
from slr_tracker.errors import Refusal
from slr_tracker.session.loading import load_sensor

ROOT = Path(__file__).parents[2]
CLEAN = '# 20 °C\n[optics]\naim_px = [111.5, 79]  # the tip\n\n[source]\nkind = "folder"\npath = "frames"\n'


def written(tmp_path, text, encoding="utf-8"):
    (tmp_path / "station.toml").write_bytes(text.encode(encoding))
    return tmp_path / "station.toml"


@pytest.mark.parametrize("path", sorted((ROOT / "service_config").glob("*.toml")), ids=lambda path: path.name)
def test_the_settings_for_each_kind_of_station_load_and_start_disarmed(path):
    assert Session(path).tick(datetime.now(UTC))["mode"] == "watch"


def test_the_reference_is_what_the_code_says():
    for name, text in reference().items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run python -m docs.reference"


@pytest.mark.parametrize("mount", ["own", "pwi4", "indi"])
@pytest.mark.parametrize(
    ("camera", "at"),
    [
        ("zmq", None),
        ("folder", "Å \\n'\"#"),
        ("indi", "dome:7624"),
        ("alpaca", None),
        ("genicam", None),
        ("video", "rtsp://a/b"),
    ],
)
def test_a_first_configuration_loads_as_it_is_and_with_its_examples(tmp_path, camera, at, mount):
    text = first_configuration(camera, at, mount, None)
    for content in (text, re.sub(r"(?m)^# (\w+ = )", r"\1", text)):
        settings = load_settings(written(tmp_path, content))
        assert settings.source.kind == camera and not settings.guidance.start_armed
        assert camera != "folder" or settings.source.path.endswith(at)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_from_any_editor_loads_and_is_saved_with_its_comments(tmp_path, encoding, newline):
    path = written(tmp_path, CLEAN.replace("\n", newline), encoding)
    assert load_settings(path).source.path == str(tmp_path / "frames")
    with saving(path, {"optics": {"aim_px": (1.0, 2.0)}, "guidance": {"targets": {"a b": {"max_offset_arcsec": 9}}}}):
        pass
    settings, text = load_settings(path), path.read_text(encoding)
    assert settings.optics.aim_px == (1, 2) and settings.guidance.targets["a b"].max_offset_arcsec == 9
    assert "# 20 °C" in text and "# the tip" in text and 'path = "frames"' in text


def test_a_failed_change_leaves_the_file_as_it_was(tmp_path):
    path = written(tmp_path, CLEAN)
    with pytest.raises(KeyError), saving(path, {"mount": {"lag_s": 1}}):
        raise KeyError
    assert path.read_text(encoding="utf-8") == CLEAN and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[mount]\ndelay = 1", "mount.delay: no such setting; did you mean delay_s"),
        ("[optic]", "did you mean optics"),
        ("start_armed = true", r"belongs under \[guidance\]"),
        ("[mount]\ndelay_s = -1", "mount.delay_s: should be greater than or equal to 0"),
        ("[tracking]\ncoast_s = 1e5", "tracking.coast_s: should be less than or equal to 600"),
        ("[mount]\ndelay_s = nan", "mount.delay_s: should be"),
        ("[mount]\ndelay_s = true", "mount.delay_s: should be a valid number"),
        ("[mount]\ndelay_s = 0,08", "line 2.* decimal point"),
        ('[source]\nkind = "usb"', "source.kind: should be one of zmq, folder"),
        ('[source]\nkind = "folder"', "path"),
        ('[source]\npath = "C:\\Users"', "single quotes"),
        ('[source]\npath = "C:\\frames"', "single quotes"),
        ("[source]\nkind = “zmq”", "typographic"),
        ("[optics]\naim_px = [1]", r"optics.aim_px: should be numbers in the form \["),
        ("[optics]\narcsec_per_px = [[1, 1], [1, 1]]", "optics.arcsec_per_px: should turn and scale"),
        ('[publisher]\naddress = "5556"', "publisher.address: should be a ZeroMQ address such as"),
        ('[api]\nhost = "0.0.0.0"', "need token_file"),
        ("[site]\nlatitude_deg = 115", "site.latitude_deg: should be less than or equal to 90"),
    ],
)
def test_a_bad_file_names_the_key_and_what_would_be_right(tmp_path, text, named):
    with pytest.raises(Refusal, match=f"station.toml: .*{named}"):
        load_settings(written(tmp_path, text))


@pytest.mark.parametrize("mask", ["[[0, 1, 20, 30]]", "[0, 1, 20, 30]", "[[0.0, 1.0, 20.0, 30.0]]"])
def test_a_mask_of_rectangles(tmp_path, mask):
    assert load_settings(written(tmp_path, f"camera.mask = {mask}")).camera.mask == ((0, 1, 20, 30),)


@pytest.mark.parametrize(
    "mask",
    ["[[0, 1, 20]]", "[[30, 1, 20, 40]]", "true", '[["a", 1, 2, 3]]', "[[0, 0, inf, 9]]", "[[0, 0, 1e12, 9]]", '""'],
)
def test_a_wrong_mask_is_explained(tmp_path, mask):
    with pytest.raises(Refusal, match=r"camera.mask: .*left, top, right, bottom"):
        load_settings(written(tmp_path, f"camera.mask = {mask}"))


def test_a_mask_picture_is_found_beside_the_settings(tmp_path):
    cv2.imwrite(str(tmp_path / "mask.png"), np.array([[0, 255], [0, 0]], np.uint8))
    assert load_sensor(load_settings(written(tmp_path, 'camera.mask = "mask.png"'))).mask.tolist() == [[0, 1], [0, 0]]
