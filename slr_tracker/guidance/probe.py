"""Deliberate moves, to see how the picture answers: each axis in turn steps between two places."""

import math
from dataclasses import dataclass, field

from slr_tracker.guidance.optics import Scale
from slr_tracker.guidance.response import Gain
from slr_tracker.tracking.view import Estimate

_EVIDENCE = 60.0
"""How much squared signal-to-noise ratio the tracker needs to see where a faint spot has gone."""
_LARGEST_PX = 4.5
UNTRIED_PX = 12.0
"""The most that the tracker looks around for a spot that has not gone where it should."""
_LONGER_WAIT = 1.3


def frames_to_show(estimate: Estimate) -> float:
    return 1 + _EVIDENCE / estimate.usual_snr**2


def uneven(count: int) -> float:
    """From 0 to 1. Uneven steps and waits cannot be mimicked by any shake, and tell play from a wrong scale."""
    return count * 0.618034 % 1


@dataclass
class Steps:
    began_s: float
    due_s: list[float]
    """When each axis steps next."""
    corner_arcsec: list[float] = field(default_factory=lambda: [0.0, 0.0])
    count: int = 0

    def due_axis(self, now_s: float) -> int | None:
        return self.due_s.index(min(self.due_s)) if now_s >= min(self.due_s) else None

    def step(self, axis: int, to_arcsec: float, due_s: float) -> None:
        self.corner_arcsec[axis], self.due_s[axis], self.count = to_arcsec, due_s, self.count + 1


@dataclass(kw_only=True)
class Probe:
    """Toward the target and back. A step that is not answered is made larger, since play may have taken it up."""

    steps: Steps
    sent_arcsec: complex
    """Before it began."""
    _sizes_arcsec: list[float]
    _least_arcsec: float
    _waits_s: list[float]
    answered: list[bool]
    """As far as the frames show."""
    adopted: int = 0
    """The count of steps when another mount was taken for the true one. Fresh steps must bear it out."""
    reviewed: int = 0
    """The count of steps when all sound mounts were last tried."""

    def __init__(
        self, estimate: Estimate, scale: Scale, error_arcsec: complex, sent_arcsec: complex, now_s: float, wait_s: float
    ) -> None:
        assert estimate.target is not None
        # The least move that the tracker cannot take for a change of the spot's shape.
        least_px = 5.5 * math.hypot(0.25 * estimate.width_px, 1.4 * estimate.target.sigma_px)
        size = self._least_arcsec = scale.arcsec_per_px * max(
            least_px, min(abs(error_arcsec) / scale.arcsec_per_px / 3, _LARGEST_PX)
        )
        self._sizes_arcsec = [math.copysign(size, error_arcsec.real), math.copysign(size, error_arcsec.imag)]
        self.steps, self.sent_arcsec = Steps(now_s, [now_s, now_s + wait_s / 2]), sent_arcsec
        self._waits_s, self.answered = [wait_s, wait_s], [True, True]

    def note(self, gain: Gain) -> None:
        self.answered = [size + 1.5 * sigma > 0.8 for size, sigma in gain.distances(Scale(0j, 0j))]

    def is_beyond(self, play_arcsec: complex) -> bool:
        """Whether each axis has answered, or been moved further than any play."""
        plays = play_arcsec.real, play_arcsec.imag
        return all(self.answered[k] or abs(self._sizes_arcsec[k]) >= plays[k] + self._least_arcsec for k in (0, 1))

    def _outward_arcsec(self, size_arcsec: float) -> float:
        """Larger as the probe goes on, to stand out of whatever shake keeps it undecided."""
        if (count := self.steps.count) < 2:
            return size_arcsec
        least_arcsec = min(1.1 + 0.12 * count, 2.5) * self._least_arcsec
        return math.copysign(max(abs(size_arcsec), least_arcsec), size_arcsec) * (1 - 0.33 * uneven(count // 2))

    def advance_arcsec(self, now_s: float, play_arcsec: complex, rate_arcsec_s: float, timing_known: bool) -> complex:
        """From where it began."""
        if (axis := self.steps.due_axis(now_s)) is not None:
            corner, size = self.steps.corner_arcsec[axis], self._sizes_arcsec[axis]
            most = (play_arcsec.real, play_arcsec.imag)[axis] + 1.5 * self._least_arcsec
            if corner and not self.answered[axis] and abs(size) < most:
                to = self._sizes_arcsec[axis] = math.copysign(min(2.4 * abs(size), most), size)
            else:
                to = 0.0 if corner else self._outward_arcsec(size)
            wait_s = self._waits_s[axis] * (1 + 0.3 * uneven(self.steps.count)) + abs(to - corner) / rate_arcsec_s
            # The mount may be much slower than its settings say.
            self._waits_s[axis] *= _LONGER_WAIT if self.steps.count < 10 and not timing_known else 1
            self.steps.step(axis, to, now_s + wait_s)
            self.steps.due_s[1 - axis] = max(self.steps.due_s[1 - axis], now_s + wait_s / 4)
        return complex(*self.steps.corner_arcsec)
