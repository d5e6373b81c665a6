"""Earth's shape and spin, and where the Sun is."""

import math

import numpy as np

from slr_tracker.messages import DAY_NS

RADIUS_M = 6_378_137.0
SPIN_RAD_S = 7.292115e-5
_ECCENTRICITY_SQUARED = 6.69437999014e-3
_J2000_NS = 946_728_000_000_000_000


def site_position_m(latitude_deg: float, longitude_deg: float, height_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The Earth-fixed position of a place on the WGS 84 ellipsoid, and the direction of its zenith."""
    latitude, longitude = math.radians(latitude_deg), math.radians(longitude_deg)
    up = np.array(
        [math.cos(latitude) * math.cos(longitude), math.cos(latitude) * math.sin(longitude), math.sin(latitude)]
    )
    normal_m = RADIUS_M / math.sqrt(1 - _ECCENTRICITY_SQUARED * up[2] ** 2)
    return up * (np.array([1, 1, 1 - _ECCENTRICITY_SQUARED]) * normal_m + height_m), up


def sidereal_angle_rad(utc_ns: np.ndarray, ut1_minus_utc_s: float) -> np.ndarray:
    """Greenwich mean sidereal time by the IAU 1982 formula, which defines SGP4's frame."""
    days, rest_ns = np.divmod(utc_ns - _J2000_NS, DAY_NS)
    seconds = rest_ns / 1e9 + ut1_minus_utc_s
    centuries = (days + seconds / 86400) / 36525
    gained_s = 67310.54841 + (8640184.812866 + (0.093104 - 6.2e-6 * centuries) * centuries) * centuries
    return (seconds + gained_s) % 86400 * (2 * np.pi / 86400)


def sun_directions(utc_ns: np.ndarray) -> np.ndarray:
    """Earth-fixed, to 0.01°."""
    days = (utc_ns - _J2000_NS) / DAY_NS
    anomaly = np.radians(357.528 + 0.9856003 * days)
    longitude = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    tilt = np.radians(23.439 - 4e-7 * days)
    equatorial = (np.cos(longitude) + 1j * np.cos(tilt) * np.sin(longitude)) * np.exp(
        -1j * sidereal_angle_rad(utc_ns, 0)
    )
    return np.column_stack([equatorial.real, equatorial.imag, np.sin(tilt) * np.sin(longitude)])


def is_sunlit(positions_m: np.ndarray, utc_ns: np.ndarray) -> np.ndarray:
    """Whether the Sun's centre is above Earth's limb."""
    toward_m = (positions_m * sun_directions(utc_ns)).sum(axis=1)
    return (toward_m > 0) | ((positions_m**2).sum(axis=1) - toward_m**2 > RADIUS_M**2)
