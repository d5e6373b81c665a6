"""What the search needs to know of one moment."""

from typing import NamedTuple

from slr_tracker.guidance.limits import Limits
from slr_tracker.guidance.orbits.ephemeris import Look
from slr_tracker.guidance.seeking.looks import Eye


class Situation(NamedTuple):
    now_s: float
    now_ns: int
    look: Look | None
    """For `ahead_s` from now, when the mount will have obeyed."""
    ahead_s: float
    shift_arcsec: complex
    """From a fix's offset to ours: point-ahead, less the paddle."""
    beam_arcsec: float
    """The standard deviation of its profile."""
    limits: Limits
    camera: Eye | None
    """If it could show the satellite."""
