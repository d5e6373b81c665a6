"""A prediction as one station sees it. Directions on the sky are complex numbers, axis1 + i axis2."""

import math
from typing import NamedTuple

import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.earth import SPIN_RAD_S, is_sunlit, site_position_m
from slr_tracker.guidance.orbits.prediction import Prediction

_ARCSEC_PER_RAD = 206264.806
_LIGHT_M_S = 299_792_458.0
_STEP_NS, _STEPS = 250_000_000, 128
Vector = tuple[float, float, float]


class Look(NamedTuple):
    azimuth_deg: float
    elevation_deg: float
    """Geometric: refraction is the mount's business."""
    rate_arcsec_s: complex
    """Against the ground."""
    star_drift_arcsec_s: complex
    """Of the stars against the satellite."""
    point_ahead_arcsec: complex
    """From where the satellite is seen to where the beam must go."""
    sunlit: bool

    def along_and_cross(self, offset_arcsec: complex) -> complex:
        return offset_arcsec * abs(self.rate_arcsec_s) / self.rate_arcsec_s

    def time_bias_s(self, offset_arcsec: complex) -> float:
        """A late satellite is behind its prediction."""
        return -(offset_arcsec / self.rate_arcsec_s).real

    def carry(self, offset_arcsec: complex, later: "Look") -> complex:
        """The offset with the same time bias and the same cross-track angle at another time."""
        on_track = self.along_and_cross(offset_arcsec)
        speed = abs(later.rate_arcsec_s)
        return complex(on_track.real * speed / abs(self.rate_arcsec_s), on_track.imag) * later.rate_arcsec_s / speed


class Ephemeris:
    """Tabulates half a minute at a time, as vectors, because azimuth wraps and races near the zenith."""

    def __init__(self, prediction: Prediction, settings: Settings, ut1_minus_utc_s: float) -> None:
        site = settings.site
        if site.latitude_deg is None or site.longitude_deg is None:
            raise Refusal("site.latitude_deg and site.longitude_deg must be set before a prediction can be used")
        self.prediction, self.ut1_minus_utc_s = prediction, ut1_minus_utc_s
        self._max_age_days, self._equatorial = settings.orbits.max_age_days, settings.mount.axes == "radec"
        self._site_m, up = site_position_m(site.latitude_deg, site.longitude_deg, site.height_m)
        longitude = math.radians(site.longitude_deg)
        east = np.array([-math.sin(longitude), math.cos(longitude), 0])
        self._to_local = np.array([east, np.cross(up, east), up])
        self._pole: Vector = tuple(self._to_local[:, 2].tolist())
        self._first_ns = 0
        self._rows: list[list[float]] = []

    def look(self, utc_ns: int) -> Look:
        """Refuses a time that the prediction does not cover."""
        if not 0 <= utc_ns - self._first_ns < (len(self._rows) - 1) * _STEP_NS:
            self._tabulate(utc_ns)
        index, rest_ns = divmod(utc_ns - self._first_ns, _STEP_NS)
        share = rest_ns / _STEP_NS
        east, north, up, *rest = [a + share * (b - a) for a, b in zip(*self._rows[index : index + 2], strict=True)]
        range_m = math.hypot(east, north, up)
        toward = east / range_m, north / range_m, up / range_m
        sideways = _cross(self._pole, toward) if self._equatorial else _cross(toward, (0, 0, 1))
        upward = _cross(toward, sideways) if self._equatorial else _cross(sideways, toward)
        length = max(math.hypot(*sideways), 1e-12)
        ground, inertial = (complex(_dot(v, sideways), _dot(v, upward)) / length for v in (rest[:3], rest[3:6]))
        return Look(
            math.degrees(math.atan2(east, north)) % 360,
            math.degrees(math.atan2(up, math.hypot(east, north))),
            ground * _ARCSEC_PER_RAD / range_m or 1e-9 + 0j,
            -inertial * _ARCSEC_PER_RAD / range_m,
            2 * inertial * _ARCSEC_PER_RAD / _LIGHT_M_S,
            rest[6] > 0.5,
        )

    def _tabulate(self, utc_ns: int) -> None:
        self.prediction.check(utc_ns, self._max_age_days)
        # It reaches back a little, since a frame's time and a command's time alternate.
        times_ns = utc_ns + _STEP_NS * (np.arange(_STEPS + 2) - _STEPS // 4)
        positions_m = self.prediction.positions_m(times_ns, self.ut1_minus_utc_s)
        ground_m_s = (positions_m[2:] - positions_m[:-2]) / (2 * _STEP_NS / 1e9)
        times_ns, positions_m = times_ns[1:-1], positions_m[1:-1]
        seen_m = positions_m - self._site_m
        inertial_m_s = ground_m_s + np.cross([0, 0, SPIN_RAD_S], seen_m)
        local = [vectors @ self._to_local.T for vectors in (seen_m, ground_m_s, inertial_m_s)]
        rows = np.column_stack([*local, is_sunlit(positions_m, times_ns)])
        # The table must end where the prediction does.
        last_ns = self.prediction.last_ns if self.prediction.last_ns > self.prediction.first_ns else times_ns[-1]
        self._first_ns, self._rows = int(times_ns[0]), rows[times_ns <= last_ns + _STEP_NS].tolist()


def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _dot(a: list[float], b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
