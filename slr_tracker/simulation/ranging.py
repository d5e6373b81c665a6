"""A laser and a receiver: how many echoes come back for where the beam really went."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from slr_tracker.messages import Json, iso_time

_EVERY_S = 0.1


@dataclass
class Ranging:
    miss_arcsec: Callable[[float], complex]
    rng: np.random.Generator
    echoes_s: Callable[[float], float] = lambda time_s: 200.0
    """With the beam on the satellite."""
    noise_s: Callable[[float], float] = lambda time_s: 20.0
    divergence_arcsec: float = 20.0
    told_noise_share: float = 1.0
    scintillation: float = 0.2
    """The scatter of each report's rate, in the logarithm."""
    late_s: float = 0.25
    _reported: int = 0

    def share(self, time_s: float) -> float:
        return math.exp(-8 * (abs(self.miss_arcsec(time_s)) / self.divergence_arcsec) ** 2)

    def take_reports(self, time_s: float, zero_ns: int) -> Iterator[Json]:
        """Those that have become due. `zero_ns` is the UTC of time 0."""
        while (start_s := self._reported * _EVERY_S) + _EVERY_S + self.late_s <= time_s:
            self._reported += 1
            share = sum(self.share(start_s + part * _EVERY_S) for part in (0.17, 0.5, 0.83)) / 3
            echoes = share * self.echoes_s(start_s) * _EVERY_S * self.rng.lognormal(0, self.scintillation)
            noise = self.noise_s(start_s) * _EVERY_S
            now, start, end = (iso_time(zero_ns + round(s * 1e9)) for s in (time_s, start_s, start_s + _EVERY_S))
            counted = {"count": int(self.rng.poisson(echoes + noise)), "noise": noise * self.told_noise_share}
            yield {"time": now, "echoes": {"start": start, "end": end, **counted}}
