"""The share of frames held against signal-to-noise ratio, in clutter, at equal rates of false locks.

Each tracker's threshold is first raised from its default until it locks on none of the skies without a satellite.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
from matplotlib import pyplot

from benchmarks.passes import INTERVAL_S, Follower, Result, Shot, ours, score, shots
from benchmarks.peers import Phd2, Pypogs
from slr_tracker.bench.table import table
from slr_tracker.detection import history
from slr_tracker.detection.weighing import best_depth
from slr_tracker.runtime.model import OnnxNetwork
from slr_tracker.simulation.variety import random_pass
from slr_tracker.tracking import search

SNRS, FRAMES, SHAPE = (2, 3, 5, 8, 15, 40), 50, (128, 160)


class AlwaysAPoint:
    tile_px = 32

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        return np.tile(np.array([10.5, 10.5, 22.5, 22.5, 1, 0])[:, None], (len(tiles), 1, 1))


@contextmanager
def without_stacking() -> Iterator[None]:
    """Only what single frames show is taken up, and three of them confirm it."""
    shallow = mock.patch.object(
        history, "best_depth", lambda *given: best_depth(*given[:4], min(given[4], 3), given[5])
    )
    with mock.patch.object(search.Search, "_take_up_proposals"), shallow:
        yield


def run(make: Callable[[float], Follower], frames: list[Shot], factor: float, stacking: bool) -> Result:
    usual = search.lock_threshold
    raised = mock.patch.object(search, "lock_threshold", lambda *arguments: factor * usual(*arguments))
    with raised, nullcontext() if stacking else without_stacking():
        return score(make(factor), frames)


def passes(snr: float, count: int) -> list[list[Shot]]:
    rngs = (np.random.default_rng([seed, 1000]) for seed in range(count))
    return [list(shots(random_pass(rng, SHAPE, snr, INTERVAL_S, FRAMES), rng, FRAMES)) for rng in rngs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--passes", type=int, default=20, help="at each ratio; there are twice as many without a satellite"
    )
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    network = OnnxNetwork()
    trackers = {
        "slr-tracker": (lambda factor: ours(network), True),
        "without stacking": (lambda factor: ours(network), False),
        "without GMF-Net": (lambda factor: ours(AlwaysAPoint()), True),
        "pypogs method": (lambda factor: Pypogs(3 * factor), True),
        "PHD2 method": (lambda factor: Phd2(6 * factor), True),
    }
    empty, with_target = passes(0, 2 * arguments.passes), [passes(snr, arguments.passes) for snr in SNRS]
    rows, curves = [], {}
    for name, (make, stacking) in trackers.items():
        fooled, factor = [sky for sky in empty if run(make, sky, 1, stacking).wrong], 1.0
        at_default = len(fooled)
        while fooled and factor < 1000:
            factor *= 1.3
            fooled = [sky for sky in fooled if run(make, sky, factor, stacking).wrong]
        for shown, false_locks in {factor: len(fooled), 1.0: at_default}.items():
            results = [[run(make, frames, shown, stacking) for frames in some] for some in with_target]
            held = [float(np.mean([result.held for result in some])) for some in results]
            wrong = sum(result.wrong > 0 for some in results for result in some)
            rows.append(
                (
                    name,
                    f"x {shown:.3g}",
                    f"{false_locks}/{len(empty)}",
                    *held,
                    f"{wrong}/{len(SNRS) * arguments.passes}",
                )
            )
            curves[name, shown == factor] = held
    print(table(("Tracker", "Threshold", "False locks", *(f"SNR {snr}" for snr in SNRS), "Wrong"), rows))
    if arguments.plot:
        figure, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
        for (name, equal), held in curves.items():
            colour = f"C{list(trackers).index(name)}"
            axes.semilogx(SNRS, held, "o-" if equal else ":", color=colour, label=name if equal else None)
        axes.set(xlabel="signal-to-noise ratio of one frame", ylabel="share of frames held")
        axes.set_title("Solid: thresholds raised to no false lock. Dotted: defaults.", size=10)
        axes.set_xticks(SNRS, map(str, SNRS))
        axes.minorticks_off()
        figure.legend(loc="outside right center")
        figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()
