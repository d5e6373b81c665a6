"""What the station has reported."""

import math
from dataclasses import dataclass, field

from slr_tracker.guidance.orbits.ephemeris import Look
from slr_tracker.messages import InhibitReason, Reason
from slr_tracker.wire.report import Report

_INHIBITED = InhibitReason(Reason.INHIBITED, "the station inhibits steering")
_SLEWING = InhibitReason(Reason.SLEWING, "the station says that the mount is not tracking")
_PADDLE_ARCSEC = 0.05
_SLEW_DEG_S = 3.0
"""Faster than any satellite."""


@dataclass
class Sender:
    """Only the one that has said stop can say go."""

    inhibited: bool | None = None
    """None if it never says."""
    unreadable: str | None = None
    """Why a report that may have said stop could not be read."""
    tracking: bool = True
    target_id: str | None = None
    heard_s: float = -math.inf


@dataclass
class Station:
    silence_s: float
    expected: list[str]
    """The addresses whose silence inhibits."""
    senders: dict[str, Sender] = field(default_factory=dict)
    max_rate_arcsec_s: float = math.inf
    manual_arcsec: complex | None = None
    returns: bool = False
    newest_problem: str = ""
    problem: str | None = None
    """With the newest report that had any."""
    problem_s: float = -math.inf
    elevation_apart_deg: float = 0.0
    """From the orbit's."""
    _pointing: tuple[float, tuple[float, float]] | None = None
    _lead: tuple[float, complex] | None = None
    """Each with its time."""
    _applied_s: float = -math.inf

    @property
    def tracking(self) -> bool:
        return all(sender.tracking for sender in self.senders.values())

    def note_problem(self, problem: str, now_s: float) -> None:
        self.newest_problem = problem
        if problem:
            self.problem, self.problem_s = problem, now_s

    def inhibit_at(self, now_s: float) -> InhibitReason | None:
        if unreadable := next((sender.unreadable for sender in self.senders.values() if sender.unreadable), None):
            return InhibitReason(
                Reason.INHIBITED, f"a report could not be read, and may have said inhibit: {unreadable}"
            )
        for address in self.expected:
            if now_s - self.senders.get(address, Sender()).heard_s > self.silence_s:
                return InhibitReason(
                    Reason.INHIBITED, f"no fresh report has come from {address}; check it and the two clocks"
                )
        is_inhibited = any(sender.inhibited for sender in self.senders.values())
        return _INHIBITED if is_inhibited else None if self.tracking else _SLEWING

    def pointing_at(self, now_s: float) -> tuple[float, float] | None:
        return self._pointing[1] if self._pointing and now_s - self._pointing[0] <= self.silence_s else None

    def point_ahead_at(self, now_s: float) -> complex | None:
        return self._lead[1] if self._lead and now_s - self._lead[0] <= self.silence_s else None

    def tells_offset_at(self, now_s: float) -> bool:
        return now_s - self._applied_s <= self.silence_s

    def is_fresh(self, sender: Sender, time_s: float, now_s: float) -> bool:
        return abs(now_s - time_s) <= self.silence_s and time_s >= sender.heard_s

    def hear(self, sender: Sender, report: Report, time_s: float, look: Look | None) -> None:
        sender.heard_s, self._applied_s = time_s, self._applied_s if report.applied_arcsec is None else time_s
        # A station that has an inhibit must lift it in words.
        sender.unreadable = sender.unreadable if report.inhibit is None and sender.inhibited is not None else None
        sender.inhibited = sender.inhibited if report.inhibit is None else report.inhibit
        sender.tracking = sender.tracking if report.tracking is None else report.tracking
        self.max_rate_arcsec_s = report.max_rate_arcsec_s or self.max_rate_arcsec_s
        self.returns = self.returns if report.returns is None else report.returns
        if report.az_deg is not None and report.el_deg is not None:
            self._pointing = time_s, (report.az_deg, report.el_deg)
            self.elevation_apart_deg = abs(90 - abs(90 - report.el_deg) - look.elevation_deg) if look else 0.0
        if report.point_ahead_arcsec is not None:
            self._lead = time_s, report.point_ahead_arcsec
        if self.manual_arcsec is None or self.has_paddle_moved(report):
            self.manual_arcsec = report.manual_arcsec

    def has_slewed(self, report: Report, time_s: float) -> bool:
        if report.az_deg is None or report.el_deg is None or self._pointing is None:
            return False
        az1, el1, az2, el2 = map(math.radians, (*self._pointing[1], report.az_deg, report.el_deg))
        cosine = math.sin(el1) * math.sin(el2) + math.cos(el1) * math.cos(el2) * math.cos(az1 - az2)
        return math.degrees(math.acos(min(max(cosine, -1), 1))) > 0.2 + _SLEW_DEG_S * abs(time_s - self._pointing[0])

    def has_paddle_moved(self, report: Report) -> bool:
        now, before = report.manual_arcsec, self.manual_arcsec
        return now is not None and before is not None and abs(now - before) >= _PADDLE_ARCSEC
