"""Drive a session from a simulated station on a simulated clock, as the daemon would from a real one."""

import math
from collections.abc import Callable
from typing import NamedTuple

from slr_tracker.guidance.steering import HEARTBEAT_S
from slr_tracker.messages import Frame
from slr_tracker.session.entry import Entry
from slr_tracker.session.session import Session
from slr_tracker.simulation.ranging import Ranging
from slr_tracker.simulation.scene import Truth
from slr_tracker.simulation.station import SimulatedStation
from slr_tracker.wire.message import Message

START_NS = 1_773_523_800_123_456_000
_WORK_S = 0.003


class Moment(NamedTuple):
    time_s: float
    message: Message
    error_arcsec: complex
    """The true pointing error when the message was sent."""
    truth: Truth | None
    """Our satellite in that frame; None for a heartbeat."""


class ClosedLoop:
    def __init__(
        self, session: Session, station: SimulatedStation, interval_s: float, start_ns: int = START_NS
    ) -> None:
        self.session, self.station, self.interval_s, self.start_ns = session, station, interval_s, start_ns
        self.time_s, self._frames, self._start_s = 0.0, 0, 0.0
        self.is_lost: Callable[[int], bool] = lambda frame: False
        self.before_message: Callable[[], None] = lambda: None
        self.ranging: Ranging | None = None

    @property
    def now_ns(self) -> int:
        return self.start_ns + round(self.time_s * 1e9)

    def run(self, duration_s: float) -> list[Moment]:
        moments, until_s = [], self.time_s + duration_s
        while self.time_s < until_s:
            exposure_s = self.station.renderer.scene.exposure_s
            due_s, truth = self._start_s + exposure_s + _WORK_S, None
            # The daemon answers each report of echoes while there are no frames.
            beat_s = 0.1 if self.ranging else HEARTBEAT_S
            if due_s > self.time_s + beat_s + 1e-9:
                self.time_s += beat_s
                self.before_message()
                entry = Entry("tick", self.now_ns)
            else:
                number, start_s = self._frames, self._start_s
                self._frames, self._start_s = number + 1, start_s + self.interval_s
                if self.is_lost(number):
                    continue
                rendering, self.time_s = self.station.expose(start_s), max(due_s, self.time_s)
                truth = next(iter(rendering.satellites), Truth(math.nan, math.nan, 0.0, (0, 0)))
                self.before_message()
                stamp_ns = self.start_ns + round(start_s * 1e9)
                entry = Entry.of(Frame(rendering.pixels, number, self.now_ns, stamp_ns, exposure_s), self.now_ns)
            for report in self.ranging.take_reports(self.time_s, self.start_ns) if self.ranging else ():
                self.session.apply(Entry("report", self.now_ns, report))
            message = self.session.apply(entry)
            assert message is not None
            if message.valid and message.offset_arcsec is not None:
                self.station.mount.order(self.time_s, message.offset_arcsec)
            moments.append(Moment(self.time_s, message, self.station.error_arcsec(self.time_s), truth))
        return moments
