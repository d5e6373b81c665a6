"""Are these echoes, or only noise? A sequential test that holds whatever the belief says."""

import math
from dataclasses import dataclass

NOISE_MARGIN = 1.3
"""How much more noise than the station tells is still taken for noise."""
_THRESHOLD = math.log(10 * 3600 * 1000)
"""At ten reports a second, at most one false claim in a thousand hours."""


@dataclass
class EchoClaim:
    _evidence: float = 0.0
    is_made: bool = False
    _counted: float = 30.0
    _told: float = 30.0
    """Of reports with the beam surely elsewhere."""
    _fading2: float = 0.1

    @property
    def scatter(self) -> float:
        """Of the echoes from one report to the next, beyond Poisson's law, as a share."""
        return math.sqrt(max(self._fading2, 0))

    @property
    def noise_factor(self) -> float:
        return self._counted / self._told

    def note(self, count: int, noise: float, expected: float, is_holding: bool) -> None:
        """`expected` is how many echoes the belief foresaw for this report."""
        most_noise = noise * NOISE_MARGIN * max(self.noise_factor, 1)
        echoes = max(expected * 0.7 / (1 + 3 * self.scatter**2), 0.3 * noise)
        self._evidence += min(count * math.log1p(echoes / most_noise) - echoes, _THRESHOLD / 3)
        self._evidence = min(max(self._evidence, 0.0), 1.2 * _THRESHOLD) if is_holding else self._evidence / 2
        self.is_made = self._evidence > (_THRESHOLD / 6 if self.is_made else _THRESHOLD)
        if is_holding and expected > 2 * noise + 2:
            excess = math.log((count + 1) / (expected + noise + 1)) ** 2 - 1 / (expected + noise)
            self._fading2 += 0.04 * (min(excess, 0.3 + 6 * self.scatter**2, 6.0) - self._fading2)
        if not is_holding and count < 2 * noise + 4 * math.sqrt(noise) + 1:
            self._counted, self._told = 0.995 * self._counted + count + 0.15, 0.995 * self._told + noise + 0.15

    def withdraw(self) -> None:
        self._evidence, self.is_made = 0.0, False
