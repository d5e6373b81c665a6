"""When was a frame exposed, and can that be believed? Steering on a wrong time makes the mount swing."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from slr_tracker.config.settings import SourceSettings
from slr_tracker.messages import Frame, InhibitReason, Reason

_SECOND_NS = 1_000_000_000
_USUAL_INTERVAL_S = 0.1
_GOOD_FRAMES_TO_RECOVER = 5
_USE_ARRIVAL = 'or set source.time = "arrival"'


class Exposure(NamedTuple):
    middle_ns: int
    source: str
    inhibit: InhibitReason | None


@dataclass
class Timeline:
    """Seconds since the start that never run backward, whatever is done to the computer's clock."""

    now_s: float = 0.0
    _epoch_ns: int | None = None
    _exposure_s: float = -math.inf

    def advance(self, now_ns: int) -> None:
        if self._epoch_ns is None or self.seconds(now_ns) < self.now_s:
            self._epoch_ns = now_ns - round(self.now_s * _SECOND_NS)
        self.now_s = max(self.now_s, self.seconds(now_ns))

    def absorb(self, step_ns: int) -> None:
        """The computer's clock has been set, and no time has passed."""
        self._epoch_ns = self._epoch_ns and self._epoch_ns + step_ns

    def seconds(self, utc_ns: int) -> float:
        assert self._epoch_ns is not None
        return (utc_ns - self._epoch_ns) / _SECOND_NS

    def advance_exposure_s(self, middle_ns: int, least_step_s: float) -> float:
        self._exposure_s = max(min(self.seconds(middle_ns), self.now_s), self._exposure_s + least_step_s)
        return self._exposure_s


@dataclass
class FrameClock:
    least_step_s: float = 0.0
    """Frames may arrive in bursts, but were not exposed so."""
    interval_s: float = _USUAL_INTERVAL_S
    _intervals_s: list[float] = field(default_factory=list)
    _stamps_ns: list[int] = field(default_factory=list)
    _middle_ns: int | None = None
    _fault: InhibitReason | None = None
    _good_frames: int = 0

    @property
    def patience_s(self) -> float:
        """How long a frame or a message stays good, and how long a silence means that frames have stopped."""
        return max(0.25, 3 * self.interval_s) if self._intervals_s else 1.0

    def place(self, frame: Frame, source: SourceSettings, now_ns: int) -> Exposure:
        """Falls back on the time of arrival while the stamps are bad: good enough to track by, not to steer by."""
        half_ns = round(frame.exposure_s * _SECOND_NS / 2)
        middle_ns = frame.arrived_ns - round(source.latency_s * _SECOND_NS) - half_ns
        by_arrival, time_source = "arrival" in (source.time, frame.time_source), "arrival"
        if not by_arrival:
            stamped_ns = frame.stamp_ns
            if stamped_ns is not None:
                marks = source.stamp if frame.time_source == "header" else "start"
                stamped_ns += {"start": half_ns, "middle": 0, "end": -half_ns}[marks]
            if problem := self._check(frame, stamped_ns, half_ns, source):
                self._fault, self._good_frames = InhibitReason(Reason.BAD_TIME, problem), 0
            else:
                self._good_frames += 1
                if self._good_frames >= _GOOD_FRAMES_TO_RECOVER:
                    self._fault = None
            if not self._fault and stamped_ns is not None:
                middle_ns, time_source = stamped_ns, frame.time_source
        else:
            self._fault = None
        if self._middle_ns is not None and middle_ns > self._middle_ns:
            self._intervals_s = [*self._intervals_s[-6:], (middle_ns - self._middle_ns) / _SECOND_NS]
            self.interval_s = max(statistics.median_low(self._intervals_s), 1e-4)
        self._middle_ns = middle_ns
        self.least_step_s = 0.3 * self.interval_s if self._fault or by_arrival else 1e-5
        waited_s = (now_ns - frame.arrived_ns) / _SECOND_NS
        stale = (
            InhibitReason(Reason.STALE, f"the frame waited {waited_s:.2f} s") if waited_s > self.patience_s else None
        )
        return Exposure(middle_ns, time_source, self._fault or stale)

    def _check(self, frame: Frame, middle_ns: int | None, half_ns: int, source: SourceSettings) -> str | None:
        if frame.stamp_ns is None or middle_ns is None:
            return f"the frames carry no time; have the camera write one, {_USE_ARRIVAL}"
        repeated = bool(self._stamps_ns) and frame.stamp_ns <= self._stamps_ns[-1]
        self._stamps_ns = [*self._stamps_ns[-2:], frame.stamp_ns]
        whole_seconds = len(self._stamps_ns) > 1 and not any(stamp % _SECOND_NS for stamp in self._stamps_ns)
        if whole_seconds and self._stamps_ns[-1] - self._stamps_ns[-2] < 4 * _SECOND_NS:
            return f"the time stamps are whole seconds, too coarse at this frame rate; write fractions, {_USE_ARRIVAL}"
        if repeated:
            return f"the time stamps repeat or run backward; mend the camera's clock, {_USE_ARRIVAL}"
        age_s = (frame.arrived_ns - middle_ns - half_ns) / _SECOND_NS
        if age_s < -max(0.02, 0.1 * frame.exposure_s):
            explained = source.stamp != "end" and -age_s < 1.1 * frame.exposure_s + 0.02
            cure = (
                "if the stamp marks its end or middle, say so in source.stamp"
                if explained
                else "synchronise the clocks"
            )
            return f"the exposure ends {-age_s:.3f} s in the future; {cure}, {_USE_ARRIVAL}"
        if age_s > max(1.0, self.patience_s):
            return f"the frame is stamped {age_s:.1f} s before it came; synchronise the clocks, {_USE_ARRIVAL}"
        return None
