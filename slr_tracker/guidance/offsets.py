"""The one history of the offsets commanded, and where the mount is believed to be because of them."""

import math
from collections import deque

from slr_tracker.config.settings import MountSettings

_MEMORY = 4096


class OffsetHistory:
    """The mount waits `delay_s` after each command, then closes in with the time constant `lag_s`."""

    def __init__(self, mount: MountSettings) -> None:
        self.mount = mount
        self._moves: deque[tuple[float, complex, complex]] = deque([(-1e9, 0j, 0j)], maxlen=_MEMORY)
        """When each began, from where and toward what."""

    @property
    def commanded_arcsec(self) -> complex:
        return self._moves[-1][2]

    @property
    def settling_s(self) -> float:
        """How long after a command the mount has surely arrived, even if its delay is half as long again."""
        return 1.5 * self.mount.delay_s + 3 * self.mount.lag_s

    def command(self, sent_s: float, offset_arcsec: complex) -> None:
        began_s, start, goal = self._moves[-1]
        if offset_arcsec != goal:
            now_s = max(sent_s + self.mount.delay_s, began_s)
            reached = goal + (start - goal) * math.exp((began_s - now_s) / self._lag_s)
            self._moves.append((now_s, reached, offset_arcsec))

    def assume(self, offset_arcsec: complex) -> None:
        """Take it that the mount holds this, and always has."""
        self._moves = deque([(-1e9, offset_arcsec, offset_arcsec)], maxlen=_MEMORY)

    def mean_arcsec(self, middle_s: float, duration_s: float = 0.0) -> complex:
        """The offset in force, averaged over an exposure."""
        duration_s, lag_s = max(duration_s, 1e-4), self._lag_s
        first_s, until_s, total = middle_s - duration_s / 2, middle_s + duration_s / 2, 0j
        for began_s, start, goal in reversed(self._moves):
            if began_s < until_s:
                since_s = max(began_s, first_s)
                fading = math.exp((began_s - since_s) / lag_s) - math.exp((began_s - until_s) / lag_s)
                total += goal * (until_s - since_s) + (start - goal) * lag_s * fading
                until_s = since_s
                if began_s <= first_s:
                    break
        return (total + start * (until_s - first_s)) / duration_s

    @property
    def _lag_s(self) -> float:
        return max(self.mount.lag_s, 1e-6)
