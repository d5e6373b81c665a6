"""A prediction as one station sees it. Directions on the sky are complex numbers, axis1 + i axis2."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slr_tracker.config.settings import SiteSettings
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.catalogue import Orbit
from slr_tracker.guidance.orbits.cpf import PositionTable
from slr_tracker.guidance.orbits.earth import RADIUS_M, SPIN_RAD_S, is_sunlit, site_position_m, sun_directions

ARCSEC_PER_RAD = 206264.806
_LIGHT_M_S = 299_792_458.0
_STEP_NS, _STEPS = 250_000_000, 128
_TWILIGHT = math.sin(math.radians(-3))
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
    sky_is_dark: bool
    range_m: float
    axes_rad: complex
    """The mount's two angles: azimuth and elevation, or minus the hour angle and declination."""
    zenithward: complex
    """The way that a tube must be lifted against its sag, times the cosine of the elevation."""
    from_table: bool
    """And not from element sets, which err far more."""

    @property
    def height_m(self) -> float:
        sine = math.sin(math.radians(self.elevation_deg))
        return max(math.sqrt(RADIUS_M**2 + self.range_m**2 + 2 * RADIUS_M * self.range_m * sine) - RADIUS_M, 1e5)

    def along_and_cross(self, offset_arcsec: complex) -> complex:
        return offset_arcsec * abs(self.rate_arcsec_s) / self.rate_arcsec_s

    def time_bias_s(self, offset_arcsec: complex) -> float:
        """A late satellite is behind its prediction."""
        return -(offset_arcsec / self.rate_arcsec_s).real

    def carry(self, offset_arcsec: complex, later: Look) -> complex:
        """The offset with the same time bias and the same cross-track angle at another time."""
        on_track = self.along_and_cross(offset_arcsec)
        speed = abs(later.rate_arcsec_s)
        return complex(on_track.real * speed / abs(self.rate_arcsec_s), on_track.imag) * later.rate_arcsec_s / speed


@dataclass(frozen=True, eq=False)
class Ephemeris:
    prediction: Orbit
    site: SiteSettings
    equatorial: bool
    max_age_days: float
    ut1_minus_utc_s: float

    def check(self, utc_ns: int) -> None:
        """Refuses a time that the prediction does not cover."""
        if self.prediction.nearest_covered_ns(utc_ns) != utc_ns:
            self.prediction.check(utc_ns, self.max_age_days)
        _tabulate(self, utc_ns // _STEP_NS // _STEPS)

    def look(self, utc_ns: int) -> Look:
        self.check(utc_ns)
        step, rest_ns = divmod(utc_ns, _STEP_NS)
        (rows, pole), index = _tabulate(self, step // _STEPS), step % _STEPS
        share = rest_ns / _STEP_NS
        east, north, up, *rest = [a + share * (b - a) for a, b in zip(*rows[index : index + 2], strict=True)]
        range_m = math.hypot(east, north, up)
        toward = east / range_m, north / range_m, up / range_m
        sideways = _cross(pole, toward) if self.equatorial else _cross(toward, (0, 0, 1))
        upward = _cross(toward, sideways) if self.equatorial else _cross(sideways, toward)
        length = max(math.hypot(*sideways), 1e-12)
        ground, inertial = (complex(_dot(v, sideways), _dot(v, upward)) / length for v in (rest[:3], rest[3:6]))
        if self.equatorial:
            angles = math.atan2(toward[0], toward[2] * pole[1] - toward[1] * pole[2]), _dot([*toward], pole)
        else:
            angles = math.atan2(east, north), toward[2]
        return Look(
            math.degrees(math.atan2(east, north)) % 360,
            math.degrees(math.atan2(up, math.hypot(east, north))),
            ground * ARCSEC_PER_RAD / range_m or 1e-9 + 0j,
            -inertial * ARCSEC_PER_RAD / range_m,
            2 * inertial * ARCSEC_PER_RAD / _LIGHT_M_S,
            rest[6] > 0.5,
            rest[7] < _TWILIGHT,
            range_m,
            complex(angles[0], math.asin(min(max(angles[1], -1), 1))),
            complex(sideways[2], upward[2]) / length,
            isinstance(self.prediction, PositionTable),
        )


@lru_cache(maxsize=8)
def _tabulate(seen: Ephemeris, block: int) -> tuple[list[list[float]], Vector]:
    """Half a minute, as vectors, because azimuth wraps and races near the zenith; and the direction of the pole."""
    prediction, site = seen.prediction, seen.site
    if site.latitude_deg is None or site.longitude_deg is None:
        raise Refusal("site.latitude_deg and site.longitude_deg must be set before a prediction can be used")
    site_m, up = site_position_m(site.latitude_deg, site.longitude_deg, site.height_m)
    east = np.array([-math.sin(math.radians(site.longitude_deg)), math.cos(math.radians(site.longitude_deg)), 0])
    to_local = np.array([east, np.cross(up, east), up])
    times_ns = _STEP_NS * (block * _STEPS + np.arange(-1, _STEPS + 2))
    prediction.check(prediction.nearest_covered_ns(int(times_ns[_STEPS // 2])), seen.max_age_days)
    positions_m = prediction.positions_m(times_ns, seen.ut1_minus_utc_s)
    ground_m_s = (positions_m[2:] - positions_m[:-2]) / (2 * _STEP_NS / 1e9)
    seen_m = positions_m[1:-1] - site_m
    inertial_m_s = ground_m_s + np.cross([0, 0, SPIN_RAD_S], seen_m)
    local = [vectors @ to_local.T for vectors in (seen_m, ground_m_s, inertial_m_s)]
    light = is_sunlit(positions_m[1:-1], times_ns[1:-1]), sun_directions(times_ns[1:-1]) @ up
    return np.column_stack([*local, *light]).tolist(), tuple(to_local[:, 2].tolist())


def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _dot(a: list[float], b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
