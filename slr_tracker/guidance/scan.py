"""Sweep a bounded pattern, long along the track because that is where predictions err."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from slr_tracker.errors import Refusal

_MOST_POINTS = 5000


class ScanPattern(NamedTuple):
    along_arcsec: float
    """How far to either side of the start."""
    cross_arcsec: float
    step_arcsec: float
    dwell_s: float


@dataclass(kw_only=True)
class Scan:
    start_arcsec: complex
    _points_arcsec: list[complex]
    _stay_s: float
    _leave_s: float
    _held_arcsec: complex

    def __init__(self, pattern: ScanPattern, start_arcsec: complex, settling_s: float) -> None:
        along, cross = (int(reach / pattern.step_arcsec) for reach in (pattern.along_arcsec, pattern.cross_arcsec))
        if (2 * along + 1) * (2 * cross + 1) > _MOST_POINTS:
            raise Refusal(f"step_arcsec: too small for this area; a scan has at most {_MOST_POINTS} points")
        # Outward from the start along the track itself, then to and fro on the lines beside it.
        steps = [complex(n) for n in (*range(1, along + 1), *range(-1, -along - 1, -1))]
        for count, line in enumerate(side * n for n in range(1, cross + 1) for side in (1, -1)):
            steps += [complex(n * (-1) ** count, line) for n in range(-along, along + 1)]
        self._points_arcsec = [step * pattern.step_arcsec for step in reversed(steps)]
        self.start_arcsec, self._stay_s = start_arcsec, pattern.dwell_s + settling_s
        self._leave_s, self._held_arcsec = math.inf, start_arcsec + math.inf

    def advance_arcsec(self, now_s: float, held_arcsec: complex, along: complex) -> complex | None:
        """`along` is the direction of the track. None once the pattern is done."""
        if now_s >= self._leave_s:
            self._points_arcsec.pop()
            self._leave_s, self._held_arcsec = math.inf, held_arcsec + math.inf
        if not self._points_arcsec:
            return None
        wanted = self.start_arcsec + self._points_arcsec[-1] * along
        # A point beyond the limit counts as reached when the offset has stopped changing.
        if self._leave_s == math.inf and (abs(wanted - held_arcsec) < 2 or abs(held_arcsec - self._held_arcsec) < 1e-9):
            self._leave_s = now_s + self._stay_s
        self._held_arcsec = held_arcsec
        return wanted
