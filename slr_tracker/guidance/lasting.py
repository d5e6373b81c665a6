"""Errors that do not go away."""

import math
from dataclasses import dataclass


@dataclass
class Lasting:
    """How long an error has stood, beyond doubt and without coming nearer."""

    since_s: float = math.inf
    _then_arcsec: complex = 0j

    def note(self, time_s: float, error_arcsec: complex, doubt_arcsec: float, nearer_arcsec: float) -> float:
        """Returns the seconds."""
        along_arcsec = (error_arcsec * self._then_arcsec.conjugate()).real / (abs(self._then_arcsec) + 1e-9)
        if abs(error_arcsec) < doubt_arcsec:
            self.since_s = math.inf
        elif self.since_s == math.inf or along_arcsec < abs(self._then_arcsec) - nearer_arcsec:
            self.since_s, self._then_arcsec = time_s, error_arcsec
        return max(time_s - self.since_s, 0.0)


@dataclass
class Chase:
    """A good forecast misses to either side. One that chases a stuck axis is always behind, however little."""

    _frames: int = 0
    _side: float = 0.0
    _from_arcsec: float = 0.0

    def note(self, error_arcsec: float, offset_arcsec: float) -> float:
        """Returns how far the offset has run toward an error that has kept its side too long for chance."""
        if (side := math.copysign(1, error_arcsec)) != self._side:
            self._frames, self._side, self._from_arcsec = 0, side, offset_arcsec
        self._frames += 1
        return side * (offset_arcsec - self._from_arcsec) * (self._frames > 30)
