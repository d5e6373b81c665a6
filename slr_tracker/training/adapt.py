"""Fine-tune a station model on one station's frames, and keep the result only if it is better."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slr_tracker.detection.imaging.tiles import window_around
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.errors import Refusal
from slr_tracker.sources.files import frame_files, read_pictures
from slr_tracker.training.backgrounds import Backgrounds
from slr_tracker.training.checkpoint import load_checkpoint
from slr_tracker.training.dataset import Dataset, TileMaker, score_tiles, simulated_tiles, validation_tiles
from slr_tracker.training.export import export
from slr_tracker.training.simulated_tiles import CLASSES
from slr_tracker.training.train import train

_MOST_FRAMES, _LARGEST_SIDE_PX = 120, 1024
_STATION_SHARE = 0.5
_LEAST_GAIN, _MOST_GENERAL_LOSS = 0.002, 0.03
"""In mAP50: on the station's frames kept apart, and on the simulator, which stands for skies not yet seen."""


class Outcome(NamedTuple):
    scores: dict[str, tuple[float, float]]
    """For each model, mAP50 on the station's frames and on the simulator."""
    frames_apart: int
    written: bool


def adapt(folder: Path, destination: Path, start_from: Path, steps: int, seed: int) -> Outcome:
    start = load_checkpoint(start_from)
    if start.recipe.input != "whitened" or start.classes != list(CLASSES):
        raise Refusal(f"{start_from}: not a station model")
    side_px, frames = start.recipe.tile_px, _read_frames(folder)
    # The last fifth, since frames next to each other are near copies.
    apart = max(len(frames) // 5, 1)
    try:
        own, kept_apart = Backgrounds(frames[:-apart], side_px), Backgrounds(frames[-apart:], side_px)
    except Refusal as refusal:
        raise Refusal(f"{folder}: {refusal}") from None
    tests = kept_apart.tiles(np.random.default_rng(0), 4000), validation_tiles(side_px)

    def score(run: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
        return score_tiles(tests[0], run).map50, score_tiles(tests[1], run).map50

    scores = {"old": score(start.runner())}
    if destination.exists():
        existing = OnnxNetwork(str(destination))
        if not existing.classifies_spots or existing.tile_px != side_px:
            raise Refusal(f"{destination}: holds another kind of model, which cannot be compared; choose a new name")
        scores["already there"] = score(existing)
    makers: list[tuple[float, TileMaker]] = [
        (_STATION_SHARE, own.tiles),
        (1 - _STATION_SHARE, partial(simulated_tiles, side_px)),
    ]
    dataset = Dataset(start.classes, makers, partial(score_tiles, own.tiles(np.random.default_rng(1), 500)))
    recipe = start.recipe.changed({"steps": steps, "batch": 64, "learning_rate": 4e-4, "validations": 1, "seed": seed})
    with tempfile.TemporaryDirectory() as run:
        result = load_checkpoint(train(recipe, Path(run), start_from, dataset))
    new = score(result.runner())
    better = (
        all(new[0] >= old[0] + _LEAST_GAIN for old in scores.values())
        and new[1] >= scores["old"][1] - _MOST_GENERAL_LOSS
    )
    if better:
        export(result, destination)
    return Outcome(scores | {"new": new}, apart, better)


def _read_frames(folder: Path) -> list[np.ndarray]:
    """Spread over the folder and bounded, so that a whole night's frames take no longer than a few."""
    files, rng, frames = frame_files(folder), np.random.default_rng(0), []
    files = files[:: -(-len(files) // _MOST_FRAMES)]
    for file in files:
        for picture in itertools.islice(read_pictures(file), _MOST_FRAMES // len(files)):
            shape = picture.pixels.shape
            frames.append(
                picture.levelled()[
                    window_around(shape, rng.uniform(0, shape[1]), rng.uniform(0, shape[0]), _LARGEST_SIDE_PX)
                ].copy()
            )
    if len(frames) < 2:
        raise Refusal(f"{folder}: at least two frames are needed, one of them to test on")
    return frames
