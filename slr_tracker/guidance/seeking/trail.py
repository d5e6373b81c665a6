"""Where the belief's origin has lately been, so that each count is matched to where the beam was for its shots."""

from dataclasses import dataclass, field

import numpy as np

from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.wire.packing import Given

REMEMBERED_S = 6.0


@dataclass
class Trail:
    _offsets: Given[OffsetHistory]
    origin_arcsec: complex = 0j
    along: complex = 1 + 0j
    """The direction of the track, which is the belief's first axis."""
    _origins: list[tuple[float, complex]] = field(default_factory=list)
    """Time, and the origin as the motors would have to hold it."""

    def offset_arcsec(self, place_arcsec: complex) -> complex:
        return self.origin_arcsec + place_arcsec * self.along

    def offset_then_arcsec(self, place_arcsec: complex, time_s: float) -> complex:
        return complex(self._origins_at(np.array([time_s]))[0]) + place_arcsec * self.along

    def path_arcsec(self, times_s: np.ndarray) -> np.ndarray:
        """Where the beam was, in the belief's places."""
        motors = np.array([self._offsets.motor_arcsec(time_s) for time_s in times_s.tolist()], complex)
        return (motors - self._origins_at(times_s)) / self.along

    def add(self, time_s: float, origin_arcsec: complex) -> None:
        slack_arcsec = self._offsets.tube_arcsec(time_s) - self._offsets.motor_arcsec(time_s)
        kept = [each for each in self._origins if time_s - REMEMBERED_S < each[0] < time_s - 0.04]
        self._origins, self.origin_arcsec = [*kept, (time_s, origin_arcsec - slack_arcsec)], origin_arcsec

    def shift(self, moved_arcsec: complex) -> None:
        """Reports that are still on their way count against the new origin."""
        self._origins = [(time_s, origin + moved_arcsec) for time_s, origin in self._origins]
        self.origin_arcsec += moved_arcsec

    def _origins_at(self, times_s: np.ndarray) -> np.ndarray:
        known = np.array(self._origins or [(0, self.origin_arcsec)])
        return np.interp(times_s, known[:, 0].real, known[:, 1])
