"""Run a model over labelled or simulated frames, and work out its figures."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slr_tracker.config.settings import DetectorSettings
from slr_tracker.detection.boxes import by_score, iou
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.errors import Refusal
from slr_tracker.simulation.scene import Renderer
from slr_tracker.training.evaluation.metrics import Scores, match, score_boxes
from slr_tracker.training.labelled import load_data_set
from slr_tracker.training.simulated_tiles import POINT, label, random_still

WORKING_SCORE = DetectorSettings().min_score
"""What is counted rather than averaged over thresholds is counted at the default of `detect`."""
_LEAST_SCORE = 0.001
_NEAR_PX = 3.0
_SNR_EDGES = (3, 4, 5, 7, 10, 20, np.inf)
_FRAME_SHAPE, _SEED = (256, 256), (0, 0, 0, 2)


class Case(NamedTuple):
    pixels: np.ndarray
    labels: np.ndarray
    snrs: np.ndarray | None = None


class Evaluation(NamedTuple):
    figures: dict[str, Any]
    scores: Scores
    confusion: np.ndarray
    """Counts, with the found class in rows and the true one in columns. The last of each is the background."""
    examples: list[tuple[Case, np.ndarray]]
    """The first few cases, each with its boxes."""


def labelled_cases(network: OnnxNetwork, folder: Path, split: str) -> Iterator[Case]:
    classes, examples = load_data_set(folder, split)
    known = network.description.classes
    numbers = np.array(
        [known.index(name) if name in known else int(name) if name.isdigit() else len(known) for name in classes]
    )
    if numbers.max() >= len(known):
        raise Refusal(f"{folder}: its classes are {', '.join(classes)}, but the model's are {', '.join(known)}")
    return (Case(e.pixels(), np.column_stack([numbers[e.labels[:, 0].astype(int)], e.labels[:, 1:]])) for e in examples)


def simulated_cases(network: OnnxNetwork, count: int) -> Iterator[Case]:
    """Always the same frames, from a seed that no training run can have."""
    if not network.classifies_spots:
        raise Refusal(f"{network.name}: not a station model, so it needs a data set; give one with --data")
    rng = np.random.default_rng(_SEED)
    for _ in range(count):
        scene = random_still(rng, _FRAME_SHAPE)
        rendering = Renderer(scene, rng).render(0.0)
        sources = rendering.satellites + rendering.stars
        rows = np.reshape(
            [(*row, s.snr) for s in sources if (row := label(s, scene.psf.fwhm_px, 0, 0, _FRAME_SHAPE))], (-1, 6)
        )
        yield Case(rendering.pixels, rows[:, :5], rows[:, 5])


def evaluate(network: OnnxNetwork, cases: Iterable[Case]) -> Evaluation:
    classes = network.description.classes
    found, labels, errors_px = [], [], []
    recalled: list[tuple[float, bool]] = []
    examples: list[tuple[Case, np.ndarray]] = []
    confusion, false_alarms = np.zeros((len(classes) + 1,) * 2, int), np.zeros(len(classes))
    for case in cases:
        rows = [
            (
                classes.index(d.kind),
                *(np.array([-d.width, -d.height, d.width, d.height]) / 2 + (d.x, d.y) * 2 + 0.5),
                d.score,
            )
            for d in network.detect(case.pixels, _LEAST_SCORE)
        ]
        found.append(by_score(np.reshape(rows, (-1, 6))))
        labels.append(case.labels)
        boxes, truth = found[-1][found[-1][:, 5] >= WORKING_SCORE], case.labels
        examples += [(case, boxes)] * (len(examples) < 6)

        overlap = iou(boxes[:, 1:5], truth[:, 1:])
        taken, true_classes = match(overlap, 0.45), np.append(truth[:, 0], len(classes)).astype(int)
        np.add.at(confusion, (boxes[:, 0].astype(int), true_classes[taken]), 1)
        np.add.at(confusion[-1], np.delete(true_classes[:-1], taken[taken >= 0]), 1)
        np.add.at(false_alarms, boxes[overlap.max(axis=1, initial=0) < 0.1, 0].astype(int), 1)

        # A trail has no centroid to speak of, so a station model is measured on its points.
        aimed = truth[:, 0] == POINT if network.classifies_spots else np.ones(len(truth), bool)
        apart_px = np.linalg.norm(_centres(boxes)[:, None] - _centres(truth), axis=2)
        taken = match(np.where((boxes[:, :1] == truth[:, 0]) & aimed, -apart_px, -np.inf), -_NEAR_PX)
        errors_px += apart_px[taken >= 0, taken[taken >= 0]].tolist()
        if case.snrs is not None:
            recalled += zip(case.snrs[aimed], np.isin(np.flatnonzero(aimed), taken), strict=True)

    scores = score_boxes(found, labels)
    figures: dict[str, Any] = {"frames": len(labels), "labels": sum(map(len, labels))}
    figures |= {name: round(getattr(scores, name), 4) for name in ("precision", "recall", "map50", "map50_95")}
    figures["centroid_error_px"] = round(float(np.median(errors_px)), 3) if errors_px else None
    figures["false_alarms_per_frame"] = dict(zip(classes, (false_alarms / len(labels)).round(3).tolist(), strict=True))
    figures["recall_by_snr"] = {
        f"{low}-{high}": round(float(np.mean(hits)), 3)
        for low, high in itertools.pairwise(_SNR_EDGES)
        if (hits := [hit for snr, hit in recalled if low <= snr < high])
    }
    return Evaluation(figures, scores, confusion, examples)


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 1:3] + boxes[:, 3:5]) / 2


def as_text(figures: dict[str, Any]) -> str:
    shown = {
        name: "  ".join(f"{k}: {v}" for k, v in value.items()) if isinstance(value, dict) else value
        for name, value in figures.items()
    }
    return "\n".join(f"{name:24}{value}" for name, value in shown.items() if value not in ("", None))
