"""Time the search, the locked path and guidance on one core, beside one pass of YOLOv8n over the frame."""

import argparse
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.report import table
from slr_tracker import commands
from slr_tracker.config.settings import validate
from slr_tracker.messages import Frame, parse_time
from slr_tracker.orbits.ephemeris import Ephemeris
from slr_tracker.orbits.tle import parse_tle
from slr_tracker.runtime.assemble import build_pipeline
from slr_tracker.runtime.model import OnnxNetwork
from slr_tracker.runtime.warm_up import warm_up
from slr_tracker.simulation.scene import Renderer, Satellite
from slr_tracker.simulation.station import plain_scene
from slr_tracker.tracking.tracker import Tracker
from slr_tracker.training.checkpoint import Checkpoint
from slr_tracker.training.export import export
from slr_tracker.training.recipe import Recipe

_ORBIT = """1 99999U 26001A   26073.00000000  .00000000  00000-0  00000-0 0    02
2 99999  50.0000  10.0000 0010000  20.0000  30.0000 12.40000000    07"""
_FRAMES, _SETTLE = 100, 40


def yolo_ms() -> float:
    """Untrained, which takes the same time."""
    recipe = Recipe(gmconv=False, csppc=False, cfa=False, tile_px=640)
    with tempfile.TemporaryDirectory() as folder:
        export(Checkpoint(recipe, ["a"], recipe.build(1).state_dict()), Path(folder, "yolo.onnx"))
        network = OnnxNetwork(f"{folder}/yolo.onnx", "cpu")
    frame, times_s = np.zeros((1, 1, 640, 640), np.float32), []
    for _ in range(15):
        began_s = time.perf_counter()
        network(frame)
        times_s.append(time.perf_counter() - began_s)
    return 1000 * float(np.median(times_s))


def run(network: OnnxNetwork, side_px: int, snr: float) -> np.ndarray:
    """Milliseconds for each frame: in the tracker, in the rest of the way to the message, and afterwards."""
    satellites = (Satellite((side_px / 2, side_px / 2), snr=snr),) if snr else ()
    renderer = Renderer(replace(plain_scene(shape=(side_px, side_px)), satellites=satellites), np.random.default_rng(1))
    optics = {"aim_px": (side_px / 2, side_px / 2), "arcsec_per_px": ((1, 0), (0, 1))}
    settings = validate({"optics": optics, "site": {"latitude_deg": 47, "longitude_deg": 15}})
    pipeline, times_s, in_tracker_s = build_pipeline(settings, network, mount_follows=False), [], [0.0]
    commands.arm_at_start(pipeline)
    start_ns = parse_time("2026-03-14T01:00:00.001")
    pipeline.passes.use(Ephemeris(replace(parse_tle(_ORBIT, "")[0], fault=None), settings, 0.0))

    def timed(tracker: Tracker, view: object) -> object:
        began_s = time.perf_counter()
        track = step(tracker, view)
        in_tracker_s[0] = time.perf_counter() - began_s
        return track

    step, Tracker.step = Tracker.step, timed
    for number in range(_FRAMES):
        now_ns = start_ns + number * 50_000_000
        frame = Frame(renderer.render(number * 0.05).pixels, number, now_ns, now_ns)
        began_s = time.perf_counter()
        pipeline.step(frame, now_ns)
        sent_s = time.perf_counter()
        pipeline.catch_up()
        times_s.append((in_tracker_s[0], sent_s - began_s - in_tracker_s[0], time.perf_counter() - sent_s))
    Tracker.step = step
    return 1000 * np.array(times_s[_SETTLE:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[320, 640, 1280, 2048])
    sizes, network, rows = parser.parse_args().sizes, OnnxNetwork(device="cpu"), []
    warm_up(network)
    for side_px in sizes:
        searching, locked = run(network, side_px, 0)[:, 0], np.median(run(network, side_px, 25), axis=0)
        tracemalloc.start()
        run(network, side_px, 0)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        per_megapixel = np.median(searching) / side_px**2 * 1e6
        rows.append(
            (side_px, np.median(searching), np.quantile(searching, 0.95), per_megapixel, round(megabytes), *locked)
        )
    header = (
        "Side, px",
        "Search",
        "95th percentile",
        "Per megapixel",
        "Peak MB",
        "Locked",
        "Guidance",
        "After the message",
    )
    print(table(header, rows))
    print(f"\nTimes in ms. One pass of YOLOv8n over 640 x 640: {yolo_ms():.1f}")


if __name__ == "__main__":
    main()
