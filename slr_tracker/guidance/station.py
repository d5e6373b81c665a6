"""What the station reports back, and what follows from it."""

import math
from dataclasses import dataclass, field

from slr_tracker.config.settings import Settings
from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.messages import InhibitReason, Reason
from slr_tracker.wire.packing import Given
from slr_tracker.wire.report import Report

_INHIBITED = InhibitReason(Reason.INHIBITED, "the station inhibits steering")
_SILENT = InhibitReason(Reason.INHIBITED, "no fresh report has come from station.address; check it and the two clocks")
_SLEWING = InhibitReason(Reason.SLEWING, "the station says that the mount is not tracking")
_PADDLE_ARCSEC = 0.05
_ASTRAY_ARCSEC, _ASTRAY_S = 3.0, 1.0
_SLEW_DEG_S = 3.0
"""Faster than any satellite."""
_STEADY_S = 1.5


@dataclass
class Station:
    settings: Given[Settings]
    _offsets: Given[OffsetHistory]
    pointing_deg: tuple[float, float] | None = None
    manual_arcsec: complex | None = None
    shortfall_arcsec: complex = 0j
    """How far the mount lastingly stays from what it is told, as with backlash."""
    returns: bool = False
    inhibited: bool = False
    tracking: bool = True
    reports_motion: bool = False
    _following_errors: list[tuple[float, complex]] = field(default_factory=lambda: [(-math.inf, 0j)])
    """When, and what the mount held beyond the modelled offset, the paddle included."""
    _residual_arcsec: complex = 0j
    _heard_s: float = -math.inf
    _pointed_s: float = -math.inf
    _applied_s: float = -math.inf
    _together_s: float | None = None

    def inhibit_at(self, now_s: float) -> InhibitReason | None:
        if self.settings.station.address and now_s - self._heard_s > self.settings.station.silence_s:
            return _SILENT
        return _INHIBITED if self.inhibited else None if self.tracking else _SLEWING

    @property
    def reports_applied(self) -> bool:
        return self._applied_s > -math.inf

    def pointing_at(self, now_s: float) -> tuple[float, float] | None:
        return self.pointing_deg if now_s - self._pointed_s <= self.settings.station.silence_s else None

    def following_error_arcsec(self, time_s: float) -> complex:
        later_s, later = self._following_errors[-1]
        for earlier_s, earlier in reversed(self._following_errors):
            if earlier_s <= time_s:
                between = earlier_s > -math.inf and later_s > earlier_s
                return (
                    earlier + (later - earlier) * (time_s - earlier_s) / (later_s - earlier_s) if between else earlier
                )
            later_s, later = earlier_s, earlier
        return later

    def is_fresh(self, time_s: float, now_s: float) -> bool:
        return abs(now_s - time_s) <= self.settings.station.silence_s and time_s >= self._heard_s

    def hear(self, report: Report, time_s: float) -> None:
        self._heard_s = time_s
        self.inhibited = self.inhibited if report.inhibit is None else report.inhibit
        self.tracking = self.tracking if report.tracking is None else report.tracking
        self.returns = self.returns if report.returns is None else report.returns
        if report.az_deg is not None and report.el_deg is not None:
            self.pointing_deg, self._pointed_s = (report.az_deg, report.el_deg), time_s
        if self.is_news(report):
            self._following_errors.clear()
        if self.manual_arcsec is None or self.has_paddle_moved(report):
            self.manual_arcsec = report.manual_arcsec

    def has_slewed(self, report: Report, time_s: float) -> bool:
        if report.az_deg is None or report.el_deg is None or self.pointing_deg is None:
            return False
        apart_deg = _apart_deg(self.pointing_deg, (report.az_deg, report.el_deg))
        return apart_deg > 0.2 + _SLEW_DEG_S * (time_s - self._pointed_s)

    def is_news(self, report: Report) -> bool:
        """Whether this is the first word on an offset, which tells where the mount is and not that it moved."""
        first_applied = report.applied_arcsec is not None and not self.reports_applied
        return first_applied or (report.manual_arcsec is not None and self.manual_arcsec is None)

    def has_paddle_moved(self, report: Report) -> bool:
        now, before = report.manual_arcsec, self.manual_arcsec
        return now is not None and before is not None and abs(now - before) >= _PADDLE_ARCSEC

    def update_following_error(self, report: Report, time_s: float, at_rest: bool) -> bool:
        """Note where the mount really is. True if it has not been where it was told to be for a while."""
        offsets, astray = self._offsets, False
        if report.applied_arcsec is not None:
            if at_rest and abs(report.applied_arcsec - offsets.commanded_arcsec) > _PADDLE_ARCSEC:
                # Steering starts again from where the mount is, so that it does not jump.
                offsets.assume(report.applied_arcsec)
                self._following_errors.clear()
                self.shortfall_arcsec = 0j
            apart_arcsec, self.reports_motion = report.applied_arcsec - offsets.mean_arcsec(time_s), not report.setpoint
            # A setpoint runs ahead of the mount, so the model knows better where that is.
            self._residual_arcsec = 0j if report.setpoint else apart_arcsec
            share = min((time_s - self._applied_s) / _STEADY_S, 0.5)
            self.shortfall_arcsec += share * (self._residual_arcsec - self.shortfall_arcsec)
            self._applied_s = time_s
            under_way = abs(offsets.commanded_arcsec - offsets.mean_arcsec(time_s - offsets.settling_s))
            if self._together_s is None or abs(apart_arcsec) < _ASTRAY_ARCSEC + under_way / 2:
                self._together_s = time_s
            astray = time_s - self._together_s > _ASTRAY_S + offsets.settling_s
        self._following_errors.append((time_s, self._residual_arcsec + (self.manual_arcsec or 0)))
        del self._following_errors[:-256]
        return astray


def _apart_deg(first_deg: tuple[float, float], second_deg: tuple[float, float]) -> float:
    (az1, el1), (az2, el2) = (map(math.radians, pair) for pair in (first_deg, second_deg))
    cosine = math.sin(el1) * math.sin(el2) + math.cos(el1) * math.cos(el2) * math.cos(az1 - az2)
    return math.degrees(math.acos(min(max(cosine, -1), 1)))
