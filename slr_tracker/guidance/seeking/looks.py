"""Searching by staying a while at each place: for the camera, or for whoever watches for echoes without counts."""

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
    _goal_arcsec: complex | None = None
    _left_s: float = 0.0
    _length: float = 1.0

    def __init__(self, belief: Belief) -> None:
        self._stays = np.zeros(belief.odds.shape[1:], np.float32)
        self.unseen = self._stays + 1

    def choose(
        self, belief: Belief, eye: Eye, moves: plan.Moves, rival: plan.Goal, elapsed_s: float, settling_s: float
    ) -> plan.Goal:
        """A look that has begun is finished. The next begins only if it promises more than its rival."""
        if (goal := self._goal_arcsec) is not None:
            has_arrived = abs(goal - moves.from_arcsec) < eye.radius_arcsec / 2 + 2
            self._left_s -= elapsed_s * (has_arrived or not moves.allowed[belief.near(goal, 0)].all())
            if self._left_s <= 0:
                self._finish(belief.near(goal, eye.radius_arcsec), eye)
        if self._goal_arcsec is None:
            gained = self.unseen * (1 - (1 + 1 / (1 + self._stays)) ** -eye.sharpness)
            best = plan.for_a_look(belief, gained, eye.radius_arcsec, eye.stay_s, moves)
            if best.finds_s < rival.finds_s:
                return rival
            # A place that has shown nothing gets longer looks, for a fainter target.
            self._length = min(1 + float(self._stays[belief.near(best.place_arcsec, eye.radius_arcsec)].min()) / 2, 16)
            self._goal_arcsec, self._left_s = best.place_arcsec, self._length * eye.stay_s + settling_s
        return plan.Goal(self._goal_arcsec, 0.0)

    def _finish(self, view: tuple[slice, slice], eye: Eye) -> None:
        before, self._goal_arcsec = self._stays[view].copy(), None
        self._stays[view] += self._length
        self.unseen[view] *= ((1 + self._stays[view]) / (1 + before)) ** -eye.sharpness

    def has_covered(self, allowed: np.ndarray) -> bool:
        return not (allowed & (self._stays == 0)).any()
