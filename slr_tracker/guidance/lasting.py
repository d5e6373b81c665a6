"""How long an error has stood, beyond doubt and without coming nearer."""

import math
from dataclasses import dataclass


@dataclass
class Lasting:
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
