"""Mean orbital elements, propagated by SGP4."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sgp4.api import SGP4_ERRORS, WGS72, Satrec

from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.earth import sidereal_angle_rad
from slr_tracker.guidance.orbits.prediction import Prediction
from slr_tracker.messages import DAY_NS

_SGP4_EPOCH_DAYS = 7306
"""From 1949-12-31, where SGP4 counts from, to 1970-01-01."""
_DAMAGED = "is damaged: "
OTHER_THEORY = "is for SGP4-XP (ephemeris type 4), which is not supported"
_UNIX_EPOCH_JD = 2440587.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Elements(Prediction):
    drag: float
    eccentricity: float
    perigee_rad: float
    inclination_rad: float
    anomaly_rad: float
    motion_rad_min: float
    node_rad: float

    def check(self, utc_ns: int, max_age_days: float) -> None:
        if self.fault:
            raise self.refusal(self.fault)
        age_days = abs(utc_ns - self.first_ns) / DAY_NS
        if age_days > max_age_days:
            raise self.refusal(
                f"is stale: its epoch is {age_days:.1f} days away, and orbits.max_age_days is {max_age_days:g}"
            )
        self.positions_m(np.array([utc_ns]), 0.0)

    def positions_m(self, utc_ns: np.ndarray, ut1_minus_utc_s: float) -> np.ndarray:
        """Polar motion, at most 15 m, is left out: the elements themselves err by a kilometre."""
        satellite = Satrec()
        epoch_days = self.first_ns / DAY_NS + _SGP4_EPOCH_DAYS
        shape = self.eccentricity, self.perigee_rad, self.inclination_rad, self.anomaly_rad, self.motion_rad_min
        satellite.sgp4init(WGS72, "i", 0, epoch_days, self.drag, 0.0, 0.0, *shape, self.node_rad)
        days, rest_ns = np.divmod(utc_ns, DAY_NS)
        errors, teme_km, _ = satellite.sgp4_array(days + _UNIX_EPOCH_JD, rest_ns / DAY_NS)
        if errors.any() or not np.isfinite(teme_km).all():
            raise self.refusal(
                f"cannot be propagated: {SGP4_ERRORS.get(int(errors.max()), 'the result is not a number')}"
            )
        turned = (teme_km[:, 0] + 1j * teme_km[:, 1]) * np.exp(-1j * sidereal_angle_rad(utc_ns, ut1_minus_utc_s))
        return 1000 * np.column_stack([turned.real, turned.imag, teme_km[:, 2]])

    def rank(self, utc_ns: int) -> tuple[int, ...]:
        return 1, abs(utc_ns - self.first_ns)


def damaged(origin: str, name: str, number: str, cause: str) -> Elements:
    """One odd set must not cost a station its whole catalogue."""
    elements: dict[str, Any] = dict.fromkeys(
        ("drag", "eccentricity", "perigee_rad", "inclination_rad", "anomaly_rad", "motion_rad_min", "node_rad"), 0.0
    )
    return Elements(
        origin=origin, name=name or number, numbers=(number,), first_ns=0, last_ns=0, fault=_DAMAGED + cause, **elements
    )


def unless_all_damaged(sets: list[Elements]) -> list[Elements]:
    if not any(each.first_ns for each in sets):
        raise Refusal(f"{sets[0].origin}: {str(sets[0].fault).removeprefix(_DAMAGED)}")
    return sets


def mean_motion_rad_min(revolutions_per_day: float) -> float:
    return revolutions_per_day * 2 * math.pi / 1440
