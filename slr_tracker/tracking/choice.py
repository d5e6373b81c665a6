"""Choose the target among the candidates, or say why none is chosen. The operator's word comes first."""

import math
from dataclasses import dataclass

import numpy as np

from slr_tracker.messages import Obstacle, Reason
from slr_tracker.tracking.identity import Identity
from slr_tracker.tracking.search import Candidate, Search
from slr_tracker.tracking.view import View

REACH_PX = 10.0
"""How near to an object the operator must point."""
_WIDEST_REACH_PX = 30.0
_EXTEND_S = 5.0

NO_TARGET = Obstacle(Reason.NO_TARGET, "no satellite is in view")
_PICK_UNSEEN = Obstacle(Reason.NO_TARGET, "nothing is in view where the operator picked the target")
_SEVERAL = Obstacle(Reason.AMBIGUOUS, "several points could be the satellite; pick one")
_ALL_STILL = Obstacle(Reason.AMBIGUOUS, "everything in view stands still, so motion cannot tell; pick the target")
_WAITING = Obstacle(Reason.AMBIGUOUS, "motion has not yet told the points in view from stars; wait, or pick the target")


@dataclass
class Mark:
    """An object that the operator has pointed at, in still coordinates. It moves along with the object."""

    place_px: np.ndarray
    velocity_px_s: np.ndarray
    time_s: float

    def place_at(self, time_s: float) -> np.ndarray:
        return self.place_px + self.velocity_px_s * min(time_s - self.time_s, _EXTEND_S)

    def nearest(self, candidates: list[Candidate], time_s: float) -> Candidate | None:
        reach_px = min(REACH_PX + 2 * (time_s - self.time_s), _WIDEST_REACH_PX)
        place_px = self.place_at(time_s)
        near = [c for c in candidates if math.dist(c.path.place_px, place_px) < reach_px]
        return min(near, key=lambda c: math.dist(c.path.place_px, place_px), default=None)


class Choice:
    def __init__(self) -> None:
        self.picked: Mark | None = None
        self.rejected: list[Mark] = []

    def allowed(self, search: Search, time_s: float) -> list[Candidate]:
        """The real candidates that the operator has not rejected."""
        real = [candidate for candidate in search.candidates if candidate.real]
        for mark in self.rejected:
            if found := mark.nearest(real, time_s):
                mark.place_px, mark.velocity_px_s, mark.time_s = found.path.place_px, found.path.velocity_px_s, time_s
                real = [candidate for candidate in real if candidate is not found]
        return real

    def choose(self, search: Search, view: View) -> Candidate | Obstacle:
        real = self.allowed(search, view.time_s)
        if self.picked:
            return self.picked.nearest(real, view.time_s) or _PICK_UNSEEN
        real = [c for c in real if c.identity is not Identity.STAR and not c.bystander]
        if not real:
            return NO_TARGET
        # The mount follows our satellite's prediction, so ours is the one that moves least.
        best, *others = sorted(real, key=lambda c: c.trace.speed_range_px_s()[1])
        field = search.survey.field
        if best.identity is not Identity.SATELLITE or not (best.stands_out and best.path.clear[0]):
            since_s, until_s = best.trace.span_s
            still = field.fresh and math.hypot(*field.drifts_px(np.array([since_s]), until_s)[0]) < 2
            return _ALL_STILL if still and len(best.trace) > 5 else _WAITING
        slowest_other_px_s = 2 * best.trace.speed_range_px_s()[1]
        rivals = [c for c in others if c.trace.speed_range_px_s()[0] < slowest_other_px_s]
        if any(c.identity is Identity.SATELLITE or not field.fresh for c in rivals):
            return _SEVERAL
        companion = search.companion(best, view)
        if companion and all(mark.nearest([companion], view.time_s) is None for mark in self.rejected):
            return _SEVERAL
        return best
