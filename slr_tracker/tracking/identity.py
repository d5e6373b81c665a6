"""Which point is the satellite? Only its motion against the stars can tell."""

import math
from collections import deque
from enum import Enum, auto

import numpy as np

from slr_tracker.tracking.star_field import PROOF_PX, StarField
from slr_tracker.tracking.view import View

# With no stars to compare with, only a point this slow is taken for the satellite.
_STILL_PX_PER_FRAME, _STILL_PX_S = 0.62, 8.0
_STILL_ARCSEC_S = 10.0
"""Stars drift by at least 15 arcseconds a second behind any satellite."""
_SEEING_PX = 0.4


class Identity(Enum):
    SATELLITE = auto()
    """It does not move as a star does."""
    STAR = auto()
    UNDECIDED = auto()


class Trace:
    """Where something has been, in still coordinates. Slow stars need a long baseline to give themselves away."""

    def __init__(self, length: int) -> None:
        self._points: deque[tuple[float, np.ndarray, float]] = deque(maxlen=length)

    def __len__(self) -> int:
        return len(self._points)

    def add(self, time_s: float, place_px: np.ndarray, error_px: float) -> None:
        self._points.append((time_s, place_px, error_px))

    @property
    def move_px(self) -> np.ndarray:
        return self._points[-1][1] - self._points[0][1]

    @property
    def error_px(self) -> float:
        return math.hypot(self._points[0][2], self._points[-1][2])

    @property
    def span_s(self) -> tuple[float, float]:
        return self._points[0][0], self._points[-1][0]

    @property
    def velocity_px_s(self) -> np.ndarray:
        return self.move_px / (self.span_s[1] - self.span_s[0])

    def speed_range_px_s(self) -> tuple[float, float]:
        distance_px, doubt_px = math.hypot(*self.move_px), self.error_px + _SEEING_PX
        elapsed_s = self.span_s[1] - self.span_s[0]
        return max(distance_px - doubt_px, 0) / elapsed_s, (distance_px + doubt_px) / elapsed_s


def still_speed_px_s(view: View) -> float:
    if view.arcsec_per_px:
        return _STILL_ARCSEC_S / view.arcsec_per_px
    return min(_STILL_PX_PER_FRAME / view.interval_s, _STILL_PX_S)


def star_drifts_px(field: StarField, view: View, since_s: np.ndarray, until_s: float) -> np.ndarray | None:
    """How far the stars have moved: as seen lately, else as the orbit predicts, else as seen earlier."""
    if not field.fresh and view.star_drift_px_s is not None:
        return (until_s - since_s)[:, None] * (view.star_drift_px_s.real, view.star_drift_px_s.imag)
    return None if field.velocity_px_s is None else field.drifts_px(since_s, until_s)


def identify(trace: Trace, field: StarField, view: View) -> Identity:
    fastest_px_s = trace.speed_range_px_s()[1]
    slow_px_s = max(still_speed_px_s(view), 0.5 * field.least_step_px / view.interval_s)
    drifts_px = star_drifts_px(field, view, np.array(trace.span_s[:1]), trace.span_s[1])
    if drifts_px is not None:
        drift_px = drifts_px[0]
        drifted_px, apart_px = math.hypot(*drift_px), math.dist(trace.move_px, drift_px)
        # The margins grow with the drift, because the field turns and the optics distort.
        if drifted_px >= PROOF_PX and apart_px < 0.25 * drifted_px + trace.error_px:
            return Identity.STAR
        margin = 1.0 if field.support >= 2.9 or not field.fresh else 1.5
        distinct = drifted_px > 2 and apart_px > margin * max(2.0, 0.4 * drifted_px) + 3 * trace.error_px
        if field.fresh and field.velocity_px_s is not None and margin > 1:
            # With so few stars the drift may have been followed wrongly for a while, so the present one must agree.
            lately_px = field.velocity_px_s * (trace.span_s[1] - trace.span_s[0])
            distinct &= math.dist(trace.move_px, lately_px) > 0.6 * math.hypot(*lately_px)
        if field.fresh or view.star_drift_px_s is not None:
            # Two satellites flying together would make a lone star look like the odd one out.
            outvoted = (field.fresh and field.support >= 2.9) or math.hypot(*trace.move_px) < 0.5 * drifted_px
            # A prediction may be another satellite's, and one blob may be cloud, so these vouch for nothing fast.
            outvoted &= (field.fresh and field.support >= 1.9) or fastest_px_s < 2 * slow_px_s
            return Identity.SATELLITE if distinct and outvoted else Identity.UNDECIDED
        if not distinct and drifted_px > 0.5:
            return Identity.UNDECIDED
    return Identity.SATELLITE if fastest_px_s < slow_px_s else Identity.UNDECIDED
