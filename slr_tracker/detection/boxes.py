"""Run a network over a whole picture, in overlapping tiles or shrunk to one, and merge its boxes.

Boxes are rows of class, left, top, right, bottom and score, where pixel j spans j to j + 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from slr_tracker.detection.imaging.tiles import cut, network_input

_MOST_BOXES, _MOST_CANDIDATES = 300, 3000
_WORTH_A_LOOK = 0.02
_SHIFTS_PX = np.array([(0, 0), (1, 2), (2, 1), (3, 3), (-1, -2), (-2, -1), (0, -3), (-3, 0)])
_BATCH_PX = 64 * 64 * 32


class Description(NamedTuple):
    """How a model must be fed. It is stored in the model's file."""

    tile_px: int
    classes: list[str]
    input: str
    shrink: bool
    """Whether it was trained on whole pictures shrunk to one tile."""
    merge_iou: float
    second_look: bool = False
    """Whether each find is classified again, centred, in all eight mirrorings and turns."""


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of every pair, for rows of left, top, right, bottom."""
    first, second = first[:, None], second[None]
    shared = (
        (np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])).clip(0).prod(-1)
    )
    areas = (first[..., 2:] - first[..., :2]).prod(-1) + (second[..., 2:] - second[..., :2]).prod(-1)
    return shared / np.maximum(areas - shared, 1e-9)


def tiles_at_once(side_px: int) -> int:
    return max(_BATCH_PX // side_px**2, 1)


def find_boxes(
    image: np.ndarray, network: Callable[[np.ndarray], np.ndarray], model: Description, min_score: float
) -> np.ndarray:
    """`image` is prepared as the model's `input` says."""
    height, width = image.shape[:2]
    side = model.tile_px
    image, zoom = shrunk(image, side) if model.shrink else (image, 1.0)
    spans = [(across, down) for down in _spans(image.shape[0], side) for across in _spans(image.shape[1], side)]
    found, batch = [], tiles_at_once(side)
    for first in range(0, len(spans), batch):
        some = spans[first : first + batch]
        tiles = np.array([cut(image, across[0] + side // 2, down[0] + side // 2, side)[0] for across, down in some])
        for output, (across, down) in zip(network(network_input(tiles, model.input)), some, strict=True):
            boxes = decode(output, min(min_score, _WORTH_A_LOOK) if model.second_look else min_score)
            boxes[:, 1:5] += (across[0], down[0]) * 2
            x, y = (boxes[:, 1:3] + boxes[:, 3:5]).T / 2
            found.append(boxes[(across[1] <= x) & (x < across[2]) & (down[1] <= y) & (y < down[2])])
    boxes = merge(np.concatenate(found), model.merge_iou)
    if model.second_look:
        for n in np.flatnonzero(boxes[:, 5] >= _WORTH_A_LOOK):
            boxes[n] = _look_again(image, network, model, boxes[n])
        boxes = by_score(boxes[boxes[:, 5] >= min_score])
    boxes[:, 1:5] = (boxes[:, 1:5] / zoom).clip(0, (width, height) * 2)
    return boxes


def _look_again(
    image: np.ndarray, network: Callable[[np.ndarray], np.ndarray], model: Description, box: np.ndarray
) -> np.ndarray:
    """The mean of eight views, each also at another place on the grid of anchors."""
    side, room_px = model.tile_px, np.maximum(np.array(image.shape[1::-1]) - model.tile_px, 0)
    corners_px = (((box[1:3] + box[3:5]) / 2).round() - side // 2 + _SHIFTS_PX).clip(0, room_px)
    tiles = []
    for view, (x, y) in enumerate((corners_px + side // 2).tolist()):
        tile = cut(image, x, y, side)[0][:: -1 if view & 2 else 1, :: -1 if view & 1 else 1]
        tiles.append(tile.swapaxes(0, 1) if view & 4 else tile)
    seen = []
    for view, output in enumerate(network(network_input(np.array(tiles), model.input))):
        boxes = decode(output, 0.001)
        corners = boxes[:, [2, 1, 4, 3]] if view & 4 else boxes[:, 1:5]
        for axis in (axis for axis in (0, 1) if view & 1 << axis):
            corners[:, [axis, axis + 2]] = side - corners[:, [axis + 2, axis]]
        boxes[:, 1:5] = corners + np.tile(corners_px[view], 2)
        seen.append(boxes[(iou(box[None, 1:5], boxes[:, 1:5])[0] > model.merge_iou) & (boxes[:, 0] == box[0])])
    agreeing, score = np.concatenate(seen), np.mean([boxes[:, 5].max(initial=0) for boxes in seen])
    return np.array([box[0], *(np.average(agreeing[:, 1:5], 0, agreeing[:, 5] ** 2) if score else box[1:5]), score])


def shrunk(image: np.ndarray, side_px: int) -> tuple[np.ndarray, float]:
    """With its longer side at `side_px`, and the zoom that this took."""
    zoom = side_px / max(image.shape[:2])
    size = max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR), zoom


def _spans(length_px: int, side_px: int) -> list[tuple[int, float, float]]:
    """Where each tile starts, and the range of centres that it answers for. Neighbours share 2 px of that."""
    count = 1 + max(math.ceil((length_px - side_px) / (0.75 * side_px)), 0)
    starts = np.linspace(0, max(length_px - side_px, 0), count).round().astype(int).tolist()
    borders = [-math.inf, *((a + b + side_px) / 2 for a, b in zip(starts, starts[1:], strict=False)), math.inf]
    return [(start, borders[n] - 1, borders[n + 1] + 1) for n, start in enumerate(starts)]


def decode(output: np.ndarray, min_score: float) -> np.ndarray:
    """One tile's (4 + classes, anchors) as boxes."""
    classes, anchors = np.nonzero(output[4:] >= max(min_score, 1e-6))
    return np.column_stack([classes, output[:4, anchors].T, output[4 + classes, anchors]])


def by_score(boxes: np.ndarray) -> np.ndarray:
    return boxes[np.argsort(-boxes[:, 5], kind="stable")]


def merge(boxes: np.ndarray, least_iou: float) -> np.ndarray:
    """Greedy suppression within each class. A kept box moves to the weighted mean of those it suppresses."""
    boxes = by_score(boxes)[:_MOST_CANDIDATES]
    kept: list[list[float]] = []
    while len(boxes) and len(kept) < _MOST_BOXES:
        overlap = iou(boxes[:1, 1:5], boxes[:, 1:5])[0]
        same = (overlap > least_iou) & (boxes[:, 0] == boxes[0, 0])
        same[0] = True
        corners = np.average(boxes[same, 1:5], axis=0, weights=boxes[same, 5] ** 2 * (overlap[same] + 1e-9))
        kept.append([boxes[0, 0], *corners, boxes[0, 5]])
        boxes = boxes[~same]
    return np.reshape(kept, (-1, 6))
