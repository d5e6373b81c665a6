"""What each source adds at 640 x 640 and 16 bits. Its servers listen everywhere, so it needs a namespace."""

import importlib
import socket
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from astropy.io import fits

from slr_tracker.cameras.source import CameraSource
from slr_tracker.cli.bench.rig import Rig
from slr_tracker.cli.bench.table import spread_ms, table
from slr_tracker.simulation.quick_sky import QuickSky
from tests.cameras.test_cameras import fake_gige, indi_server, indi_set, source_of
from tests.sources.test_formats import write_video
from tests.sources.test_frames import taken
from tests.stand_ins import AlpacaCamera


def crowd(folder: Path) -> None:
    for n in range(100_000):
        (folder / f"frames/old{n}.fits").touch()


def costs(last_step: str, **source: object) -> tuple[str, str]:
    """From the library having the frame, which `last_step` marks, to the loop; and all of its thread's work."""
    module, _, name = last_step.partition(":")
    *path, name = name.split(".")
    owner = importlib.import_module(module)
    for part in path:
        owner = getattr(owner, part)
    marks_s, own_s, worked_s, step, hand_over = [], [], [], getattr(owner, name), CameraSource._hand_over

    def marked(*arguments: object) -> object:
        marks_s.append(time.thread_time())
        return step(*arguments)

    def handed(*arguments: object) -> None:
        hand_over(*arguments)
        worked_s.append(time.thread_time())
        own_s.append(worked_s[-1] - marks_s[-1])

    with (
        mock.patch.object(owner, name, marked),
        mock.patch.object(CameraSource, "_hand_over", handed),
        source_of(**source) as opened,
    ):
        assert all(taken(opened).pixels.shape == (640, 640) for _ in range(40))
    return spread_ms(own_s[3:]), spread_ms([b - a for a, b in zip(worked_s[3:], worked_s[4:], strict=False)])


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("run it as: unshare -rn sh -c 'ip link set lo up; python -m benchmarks.sources'")
    pixels, rows, short = QuickSky(640).frame(0, 0j, 0), {}, {"exposure_s": 0.01}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fits.writeto(folder / "1.fits", pixels, fits.Header({"PIXSIZE1": 5.2}))
        with indi_server(folder, "indi_simulator_ccd"):
            changes = (
                "CONNECTION.CONNECT=On",
                f"CCD_DIRECTORY_LOCATION.LOCATION={folder}",
                "CCD_DIRECTORY_TOGGLE.INDI_ENABLED=On",
            )
            indi_set(*(f"CCD Simulator.{change}" for change in changes))
            rows["INDI"] = costs("slr_tracker.cameras.indi:decode_fits", kind="indi", camera=short)
        with AlpacaCamera(lambda exposure_s: pixels) as camera:
            rows["Alpaca"] = costs(
                "slr_tracker.cameras.alpaca:_read_bytes", kind="alpaca", url=camera.url, camera=short
            )
        with fake_gige():
            options = {"PixelFormat": "Mono16", "Width": 640, "Height": 640}
            rows["GigE"] = costs("slr_tracker.cameras.genicam:GenicamCamera._pixels", kind="genicam", options=options)
        write_video(folder / "a.nut", [pixels] * 60, codec="rawvideo")
        rows["Raw video"] = costs("slr_tracker.sources.video:_grey", kind="video", path=str(folder / "a.nut"))
    print(table(("Camera", "Our own work, ms", "With the library's, ms"), [(name, *row) for name, row in rows.items()]))
    for name, kind, prepare in (
        ("ZeroMQ", "zmq", None),
        ("An empty folder", "folder", None),
        ("100,000 files", "folder", crowd),
    ):
        with Rig(640, kind, prepare) as rig:
            rig.film(20, 2)
            print(f"{name}: {spread_ms(rig.film(20, 10).latencies_s['locked'])} ms; start {rig.start_s:.1f} s")


if __name__ == "__main__":
    main()
