"""The weight of the network's score in the tracker's: a logistic fit over the slow tracks of simulated passes."""

import argparse

import numpy as np
from scipy.optimize import minimize

from benchmarks.passes import INTERVAL_S, shots
from slr_tracker.cli.bench.table import table
from slr_tracker.detection.classifier import Classification
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.messages import Frame
from slr_tracker.session.entry import Entry
from slr_tracker.session.session import Session
from slr_tracker.simulation.chance import log_uniform
from slr_tracker.simulation.closed_loop import START_NS
from slr_tracker.simulation.variety import random_pass
from slr_tracker.tracking import appearance
from slr_tracker.tracking.track import Explanation

FRAMES, SHAPE = 40, (128, 160)


def looks(network: OnnxNetwork, seed: int) -> list[tuple[float, bool]]:
    """The newest logit of each real, slow track, and whether that is the satellite."""
    rng, found = np.random.default_rng([seed, 3000]), {}
    scene = random_pass(rng, SHAPE, log_uniform(rng, 3, 100), INTERVAL_S, FRAMES)
    session = Session(mount_follows=False, network=network)
    for number, (pixels, truth) in enumerate(shots(scene, rng, FRAMES)):
        now_ns = START_NS + round(number * INTERVAL_S * 1e9)
        session.answer(Entry.of(Frame(pixels, number, now_ns, now_ns), now_ns))
        for track in session.pipeline.tracker.full_frame.table.tracks:
            slow = track["explanations"][Explanation.SATELLITE] > -0.1 and track["explanations"][Explanation.STAR] < -5
            if slow and track["score"] > 0 and track["classified"] == track["frames"]:
                logit = appearance.spot_logit(
                    Classification(track["point"], track["trail"], track["box_px"]), track["width_px"]
                )
                found[track["id"]] = logit, abs(track["place_px"] - complex(truth.x, truth.y)) < 3
    return list(found.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=400)
    parser.add_argument("--model", default="gmf-net")
    arguments = parser.parse_args()
    network = OnnxNetwork(arguments.model)
    logits, truths = np.array([look for seed in range(arguments.passes) for look in looks(network, seed)]).T
    ours, others = logits[truths > 0], logits[truths == 0]

    def cost(line: np.ndarray) -> float:
        """Both kinds weigh the same, so that the line is a likelihood ratio."""
        return np.logaddexp(0, -np.polyval(line, ours)).mean() + np.logaddexp(0, np.polyval(line, others)).mean()

    slope, offset = minimize(cost, [1, 0]).x
    print(f"{len(ours)} satellites, {len(others)} others: {slope:.2f} x logit {offset:+.2f}")
    print(f"in use: {appearance.SLOPE} x logit {appearance.OFFSET:+}")
    scores = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9])
    shares = [
        (score, np.mean(ours > edge), np.mean(others > edge))
        for score, edge in zip(scores, np.log(scores / (1 - scores)), strict=True)
    ]
    print(table(("Score over", "Satellites", "Others"), shares))


if __name__ == "__main__":
    main()
