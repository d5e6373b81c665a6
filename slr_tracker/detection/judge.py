"""Ask the network what lies at a proposed place: a point, a trail or nothing."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numba import njit

from slr_tracker.imaging.tiles import cut, network_input


class Network(Protocol):
    @property
    def tile_px(self) -> int: ...

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        """(n, 1, tile, tile) to (n, 6, anchors): left, top, right, bottom, point score, trail score."""


class Verdict(NamedTuple):
    kind: str
    """`point` or `trail`, whichever is likelier. With a low score it is neither."""
    score: float
    width_px: float
    height_px: float
    either_score: float = 0.0
    """That it is one or the other: a short trail halves both scores."""

    def is_point(self, min_score: float) -> bool:
        return self.kind == "point" and self.score >= min_score


def judge_places(network: Network, image: np.ndarray, places_px: np.ndarray) -> list[Verdict]:
    return judge_tiles(network, [cut(image, x, y, network.tile_px)[0] for x, y in places_px.tolist()])


def judge_tiles(network: Network, tiles: Sequence[np.ndarray]) -> list[Verdict]:
    """What is at the middle of each whitened tile."""
    if not tiles:
        return []
    middle = network.tile_px // 2 + 0.5
    best = _best_boxes(network(network_input(np.array(tiles))), middle).tolist()
    verdicts = []
    for point, trail in best:
        # The box of a slanting trail also covers sky beside it, so a sure point wins over it.
        kind, (score, width, height) = ("point", point) if point[0] >= min(trail[0], 0.6) else ("trail", trail)
        verdicts.append(Verdict(kind, score, width, height, point[0] + trail[0]))
    return verdicts


@njit(cache=True)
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


def sweep(network: Network, image: np.ndarray, min_score: float) -> np.ndarray:
    """The places, as (n, 2), at which the network sees a point anywhere in a whitened picture."""
    side, step = network.tile_px, network.tile_px * 3 // 4
    padded = np.pad(network_input(image[None])[0, 0], [(0, max(side - n, (side - n) % step)) for n in image.shape])
    tiles = np.lib.stride_tricks.sliding_window_view(padded, (side, side))[::step, ::step]
    outputs = network(np.ascontiguousarray(tiles).reshape(-1, 1, side, side))
    tile, anchor = np.nonzero(outputs[:, 4] >= min_score)
    boxes, corners_px = outputs[tile, :4, anchor], step * np.column_stack(np.divmod(tile, tiles.shape[1])[::-1])
    return corners_px + (boxes[:, :2] + boxes[:, 2:] - 1) / 2
