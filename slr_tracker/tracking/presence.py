"""Is the target still there? Decided from the signal at its predicted place, frame after frame."""

import math
import statistics
from collections import deque

_RECENT_FRAMES = 10
_LEAST_SIGNIFICANCE, _SURE_SIGNIFICANCE = 2.8, 3.8
_ODDS_RANGE = (-4.0, 6.0)
_TRACEABLE_FRAMES = 7
"""After a longer gap one frame proves nothing, since a star may be passing: the search must find the target again."""
_MOST_HIDDEN_FRAMES = 25


class Presence:
    def __init__(self, snrs: list[float]) -> None:
        """Starts as present, from the signal of the frames that proved it, oldest first."""
        self._recent = deque(snrs, maxlen=_RECENT_FRAMES)
        self._while_present = deque(snrs, maxlen=24)
        self._log_odds = _ODDS_RANGE[1]
        self._missed = self._hidden = 0
        self.present = self.sure = True
        """Likely enough to be measured, and certain enough to be reported as seen."""
        self.best_snr = self.usual_snr

    @property
    def usual_snr(self) -> float:
        return max(statistics.fmean(self._while_present), 1.2) if self._while_present else 1.2

    @property
    def traceable(self) -> bool:
        return self._missed <= _TRACEABLE_FRAMES and self._hidden <= _MOST_HIDDEN_FRAMES

    @property
    def briefly_hidden(self) -> bool:
        return self._hidden <= 3

    def expected_snr(self, snr: float) -> float:
        """The best guess at a frame's true signal: the mean for a steady target, the frame's own for a flashing one."""
        recent = [*self._recent, snr]
        mean = statistics.fmean(recent)
        variance = sum((value - mean) ** 2 for value in recent) / max(len(recent) - 1, 1)
        return mean + (snr - mean) * max(1 - 1.5 / (variance + 1e-9), 0)

    def add(self, snr: float | None, clear: bool) -> None:
        """`snr` is None for a frame in which something hid the place."""
        if snr is None:
            self._hidden += 1
            return
        # A sequential test of "as bright as lately" against "gone". Bright counts as 3.5, to allow for fading.
        lately = min(max(statistics.fmean(list(self._recent)[-5:] or [snr]), 1.5), 3.5)
        self._recent.append(snr)
        low, high = _ODDS_RANGE
        self._log_odds = high if clear else min(max(self._log_odds + lately * (snr - lately / 2), low), high)
        stacked = sum(min(value, 4.0) for value in self._recent) / math.sqrt(len(self._recent))
        self.present = clear or (self._log_odds > 0 and stacked > _LEAST_SIGNIFICANCE)
        self.sure = clear or stacked > _SURE_SIGNIFICANCE
        if self.present:
            self._while_present.append(snr)
            self._missed = self._hidden = 0
            self.best_snr = max(self.best_snr, self.usual_snr)
        else:
            self._missed += 1

    def give_up(self) -> None:
        self.present, self._missed = False, _TRACEABLE_FRAMES + 1
