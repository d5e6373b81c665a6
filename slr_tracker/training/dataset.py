"""What a run learns from, and what it is checked on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from slr_tracker.detection.boxes import Description, decode, find_boxes, merge
from slr_tracker.detection.imaging.tiles import prepare
from slr_tracker.errors import Refusal
from slr_tracker.training.evaluation.metrics import Scores, score_boxes
from slr_tracker.training.recipe import Recipe
from slr_tracker.training.simulated_tiles import CLASSES, tile_set

Tiles = tuple[np.ndarray, list[np.ndarray]]
"""The network's input, and for each tile rows of class, left, top, right, bottom."""
TileMaker = Callable[[np.random.Generator, int], Tiles]
Runner = Callable[[np.ndarray], np.ndarray]
_SET_PX = 1600 * 32 * 32
"""Tiles are made this many pixels at a time and shuffled, so that a batch mixes many scenes."""
_VALIDATION_SEED = (0, 0, 0, 1)
_LEAST_SCORE = 0.001


@dataclass(frozen=True)
class Dataset:
    classes: list[str]
    makers: list[tuple[float, TileMaker]]
    """Each with its share of the tiles."""
    validate: Callable[[Runner], Scores]
    pictures: int = 0


def describe(recipe: Recipe, classes: list[str]) -> Description:
    shrink = recipe.sampling == "whole" and bool(recipe.data)
    return Description(recipe.tile_px, classes, recipe.input, shrink, recipe.merge_iou)


def simulated_tiles(side_px: int, rng: np.random.Generator, count: int) -> Tiles:
    tiles, labels = tile_set(rng, side_px, count)
    return tiles, [rows[rows[:, 0] >= 0] for rows in labels]


def validation_tiles(side_px: int, count: int = 3000) -> Tiles:
    """Always the same, and from a seed that no run can have."""
    return simulated_tiles(side_px, np.random.default_rng(_VALIDATION_SEED), max(count * 32**2 // side_px**2, 8))


def score_tiles(tiles: Tiles, run: Runner) -> Scores:
    outputs = np.concatenate([run(tiles[0][first : first + 64]) for first in range(0, len(tiles[0]), 64)])
    return score_boxes([merge(decode(output, 0.01), 0.5) for output in outputs], tiles[1])


def gather(recipe: Recipe, earlier: Runner | None = None) -> Dataset:
    """`earlier` is the model that training starts from, whose false alarms become hard backgrounds."""
    simulator = partial(simulated_tiles, recipe.tile_px)
    if not recipe.data:
        if recipe.input != "whitened" or recipe.epochs:
            raise Refusal("this recipe is for a data set; give one with --data")
        return Dataset(list(CLASSES), [(1.0, simulator)], partial(score_tiles, validation_tiles(recipe.tile_px)))
    # Imported late: training on the simulator does without the readers' libraries.
    from slr_tracker.training.labelled import load_data_set
    from slr_tracker.training.picture_tiles import PictureTiles

    classes, examples = load_data_set(Path(recipe.data), "train")
    if (
        recipe.input == "whitened"
        and len(classes) <= len(CLASSES)
        and all(c.isdigit() or c in CLASSES[n] for n, c in enumerate(classes))
    ):
        classes = list(CLASSES)
    elif recipe.simulated:
        raise Refusal(f"simulated: the data set's classes must be {' and '.join(CLASSES)}, not {', '.join(classes)}")
    # Neighbouring frames are near copies, so whole runs of them are held out.
    run = max(len(examples) // 100, 1)
    held = [int((n // run + 1) * recipe.held_out) > int(n // run * recipe.held_out) for n in range(len(examples))]
    learn = [example for example, out in zip(examples, held, strict=True) if not out]
    check = [example for example, out in zip(examples, held, strict=True) if out] or learn
    if not learn:
        raise Refusal("held_out: leaves nothing to train on")

    model, pictures = describe(recipe, classes), PictureTiles(recipe, learn)
    if earlier and recipe.sampling == "targets":
        pictures.learn_from_mistakes(lambda image: find_boxes(image, earlier, model, 0.1))

    def validate(run: Runner) -> Scores:
        found = [find_boxes(prepare(example.pixels(), recipe.input), run, model, _LEAST_SCORE) for example in check]
        return score_boxes(found, [example.labels for example in check])

    makers: list[tuple[float, TileMaker]] = [(1 - recipe.simulated, pictures.tiles)]
    return Dataset(classes, [*makers, (recipe.simulated, simulator)], validate, len(learn))


class Batches(IterableDataset[tuple[np.ndarray, np.ndarray]]):
    """Each set of tiles has its own seed, so a resumed run goes on with the very data that it would have had."""

    def __init__(self, recipe: Recipe, makers: list[tuple[float, TileMaker]], steps: range, rank: int) -> None:
        self._recipe, self._makers, self._steps, self._rank = recipe, makers, steps, rank
        self.per_set = max(_SET_PX // (recipe.batch * recipe.tile_px**2), 1)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        worker = get_worker_info()
        for turn, step in enumerate(self._steps):
            # The loader takes batches from its workers in turn, which keeps the order only if a set is one batch.
            if worker and turn % worker.num_workers != worker.id:
                continue
            if step % self.per_set == 0 or turn == 0:
                batches = self._make_set(step - step % self.per_set)
            yield batches[step % self.per_set]

    def _make_set(self, first_step: int) -> list[tuple[np.ndarray, np.ndarray]]:
        recipe = self._recipe
        rng, total = np.random.default_rng([recipe.seed, first_step, self._rank]), self.per_set * recipe.batch
        counts = np.diff(np.round(np.cumsum([0, *(share for share, _ in self._makers)]) * total)).astype(int).tolist()
        made = [make(rng, count) for (_, make), count in zip(self._makers, counts, strict=True) if count]
        tiles, labels = np.concatenate([tiles for tiles, _ in made]), [rows for _, some in made for rows in some]
        order = rng.permutation(total) if len(made) > 1 else np.arange(total)
        return [(tiles[chosen], padded([labels[n] for n in chosen])) for chosen in np.split(order, self.per_set)]


def padded(labels: list[np.ndarray]) -> np.ndarray:
    result = np.full((len(labels), max(1, *map(len, labels)), 5), -1, np.float32)
    for rows, own in zip(result, labels, strict=True):
        rows[: len(own)] = own
    return result
