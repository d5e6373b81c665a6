"""What the station reports back, and what follows from it."""

import math
from collections import deque

from slr_tracker.config.settings import StationSettings
from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.messages import InhibitReason, Reason, Report

_INHIBITED = InhibitReason(Reason.INHIBITED, "the station inhibits steering")
_SILENT = InhibitReason(Reason.INHIBITED, "no fresh report has come from station.address; check it and the two clocks")
_SLEWING = InhibitReason(Reason.SLEWING, "the station says that the mount is not tracking")
_PADDLE_ARCSEC = 0.05
_PARTED_ARCSEC, _PARTED_S = 3.0, 1.0
_SLEW_DEG_S = 3.0
"""Faster than any satellite."""
_STEADY_S = 1.5


class Station:
    def __init__(self, settings: StationSettings, offsets: OffsetHistory) -> None:
        self.settings, self._offsets = settings, offsets
        self.pointing_deg: tuple[float, float] | None = None
        self.manual_arcsec: complex | None = None
        self.shortfall_arcsec = 0j
        """How far the mount lastingly stays from what it is told, as with backlash."""
        self.returns = self.inhibited = False
        self.tracking = True
        self.reports_motion = False
        self._following_errors: deque[tuple[float, complex]] = deque([(-math.inf, 0j)], maxlen=256)
        """When, and what the mount held beyond the modelled offset, the paddle included."""
        self._residual_arcsec = 0j
        self._heard_s = self._pointed_s = self._applied_s = -math.inf
        self._together_s: float | None = None

    def inhibit_at(self, now_s: float) -> InhibitReason | None:
        if self.settings.address and now_s - self._heard_s > self.settings.silence_s:
            return _SILENT
        return _INHIBITED if self.inhibited else None if self.tracking else _SLEWING

    @property
    def reports_applied(self) -> bool:
        return self._applied_s > -math.inf

    def pointing_at(self, now_s: float) -> tuple[float, float] | None:
        return self.pointing_deg if now_s - self._pointed_s <= self.settings.silence_s else None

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
        return abs(now_s - time_s) <= self.settings.silence_s and time_s >= self._heard_s

    def hear(self, report: Report, time_s: float) -> None:
        self._heard_s = time_s
        self.inhibited = self.inhibited if report.inhibit is None else report.inhibit
        self.tracking = self.tracking if report.tracking is None else report.tracking
        self.returns = self.returns if report.returns is None else report.returns

    def slewed(self, report: Report, time_s: float) -> bool:
        if report.az_deg is None or report.el_deg is None:
            return False
        before, elapsed_s = self.pointing_deg, time_s - self._pointed_s
        self.pointing_deg, self._pointed_s = (report.az_deg, report.el_deg), time_s
        return before is not None and _apart_deg(before, self.pointing_deg) > 0.2 + _SLEW_DEG_S * elapsed_s

    def is_news(self, report: Report) -> bool:
        """Whether this is the first word on an offset, which tells where the mount is and not that it moved."""
        first_applied = report.applied_arcsec is not None and not self.reports_applied
        news = first_applied or (report.manual_arcsec is not None and self.manual_arcsec is None)
        if news:
            self._following_errors.clear()
        return news

    def paddle_moved(self, report: Report) -> bool:
        if report.manual_arcsec is None:
            return False
        before = self.manual_arcsec
        if before is not None and abs(report.manual_arcsec - before) < _PADDLE_ARCSEC:
            return False
        self.manual_arcsec = report.manual_arcsec
        return before is not None

    def parted(self, report: Report, time_s: float, at_rest: bool) -> bool:
        """Note where the mount really is. True if it has not been where it was told to be for a while."""
        offsets, parted = self._offsets, False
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
            if self._together_s is None or abs(apart_arcsec) < _PARTED_ARCSEC + under_way / 2:
                self._together_s = time_s
            parted = time_s - self._together_s > _PARTED_S + offsets.settling_s
        self._following_errors.append((time_s, self._residual_arcsec + (self.manual_arcsec or 0)))
        return parted


def _apart_deg(first_deg: tuple[float, float], second_deg: tuple[float, float]) -> float:
    (az1, el1), (az2, el2) = (map(math.radians, pair) for pair in (first_deg, second_deg))
    cosine = math.sin(el1) * math.sin(el2) + math.cos(el1) * math.cos(el2) * math.cos(az1 - az2)
    return math.degrees(math.acos(min(max(cosine, -1), 1)))
