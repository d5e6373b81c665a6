"""Pointing error of the whole session in closed loop, beside a PI law tuned afterwards for each case.

The PI law gets the same mount and disturbance, and centroids at the theoretical limit with no misses.
"""

import argparse
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from slr_tracker.cli.bench.table import table
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.detection.spot import centroid_error_px
from slr_tracker.guidance.optics import Scale
from slr_tracker.messages import Mode
from slr_tracker.session.session import Session
from slr_tracker.simulation.closed_loop import ClosedLoop
from slr_tracker.simulation.mount import Disturbance, Drive, SimulatedMount, random_disturbance
from slr_tracker.simulation.sky import Stars
from slr_tracker.simulation.station import SimulatedStation, plain_scene

SCALE, AIM_PX, SEEING_PX = Scale(0.9, -0.9j).turned(35), 52 + 44j, 0.25


def drift(rng: np.random.Generator, arcsec_s: float = 1.0) -> Disturbance:
    start, rate = 8 * np.exp(2j * np.pi * rng.random(2)) * (1, arcsec_s / 8)
    return lambda time_s: complex(start + rate * time_s)


def random_walk(rng: np.random.Generator) -> Disturbance:
    """One arcsecond per root second on each axis."""
    path = 6 + np.cumsum(rng.normal(0, 0.1, (12000, 2)) @ (1, 1j))
    return lambda time_s: complex(path[int(time_s * 100)])


def small_steps(rng: np.random.Generator) -> Disturbance:
    """Up to 3 arcseconds every 3 s."""
    path = 6 + np.cumsum(rng.uniform(1, 3, 100) * np.exp(2j * np.pi * rng.random(100)))
    return lambda time_s: complex(path[int(time_s / 3.013)])


def slowed(factor: float, shake: float) -> Callable[[np.random.Generator], Disturbance]:
    def make(rng: np.random.Generator) -> Disturbance:
        disturbance = random_disturbance(rng, 8, shake)
        return lambda time_s: disturbance(time_s / factor)

    return make


@dataclass(frozen=True)
class Case:
    disturbance: Callable[[np.random.Generator], Disturbance] = slowed(1, 1)
    drive: Drive = field(default_factory=Drive)
    rate_hz: float = 20
    snr: float = 25
    lost_share: float = 0
    duration_s: float = 40


CASES = {
    "gears and wind": Case(),
    "pure drift": Case(drift),
    "random walk": Case(random_walk),
    "small steps": Case(small_steps),
    "backlash of 1 arcsecond": Case(drive=Drive(backlash_arcsec=1)),
    "mount limited to 8 arcseconds a second": Case(drive=Drive(fastest_arcsec_s=8)),
    "0.2 frames a second, disturbance 40 times slower": Case(slowed(40, 0.5), rate_hz=0.2, duration_s=750),
    "2 frames a second, disturbance 5 times slower": Case(slowed(5, 1), rate_hz=2, duration_s=200),
    "200 frames a second": Case(rate_hz=200, duration_s=25),
    "30% of frames dropped": Case(lost_share=0.3),
    "SNR 3, disturbance 3 times slower and 0.4 as large": Case(slowed(3, 0.4), snr=3),
    "delay 0.04 s, believed 0.08": Case(drive=Drive(delay_s=0.04)),
    "delay 0.12 s, believed 0.08": Case(drive=Drive(delay_s=0.12)),
    "delay 0.16 s, believed 0.08": Case(drive=Drive(delay_s=0.16)),
}


def _exposure_s(case: Case) -> float:
    return min(0.8 / case.rate_hz, 0.5)


def _errors(case: Case, disturbance: Disturbance, mount: SimulatedMount) -> np.ndarray:
    return np.array([disturbance(t) - mount.position_arcsec(t) for t in np.linspace(0, case.duration_s, 2000)])


