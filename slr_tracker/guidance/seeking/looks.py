"""Searching by staying a while at each place: for the camera, or for whoever watches for echoes without counts."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from slr_tracker.guidance.seeking import plan
from slr_tracker.guidance.seeking.belief import Belief
from slr_tracker.wire.packing import Array


class Eye(NamedTuple):
    radius_arcsec: float
    stay_s: float
    sharpness: float
    """After a time T, it has missed a satellite in view with a chance of (1 + T / stay_s) ** -sharpness."""


@dataclass(kw_only=True)
class Looks:
    _stays: Annotated[np.ndarray, Array(np.float32, None, None)]
    """How long each place has been in view."""
    unseen: Annotated[np.ndarray, Array(np.float32, None, None)]
    """The chance that a satellite at each place has been missed."""
    goal_arcsec: complex | None = None
    _left_s: float = 0.0
    _length: float = 1.0

    def __init__(self, belief: Belief) -> None:
        self._stays = np.zeros(belief.odds.shape[1:], np.float32)
        self.unseen = self._stays + 1

    def choose(self, belief: Belief, eye: Eye, moves: plan.Moves) -> plan.Goal:
        gained = self.unseen * (1 - (1 + 1 / (1 + self._stays)) ** -eye.sharpness)
        return plan.for_a_look(belief, gained, eye.radius_arcsec, eye.stay_s, moves)

    def begin(self, belief: Belief, eye: Eye, place_arcsec: complex, settling_s: float) -> None:
        """A place that has shown nothing gets longer looks, for a fainter target."""
        self._length = min(1 + float(self._stays[belief.near(place_arcsec, eye.radius_arcsec)].min()) / 2, 16)
        self.goal_arcsec, self._left_s = place_arcsec, self._length * eye.stay_s + settling_s

    def advance(self, belief: Belief, eye: Eye, has_arrived: bool, elapsed_s: float) -> None:
        self._left_s -= elapsed_s * has_arrived
        if self.goal_arcsec is not None and self._left_s <= 0:
            view, self.goal_arcsec = belief.near(self.goal_arcsec, eye.radius_arcsec), None
            before = self._stays[view].copy()
            self._stays[view] += self._length
            self.unseen[view] *= ((1 + self._stays[view]) / (1 + before)) ** -eye.sharpness

    def has_covered(self, allowed: np.ndarray) -> bool:
        return math.isclose(float((allowed * (self._stays == 0)).sum()), 0)
