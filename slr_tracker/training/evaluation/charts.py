"""The papers' pictures of training and of results."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from slr_tracker.detection.boxes import iou
from slr_tracker.training.evaluation.metrics import RECALL_STEPS, match

if TYPE_CHECKING:
    from slr_tracker.training.evaluation.report import Evaluation


def draw_training_curves(table: Path, path: Path) -> None:
    rows = list(csv.DictReader(table.read_text().splitlines()))
    figure = Figure((10, 4), layout="constrained")
    for axes, names in zip(figure.subplots(1, 2), (("box", "class", "sides"), ("map50", "map50_95")), strict=True):
        for name in names:
            axes.plot(*np.array([(row["step"], row[name]) for row in rows if row[name]], float).T, ".-", label=name)
        axes.set_xlabel("step")
        axes.legend()
    figure.savefig(path)


def draw_evaluation(result: "Evaluation", classes: list[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # A dollar sign would start a formula.
    names = [name.replace("$", r"\$") for name in classes]
    _draw_precision(result.scores.curves, names).savefig(folder / "precision-recall.png")
    _draw_confusion(result.confusion, [*names, "background"]).savefig(folder / "confusion.png")
    _draw_examples(result).savefig(folder / "detections.png")


def _draw_precision(curves: dict[int, np.ndarray], names: list[str]) -> Figure:
    figure = Figure((6, 5), layout="constrained")
    axes = figure.subplots()
    for kind, curve in curves.items():
        axes.plot(RECALL_STEPS, curve, label=f"class {names[kind]}: {curve.mean():.3f}")
    if len(curves) > 1:
        axes.plot(RECALL_STEPS, np.mean(list(curves.values()), axis=0), "k", label="mean")
    axes.set(xlabel="recall", ylabel="precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend()
    return figure


def _draw_confusion(counts: np.ndarray, names: list[str]) -> Figure:
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    figure = Figure((4 + 0.4 * len(names),) * 2, layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(counts), strict=True):
        axes.text(
            column, row, f"{shares[row, column]:.2f}", ha="center", color="w" if shares[row, column] > 0.6 else "k"
        )
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="true", ylabel="found")
    return figure


def _draw_examples(result: "Evaluation") -> Figure:
    from slr_tracker.records.annotated import visible

    figure = Figure((10, 5 * len(result.examples)), layout="constrained")
    rows = figure.subplots(len(result.examples), 2, squeeze=False)
    for (case, boxes), (left, right) in zip(result.examples, rows, strict=True):
        picture = visible(case.pixels)
        for axes, title in ((left, "labels"), (right, "found: green right, red false, yellow missed")):
            axes.imshow(picture, extent=(0, picture.shape[1], picture.shape[0], 0))
            axes.set(title=title, xticks=[], yticks=[], autoscale_on=False)
        taken = match(iou(boxes[:, 1:5], case.labels[:, 1:]) * (boxes[:, :1] == case.labels[:, 0]), 0.5)
        _outline(left, case.labels, "white")
        _outline(right, boxes[taken >= 0], "lime")
        _outline(right, boxes[taken < 0], "red")
        _outline(right, np.delete(case.labels, taken[taken >= 0], axis=0), "yellow")
    return figure


def _outline(axes: Axes, boxes: np.ndarray, colour: str) -> None:
    for left, top, right, bottom in boxes[:, 1:5]:
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=colour, lw=0.8))
