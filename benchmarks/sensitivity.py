"""The share of frames held against signal-to-noise ratio, in clutter, beside the peers' methods.

Each peer is also run with its threshold raised until it locks on none of the skies without a satellite.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from benchmarks.passes import INTERVAL_S, Follower, Result, ours, score, shots
from benchmarks.peers import Phd2, Pypogs
from slr_tracker.cli.bench.table import table
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.simulation.variety import random_pass

SNRS, SHAPE, SCORED_FRAMES = (1, 1.5, 2, 3, 5, 15), (128, 160), 30


class AlwaysAPoint:
    tile_px = 32

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        return np.tile(np.array([10.5, 10.5, 22.5, 22.5, 1, 0])[:, None], (len(tiles), 1, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=20, help="at each ratio, and without a satellite")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=20, help="given to find the target, before 3 s are scored")
    parser.add_argument("--plain", action="store_true", help="without odd spots, sensor artefacts, aircraft and shake")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    network, given = OnnxNetwork(), round(arguments.seconds / INTERVAL_S)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.passes)

    def run(follow: Follower, snr: float, seed: int) -> Result:
        rng, frames = np.random.default_rng([seed, 1000]), given + SCORED_FRAMES
        scene = random_pass(rng, SHAPE, snr, INTERVAL_S, frames, not arguments.plain)
        return score(follow, shots(scene, rng, frames), given)

    def peer_factors(make: Callable[[float], Follower]) -> list[float]:
        factor = 1.0
        for seed in seeds:
            while factor < 1000 and run(make(factor), 0, seed).wrong:
                factor *= 2
        return [1.0, factor]

    trackers: list[tuple[str, Callable[[float], Follower], float]] = [("slr-tracker", lambda _: ours(network), 1.0)]
    if not arguments.alone:
        trackers.append(("without GMF-Net", lambda _: ours(AlwaysAPoint()), 1.0))
        for name, make in {"pypogs method": lambda f: Pypogs(3 * f), "PHD2 method": lambda f: Phd2(6 * f)}.items():
            trackers += [(name, make, factor) for factor in peer_factors(make)]
    rows, (figure, axes) = [], pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    for name, make, factor in trackers:
        false_locks = sum(run(make(factor), 0, seed).wrong > 0 for seed in seeds)
        results = [[run(make(factor), snr, seed) for seed in seeds] for snr in SNRS]
        held = [float(np.mean([result.held for result in some])) for some in results]
        wrong = sum(result.wrong > 0 for some in results for result in some)
        rows.append((name, f"x {factor:g}", f"{false_locks}/{len(seeds)}", *held, f"{wrong}/{len(SNRS) * len(seeds)}"))
        if factor == 1:
            axes.semilogx(SNRS, held, "o-", label=f"{name}: {wrong} wrong passes")
    print(table(("Tracker", "Threshold", "False locks", *(f"SNR {snr}" for snr in SNRS), "Wrong"), rows))
    if arguments.plot:
        axes.set(xlabel="signal-to-noise ratio of one frame", ylabel="share of frames held")
        axes.set_xticks(SNRS, map(str, SNRS))
        axes.minorticks_off()
        figure.legend(loc="outside lower center", ncols=2)
        figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()
