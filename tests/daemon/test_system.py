"""What Linux and Windows do differently: stopping, open files and the lock."""

import json
import os
import time
import xml.etree.ElementTree as ElementTree
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest
from astropy.io import fits

from slr_tracker.simulation.loopback import COMMAND, free_port
from slr_tracker.sources.folder import FolderSource
from tests.running import Rig, cli, press, wait_for
from tests.sources.test_frames import PIXELS, taken


@pytest.mark.parametrize("key", ["C", "Break"])
def test_it_stops_cleanly_and_frees_its_folder(tmp_path, key):
    with closing(Rig(tmp_path, guidance={"start_armed": True})) as rig:
        rig.start().next_message(valid=True)
        (other := tmp_path / "other.toml").write_text(rig.config.read_text().replace(str(rig.port), str(free_port())))
        assert "another daemon is using" in cli("serve", "--config", other, status=2).stderr
        children = rig.children()
        press(rig.process, key)
        assert rig.process.wait(20) == 0 and "Traceback" not in rig.log
        wait_for(lambda: rig.messages[-1]["reason"] == "stopping")
        wait_for(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children))
        assert json.loads((tmp_path / "state/state.json").read_text())["running"] is False
        assert rig.start().next_message(valid=True)["mode"] == "guide"


def test_the_windows_service_runs_a_command_that_exists():
    service = ElementTree.parse(Path(__file__).parents[2] / "deploy/slr-tracker-windows.xml")
    *module, command, option, _ = service.findtext("arguments").split()
    assert module == COMMAND[1:] and option in cli(command, "--help").stdout


@contextmanager
def writing_alone(path):
    """As Windows programs do by default: nobody else may open the file."""
    if os.name == "nt":
        import _winapi
        import msvcrt

        path = msvcrt.open_osfhandle(_winapi.CreateFile(str(path), _winapi.GENERIC_WRITE, 0, 0, 2, 0, 0), 0)
    with open(path, "wb") as file:  # noqa: PTH123
        yield file


def test_a_file_that_the_camera_holds_open_is_read_once_and_is_not_held_by_us(tmp_path):
    fits.writeto(tmp_path / "model.fits", PIXELS)
    content = (tmp_path / "model.fits").read_bytes()
    with closing(FolderSource(tmp_path)) as source:
        for name in ("a.fits", "a.fits", "b.fits"):
            content = content[:2880] + bytes([content[2880] ^ 1]) + content[2881:]
            with writing_alone(tmp_path / name) as file:
                file.write(content)
                file.flush()
                time.sleep(0.4)
            frame = wait_for(lambda: taken(source, 1))
            assert (frame.pixels[1:] == PIXELS[1:]).all() and not taken(source, 0.2)
        (tmp_path / "a.fits").rename(tmp_path / "a.old")
        (tmp_path / "b.fits").unlink()
        assert source.bad == 0
