"""Random simulated stations in closed loop: how often is a sound one stopped, and how soon is a faulty one caught?"""

import argparse
import math
from collections import Counter
from functools import cache
from multiprocessing import Pool

import numpy as np

from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.guidance.optics import Scale
from slr_tracker.messages import Mode
from slr_tracker.session.session import Session
from slr_tracker.simulation.chance import log_uniform
from slr_tracker.simulation.closed_loop import ClosedLoop, Moment
from slr_tracker.simulation.mount import SimulatedMount, random_disturbance, random_drive
from slr_tracker.simulation.station import SimulatedStation, plain_scene

FAULTS = ("mirrored", "turned", "stuck", "scaled")
ON_ARCSEC = 4.0
network = cache(OnnxNetwork)


def random_station(rng: np.random.Generator, start_px: tuple[float, float] = (3, 30), **settings: dict) -> ClosedLoop:
    """Armed. Its settings are a little wrong, and its mount rings and is not always equally late."""
    size, drive, rate_hz = log_uniform(rng, 0.7, 2), random_drive(rng), rng.choice([5, 10, 10, 20])
    scale = Scale(size, size * rng.choice([1j, -1j])).turned(rng.uniform(0, 360))
    # A camera is chosen to be fast enough for its mount's shake.
    shake = rng.uniform(0.1, 1.1) * min(rate_hz / 10, 1) ** 2 * min(size, 1)
    disturbance = random_disturbance(rng, size * rng.uniform(*start_px), shake)
    scene = plain_scene(log_uniform(rng, 8, 60), (96, 96))
    station = SimulatedStation(scene, 48 + 47j, scale, disturbance, SimulatedMount(drive, rng=rng), rng)
    told = Scale(*(axis * rng.uniform(0.95, 1.05) for axis in scale)).turned(rng.uniform(-3, 3))
    usual = {
        "optics": station.optics | {"arcsec_per_px": told.matrix},
        "mount": {
            "delay_s": drive.delay_s * log_uniform(rng, 0.6, 1.6),
            "lag_s": drive.lag_s * log_uniform(rng, 0.6, 1.6),
        },
        "guidance": {"start_armed": True},
    }
    return ClosedLoop(Session(usual | settings, network=network()), station, 1 / rate_hz)


def spoil(station: SimulatedStation, fault: str, rng: np.random.Generator) -> None:
    axis = rng.choice([1, 1j])
    one, two = {"mirrored": (-1, 1), "stuck": (0, 1), "scaled": (rng.choice([0.4, 2, 3]), 1), "turned": (1, 1)}[fault]
    gain = Scale(one, 1j * two) if axis == 1 else Scale(two, 1j * one)
    station.mount.spoil(gain.turned(rng.uniform(45, 315) if fault == "turned" else 0))


def stop(moments: list[Moment]) -> Moment | None:
    return next((moment for moment in moments if moment.message.mode is not Mode.GUIDE), None)


def sound(seed: int, duration_s: float) -> tuple[str, float, float]:
    """Why it stopped, if it did; its RMS error in the last third; and its share of frames in probes after the first."""
    moments = random_station(np.random.default_rng([seed, 1])).run(duration_s)
    late, stopped = moments[len(moments) * 2 // 3 :], stop(moments)
    rms = math.sqrt(np.mean([abs(moment.error_arcsec) ** 2 for moment in late]))
    probing = np.mean([moment.message.limited == "unproven" for moment in moments if moment.time_s > 6] or [0])
    return f"{stopped.message.reason} at {stopped.time_s:.1f} s" if stopped else "", rms, probing


def faulty(seed: int, in_mid_pass: bool) -> tuple[str, str, float, float]:
    """The fault; the outcome; the seconds valid, unlimited and off; and the largest miss over that without steering."""
    rng, fault = np.random.default_rng([seed, 2]), FAULTS[seed % len(FAULTS)]
    loop = random_station(rng, (12, 25))
    loop.run(8 * in_mid_pass)
    began_s, held = loop.time_s, loop.station.mount.position_arcsec(loop.time_s)
    spoil(loop.station, fault, rng)
    moments: list[Moment] = []
    while loop.time_s < began_s + 25 and not stop(moments[-1:]):
        moments += loop.run(0.01)
    unsteered = max(ON_ARCSEC, *(abs(loop.station.disturbance(moment.time_s) - held) for moment in moments))
    last = moments[-1].message
    off = [m.message.valid and not m.message.limited and abs(m.error_arcsec) > ON_ARCSEC for m in moments]
    outcome = last.reason if stop(moments) else last.limited or last.state
    return (
        fault,
        str(outcome),
        sum(off) * loop.interval_s,
        max(abs(moment.error_arcsec) for moment in moments) / unsteered,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=1000, help="of 8 s each")
    parser.add_argument("--hours", type=float, default=10, help="in passes of 3 minutes")
    parser.add_argument("--faults", type=int, default=200, help="from the start, and as many again in mid-pass")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    first = arguments.first_seed
    with Pool() as pool:
        for name, count, duration_s in (("starts", arguments.starts, 8), ("passes", round(20 * arguments.hours), 180)):
            if seeds := range(first, first := first + count):
                stops, rms, probing = zip(*pool.starmap(sound, [(seed, duration_s) for seed in seeds], 4), strict=True)
                print(
                    f"{count} sound {name}: stops", {seed: why for seed, why in zip(seeds, stops, strict=True) if why}
                )
                print(
                    "  RMS error, arcseconds: median {:.2f}, 99th percentile {:.2f}".format(
                        *np.percentile(rms, (50, 99))
                    )
                )
                print(f"  over {ON_ARCSEC:g}:", [seed for seed, own in zip(seeds, rms, strict=True) if own > ON_ARCSEC])
                print(f"  probing after 6 s: {np.mean(probing):.2%} of the time", flush=True)
        for in_mid_pass in (False, True) if (seeds := range(first, first + arguments.faults)) else ():
            runs = pool.starmap(faulty, [(seed, in_mid_pass) for seed in seeds], 4)
            print(
                "faults in mid-pass:" if in_mid_pass else "faults from the start:",
                dict(Counter(run[:2] for run in runs)),
            )
            print(
                "  wrongly valid over 3 s:",
                {seed: round(run[2]) for seed, run in zip(seeds, runs, strict=True) if run[2] > 3},
            )
            print(
                "  miss doubled:",
                {seed: (run[0], round(run[3], 1)) for seed, run in zip(seeds, runs, strict=True) if run[3] >= 2},
            )


if __name__ == "__main__":
    main()