def _rms(errors_arcsec: np.ndarray) -> float:
    """Of the last 60%, when both have settled."""
    return float(np.sqrt(np.mean(np.abs(errors_arcsec[len(errors_arcsec) * 2 // 5 :]) ** 2)))


def ours(case: Case, seed: int, network: OnnxNetwork) -> tuple[np.ndarray, ClosedLoop]:
    disturbance, rng = case.disturbance(np.random.default_rng(seed)), np.random.default_rng([seed, 1])
    stars = Stars(drift_px_s=(4 * min(case.rate_hz, 20), 2 * min(case.rate_hz, 20)))
    scene = replace(plain_scene(case.snr, (96, 112), _exposure_s(case)), seeing_px=SEEING_PX, stars=stars)
    station = SimulatedStation(scene, AIM_PX, SCALE, disturbance, SimulatedMount(case.drive), rng)
    session = Session({"optics": station.optics, "guidance": {"start_armed": True}}, network=network)
    loop = ClosedLoop(session, station, 1 / case.rate_hz)
    loop.is_lost = lambda frame: rng.random() < case.lost_share
    loop.run(case.duration_s)
    return _errors(case, disturbance, loop.station.mount), loop


def proportional_integral(case: Case, seed: int, proportional: float, integral: float) -> np.ndarray:
    """Each frame, offset = proportional x error + integral x the sum of the errors."""
    disturbance, rng, mount = (
        case.disturbance(np.random.default_rng(seed)),
        np.random.default_rng([seed, 2]),
        SimulatedMount(case.drive),
    )
    noise_arcsec = SCALE.arcsec_per_px * math.hypot(SEEING_PX, centroid_error_px(1.6, case.snr))
    total, exposure_s = 0j, _exposure_s(case)
    for start_s in np.arange(0, case.duration_s, 1 / case.rate_hz).tolist():
        if rng.random() >= case.lost_share:
            middle_s = start_s + exposure_s / 2
            error = (
                disturbance(middle_s) - mount.position_arcsec(middle_s) + noise_arcsec * complex(*rng.normal(size=2))
            )
            if abs(error) > 1e3:
                return np.full(2000, np.inf)
            total += error
            mount.order(start_s + exposure_s + 0.003, proportional * error + integral * total)
    return _errors(case, disturbance, mount)


def tuned(case: Case, seed: int) -> np.ndarray:
    """The best of a coarse grid of gains, then of finer ones around it."""
    per_frame = min(1 / case.rate_hz / 0.13, 1)
    gains = list(itertools.product((0, 0.3, 0.6), per_frame * np.array([0.1, 0.25, 0.5, 0.8, 1.1])))
    results: dict[tuple[float, float], np.ndarray] = {}
    for step in (0.15, 0.07, 0):
        results |= {pair: proportional_integral(case, seed, *pair) for pair in gains if pair not in results}
        best = min(results, key=lambda pair: _rms(results[pair]))
        gains = [(best[0] + i * step, best[1] * (1 + 1.5 * j * step)) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    return results[best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    network, rows, shown = OnnxNetwork(), [], None
    for name, case in CASES.items():
        if arguments.only in name:
            runs = [(*ours(case, seed, network), tuned(case, seed)) for seed in range(1, arguments.seeds + 1)]
            own, peer = (np.array([_rms(run[n]) for run in runs]) for n in (0, 2))
            guiding = sum(run[1].session.message.mode is Mode.GUIDE for run in runs)
            rows.append(
                (name, own.mean(), peer.mean(), np.mean(own / peer), np.max(own / peer), f"{guiding}/{len(runs)}")
            )
            shown = shown or (case, runs[0][0], runs[0][2])
    print(table(("Case", "Ours", "Tuned PI", "Ratio", "Worst ratio", "Still guiding"), rows))
    if arguments.plot and shown:
        _plot(arguments.plot, *shown, rows)


def _plot(path: Path, case: Case, own: np.ndarray, peer: np.ndarray, rows: list) -> None:
    figure, (trace, bars) = pyplot.subplots(1, 2, figsize=(12, 4.2), layout="constrained", width_ratios=(3, 2))
    time_s = np.linspace(0, case.duration_s, len(own))
    trace.plot(time_s, peer.real, lw=0.8, color="tab:orange", label="tuned PI")
    trace.plot(time_s, own.real, lw=0.8, color="tab:blue", label="slr-tracker")
    trace.set(xlabel="seconds", ylabel="error on axis1, arcseconds", ylim=(-5, 5), title=f"Simulated: {rows[0][0]}")
    trace.legend()
    bars.barh([row[0] for row in reversed(rows)], [row[3] for row in reversed(rows)])
    bars.axvline(1, color="tab:orange")
    bars.set(xlabel="RMS error over that of the tuned PI law")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main()
