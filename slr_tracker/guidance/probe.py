"""A still spot may be on the sensor. A small move settles that before the offset follows it."""

import math
from dataclasses import dataclass

from slr_tracker.guidance.optics import Scale
from slr_tracker.guidance.response import SLOW_MOUNT_S
from slr_tracker.tracking.view import Estimate

_LARGEST_ARCSEC, _MOST_TRIES = 16.0, 3
"""A move that a spot in plain view does not answer is doubled, since play in the gears may have taken it up."""
_EVIDENCE = 60.0
"""How much squared signal-to-noise ratio the tracker needs to see where a faint spot has gone."""


def frames_to_show(estimate: Estimate) -> float:
    return 1 + _EVIDENCE / estimate.usual_snr**2


def size_arcsec(estimate: Estimate, scale: Scale) -> float:
    """The least move that the tracker cannot take for a change of the spot's shape."""
    assert estimate.target is not None
    return 6.5 * math.hypot(0.25 * estimate.width_px, 1.4 * estimate.target.sigma_px) * scale.arcsec_per_px


@dataclass(kw_only=True)
class Probe:
    start_arcsec: complex
    _step_arcsec: complex
    _frames: float
    _tries: int = 0
    _until_s: float = -math.inf
    settled_s: float = -math.inf

    def __init__(self, estimate: Estimate, scale: Scale, held_arcsec: complex, error_arcsec: complex) -> None:
        self._step_arcsec = size_arcsec(estimate, scale) * error_arcsec / abs(error_arcsec)
        self.start_arcsec, self._frames = held_arcsec, frames_to_show(estimate)

    def untried_arcsec(self, time_s: float) -> float:
        """How far the picture may be from where the move should put it. At the end, it is where it will stay."""
        return 2 * abs(self._step_arcsec) if time_s < self._until_s or not self._is_last else 0.0

    @property
    def _is_last(self) -> bool:
        return self._tries == _MOST_TRIES or 2 * abs(self._step_arcsec) > _LARGEST_ARCSEC

    def advance_arcsec(self, now_s: float, settling_s: float, interval_s: float, shows: bool) -> complex:
        if not self._tries or (now_s >= self._until_s and shows and not self._is_last):
            self._step_arcsec *= 2 if self._tries else 1
            self._tries, self.settled_s = self._tries + 1, now_s + settling_s
            self._until_s = self.settled_s + SLOW_MOUNT_S + self._frames * interval_s
        return self.start_arcsec + self._step_arcsec
