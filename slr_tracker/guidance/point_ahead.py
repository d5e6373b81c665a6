"""How far the beam must lead the spot. A station that relies on this is not steered without it."""

from dataclasses import dataclass

from slr_tracker.config.settings import Settings
from slr_tracker.guidance.orbits.ephemeris import Look
from slr_tracker.guidance.station import Station
from slr_tracker.messages import InhibitReason, Reason

_HORIZON_DEG, _ELSEWHERE_DEG = -1.0, 2.0
_WRONG_ARCSEC, _WRONG_FRAMES = 3.0, 20
_AGAINST_STARS = InhibitReason(
    Reason.GEOMETRY,
    "the stars drift otherwise than the orbit says, so point-ahead would be wrong; if an axis of the mount runs "
    "against our sense, turn it round (bridge.reverse) and calibrate again",
)


@dataclass
class PointAhead:
    lead_arcsec: complex | None = None
    inhibit: InhibitReason | None = None
    _against_stars: int = 0

    def update(
        self, settings: Settings, look: Look | None, problem: str | None, station: Station, now_s: float
    ) -> None:
        self.lead_arcsec, self.inhibit = None, None
        if not settings.guidance.point_ahead:
            return
        if look and look.elevation_deg < _HORIZON_DEG:
            problem = "the orbit puts the satellite below the horizon"
        elif look and station.elevation_apart_deg > _ELSEWHERE_DEG and station.pointing_at(now_s):
            problem = f"the orbit's elevation is {station.elevation_apart_deg:.0f} degrees from the mount's"
        elif look:
            self.lead_arcsec, self.inhibit = (
                look.point_ahead_arcsec,
                _AGAINST_STARS if self._against_stars >= _WRONG_FRAMES else None,
            )
            return
        self.lead_arcsec = station.point_ahead_at(now_s)
        if self.lead_arcsec is None and settings.site.latitude_deg is not None:
            cure = "name the target and load its orbit, or set guidance.point_ahead = false"
            self.inhibit = InhibitReason(
                Reason.NO_PREDICTION, f"point-ahead needs an orbit: {problem or 'no target is named'}; {cure}"
            )

    def compare_with_stars(self, look: Look, seen_arcsec_s: complex) -> None:
        """The lead is opposite to the stars' drift, which no mistake in the mount's axes can turn."""
        wrong = abs((seen_arcsec_s / look.star_drift_arcsec_s - 1) * look.point_ahead_arcsec) > _WRONG_ARCSEC
        self._against_stars = min(max(self._against_stars + (1 if wrong else -1), 0), 2 * _WRONG_FRAMES)
