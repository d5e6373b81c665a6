"""Detection scores as COCO defines them. Labels are rows of class, left, top, right, bottom; boxes add a score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slr_tracker.detection.boxes import by_score, iou

IOU_STEPS = np.linspace(0.5, 0.95, 10)
RECALL_STEPS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Scores:
    precision: float
    recall: float
    """Both at the threshold with the best F1."""
    map50: float
    map50_95: float
    curves: dict[int, np.ndarray]
    """For each class with labels, the precision at IoU 0.5 at each of `RECALL_STEPS`."""


def match(overlap: np.ndarray, least: float) -> np.ndarray:
    """For boxes in falling order of score (rows), the label (column) that each takes, or -1."""
    taken, free = np.full(len(overlap), -1), np.ones(overlap.shape[1], bool)
    for box in np.flatnonzero((overlap >= least).any(axis=1)):
        offered = np.where(free, overlap[box], -np.inf)
        if offered.max() >= least:
            taken[box] = offered.argmax()
            free[taken[box]] = False
    return taken


def score_boxes(found: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> Scores:
    """One array of each for every picture."""
    found, hits = [by_score(boxes) for boxes in found], []
    for boxes, truth in zip(found, labels, strict=True):
        overlap = iou(boxes[:, 1:5], truth[:, 1:5]) * (boxes[:, :1] == truth[:, 0])
        hits.append(np.column_stack([match(overlap, least) >= 0 for least in IOU_STEPS]))
    boxes, classes = np.concatenate(found), np.concatenate(labels)[:, 0]
    order = np.argsort(-boxes[:, 5], kind="stable")
    boxes, hit = boxes[order], np.concatenate(hits)[order]

    envelopes, precisions, recalls = {}, [], []
    for kind in np.unique(classes):
        own = boxes[:, 0] == kind
        right = np.cumsum(hit & own[:, None], axis=0)
        precision, recall = right / np.maximum(np.cumsum(own), 1)[:, None], right / np.count_nonzero(classes == kind)
        best_after = np.vstack([np.maximum.accumulate(precision[::-1])[::-1], np.zeros(len(IOU_STEPS))])
        envelopes[int(kind)] = np.array(
            [best_after[np.searchsorted(r, RECALL_STEPS), n] for n, r in enumerate(recall.T)]
        )
        precisions.append(precision[:, 0])
        recalls.append(recall[:, 0])
    if not envelopes or not len(boxes):
        return Scores(0.0, 0.0, 0.0, 0.0, {kind: curves[0] for kind, curves in envelopes.items()})
    precision, recall = np.mean(precisions, axis=0), np.mean(recalls, axis=0)
    best = int((precision * recall / np.maximum(precision + recall, 1e-12)).argmax())
    averages = np.mean(list(envelopes.values()), axis=(0, 2))
    curves = {kind: curves[0] for kind, curves in envelopes.items()}
    return Scores(float(precision[best]), float(recall[best]), float(averages[0]), float(averages.mean()), curves)
