"""The operator's search: a bounded area, long along the track because that is where predictions err."""

from dataclasses import dataclass

from slr_tracker.errors import Refusal

_MOST_POINTS = 5000


@dataclass
class Scan:
    start_arcsec: complex
    reach_arcsec: complex
    """To either side of the start, along and across the track."""
    step_arcsec: float
    dwell_s: float
    """How far apart the looks are, and how long each is, where no echoes are counted."""
    spent_s: float = 0.0

    def __post_init__(self) -> None:
        if self.points > _MOST_POINTS:
            raise Refusal(f"step_arcsec: too small for this area; a scan has at most {_MOST_POINTS} points")

    @property
    def points(self) -> int:
        along, cross = (int(reach / self.step_arcsec) for reach in (self.reach_arcsec.real, self.reach_arcsec.imag))
        return (2 * along + 1) * (2 * cross + 1)
