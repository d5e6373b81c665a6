"""Ask the network what lies at a proposed place: a point, a trail or nothing."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from slr_tracker.detection.imaging.tiles import cut, network_input, shrinking
from slr_tracker.detection.kernel import kernel
from slr_tracker.messages import Detection


class Network(Protocol):
    @property
    def tile_px(self) -> int: ...

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        """(n, 1, tile, tile) to (n, 6, anchors): left, top, right, bottom, point score, trail score."""


class Classification(NamedTuple):
    point: float
    trail: float
    """The two scores. If both are low it is neither."""
    box_px: complex
    """The width + i height of the likelier."""

    @property
    def is_point(self) -> bool:
        return _is_point(self.point, self.trail)

    def as_detection(self, place_px: complex, snr: float, motion: str | None = None) -> Detection:
        score, kind = (self.point, "point") if self.is_point else (self.trail, "trail")
        return Detection(place_px.real, place_px.imag, self.box_px.real, self.box_px.imag, score, kind, snr, motion)


def _is_point(point: float, trail: float) -> bool:
    """The box of a slanting trail also covers sky beside it, so a sure point wins over it."""
    return point >= min(trail, 0.6)


def spot_tile(image: np.ndarray, place_px: complex, width_px: float, side_px: int) -> np.ndarray:
    """The square around a spot, shrunk if the spot is too wide for it, and still whitened."""
    cut_px = 2 * round(side_px * shrinking(width_px) / 2)
    tile = cut(image, place_px.real, place_px.imag, cut_px)[0]
    return cv2.resize(tile, (side_px, side_px), interpolation=cv2.INTER_AREA) * np.float32(cut_px / side_px)


def classify(network: Network, tiles: Sequence[np.ndarray], widths_px: Sequence[float]) -> list[Classification]:
    """What is at the middle of each of `spot_tile`'s tiles."""
    if not tiles:
        return []
    best = _best_boxes(network(network_input(np.array(tiles))), network.tile_px // 2 + 0.5).tolist()
    return [
        Classification(point[0], trail[0], complex(*(point if _is_point(point[0], trail[0]) else trail)[1:]) * factor)
        for (point, trail), factor in zip(best, map(shrinking, widths_px), strict=True)
    ]


@kernel
def _best_boxes(outputs: np.ndarray, middle: float) -> np.ndarray:
    """For each tile, the score, width and height of the best point at its middle and the best trail across it."""
    best = np.zeros((len(outputs), 2, 3))
    for n in range(len(outputs)):
        for anchor in range(outputs.shape[2]):
            left, top, right, bottom, point_score, trail_score = outputs[n, :, anchor]
            if left < middle < right and top < middle < bottom:
                width, height = right - left, bottom - top
                off_centre = max(abs(left + width / 2 - middle) / width, abs(top + height / 2 - middle) / height)
                if point_score > best[n, 0, 0] and off_centre < 0.25:
                    best[n, 0, 0], best[n, 0, 1], best[n, 0, 2] = point_score, width, height
                if trail_score > best[n, 1, 0]:
                    best[n, 1, 0], best[n, 1, 1], best[n, 1, 2] = trail_score, width, height
    return best
