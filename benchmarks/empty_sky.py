"""Count the locks in simulated sky without a satellite, at 10 frames a second, in skies of 20 s each."""

import argparse
import math
from dataclasses import replace

import numpy as np

from benchmarks.passes import INTERVAL_S, ours, score, shots
from slr_tracker.config.settings import Settings, validate
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.simulation.chance import random_vector
from slr_tracker.simulation.scene import Scene
from slr_tracker.simulation.variety import random_pass

SHAPES = ((160, 224), (96, 128), (128, 128), (160, 224), (240, 320), (100, 300), (96, 128), (128, 160), (160, 160))
FRAMES = 200


def sky(seed: int) -> tuple[Scene, Settings, np.random.Generator]:
    rng = np.random.default_rng([seed, 2000])
    scene, settings = (
        random_pass(rng, (480, 640) if seed % 45 == 44 else SHAPES[seed % 9], 0, INTERVAL_S, FRAMES),
        Settings(),
    )
    if seed % 5 == 0:
        # A high satellite's sky on a wide field. Only the scale says that a lone star so slow is no satellite.
        drift_px_s = random_vector(rng, rng.uniform(2, 12))
        scale = rng.uniform(15, 35) / math.hypot(*drift_px_s)
        scene = replace(scene, stars=replace(scene.stars, drift_px_s=drift_px_s))
        settings = validate({"optics": {"arcsec_per_px": [[scale, 0], [0, scale]]}})
    return scene, settings, rng


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    network, skies, locks = OnnxNetwork(), round(arguments.minutes * 60 / (FRAMES * INTERVAL_S)), 0
    for seed in range(arguments.first_seed, arguments.first_seed + skies):
        scene, settings, rng = sky(seed)
        if wrong := score(ours(network, settings), shots(scene, rng, FRAMES)).wrong:
            locks += 1
            print(f"seed {seed}: a target in {wrong} frames", flush=True)
    print(f"{locks} of {skies} skies gave a lock, in {skies * FRAMES} frames")


if __name__ == "__main__":
    main()
