"""Time the search, the locked path and guidance on one core, beside one pass of YOLOv8n over the frame."""

import argparse
import tempfile
import time
import tracemalloc
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.report import table
from slr_tracker import commands
from slr_tracker.config.settings import validate
from slr_tracker.guidance.optics import Scale
from slr_tracker.orbits.ephemeris import Ephemeris
from slr_tracker.orbits.tle import parse_tle
from slr_tracker.pipeline import Pipeline
from slr_tracker.runtime.assemble import build_pipeline
from slr_tracker.runtime.model import OnnxNetwork
from slr_tracker.runtime.warm_up import warm_up
from slr_tracker.simulation.closed_loop import ClosedLoop
from slr_tracker.simulation.mount import Drive, Mount
from slr_tracker.simulation.station import SimulatedStation, plain_scene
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


def run(network: OnnxNetwork, side_px: int, snr: float, guiding: bool = False) -> np.ndarray:
    """Milliseconds for each frame: in the tracker, in the rest of the way to the message, and afterwards."""
    aim_px, scene = complex(side_px, side_px) / 2, plain_scene(snr, (side_px, side_px))
    optics = {"aim_px": (aim_px.real, aim_px.imag), "arcsec_per_px": ((1, 0), (0, 1))}
    settings = validate({"optics": optics, "site": {"latitude_deg": 47, "longitude_deg": 15}} if guiding else {})
    pipeline, rng, wander = (
        build_pipeline(settings, network, True),
        np.random.default_rng(1),
        lambda time_s: 3 + time_s * guiding,
    )
    loop = ClosedLoop(pipeline, SimulatedStation(scene, aim_px, Scale(1, 1j), wander, Mount(Drive()), rng), 0.05)
    if guiding:
        commands.arm_at_start(pipeline)
        pipeline.passes.use(Ephemeris(replace(parse_tle(_ORBIT, "")[0], fault=None), settings, 0.0))
    times_s: dict[str, list[float]] = {}

    def timed(owner: type, name: str) -> AbstractContextManager:
        def call(*arguments: object) -> object:
            began_s = time.perf_counter()
            result = original(*arguments)
            times_s.setdefault(name, []).append(time.perf_counter() - began_s)
            return result

        original = getattr(owner, name)
        return mock.patch.object(owner, name, call)

    with timed(Tracker, "step"), timed(Pipeline, "observe"), timed(Pipeline, "message"), timed(Pipeline, "catch_up"):
        loop.run(_FRAMES * 0.05)
    step, observe, message, catch_up = (
        1000 * np.array(times_s[name][_SETTLE:]) for name in ("step", "observe", "message", "catch_up")
    )
    return np.column_stack([step, observe - step + message, catch_up])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[320, 640, 1280])
    sizes, network, rows = parser.parse_args().sizes, OnnxNetwork(device="cpu"), []
    warm_up(network)
    for side_px in sizes:
        searching, locked = run(network, side_px, 0)[:, 0], np.median(run(network, side_px, 25), axis=0)
        guided = np.median(run(network, side_px, 25, guiding=True), axis=0)
        locked = locked[0] + locked[1], guided[1] - locked[1], guided[2]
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
        "Guidance adds",
        "After the message",
    )
    print(table(header, rows))
    print(f"\nTimes in ms. One pass of YOLOv8n over 640 x 640: {yolo_ms():.1f}")


if __name__ == "__main__":
    main()
