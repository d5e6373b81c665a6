"""Ask the network what lies at a proposed place: a point, a trail or nothing."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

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
    return [_verdict(anchors, middle) for anchors in network(network_input(np.array(tiles))).swapaxes(1, 2).tolist()]


def _verdict(anchors: list[list[float]], middle: float) -> Verdict:
    point, trail = Verdict("point", 0.0, 0.0, 0.0), Verdict("trail", 0.0, 0.0, 0.0)
    for left, top, right, bottom, point_score, trail_score in anchors:
        if left < middle < right and top < middle < bottom:
            width, height = right - left, bottom - top
            off_centre = max(abs(left + width / 2 - middle) / width, abs(top + height / 2 - middle) / height)
            if point_score > point.score and off_centre < 0.25:
                point = Verdict("point", point_score, width, height)
            if trail_score > trail.score:
                trail = Verdict("trail", trail_score, width, height)
    # The box of a slanting trail also covers sky beside it, so a sure point wins over it.
    likelier = point if point.score >= min(trail.score, 0.6) else trail
    return likelier._replace(either_score=point.score + trail.score)
