"""What goes into the tracker with a frame, and the one estimate that comes out. Places are x + i y.

*Mount-compensated* coordinates are the pixel at which a thing would lie had we never moved
the mount. In them stars drift evenly and the satellite all but stands, whatever we command.
"""

from typing import Annotated, NamedTuple

import numpy as np

from slr_tracker.messages import InhibitReason, State
from slr_tracker.wire.message import Target
from slr_tracker.wire.packing import Array


class View(NamedTuple):
    pixels: Annotated[np.ndarray, Array(None, "rows", "columns")]
    time_s: float
    """The middle of the exposure."""
    exposure_s: float
    interval_s: float
    """The usual time between frames."""
    mount_px: complex
    """mount-compensated = pixel + mount_px"""
    mount_sigma_px: float = 0.0
    """How wrong that may be in this frame, because the mount is moving and its delay is not known exactly."""
    untried_px: float = 0.0
    """The size of a move under way that the picture may not follow as expected, or at all."""
    arcsec_per_px: float | None = None
    star_drift_px_s: complex | None = None
    """As the orbit has it."""


class Measurement(NamedTuple):
    place_px: complex
    variance_px2: float


class Estimate(NamedTuple):
    state: State
    inhibit: InhibitReason | None = None
    target: Target | None = None
    track: int = 0
    """Changes whenever the target is found anew."""
    measurement: Measurement | None = None
    """From this frame alone, if that shows the target."""
    velocity_px_s: complex = 0j
    """Mount-compensated."""
    usual_snr: float = 0.0
    width_px: float = 0.0
    on_sky: bool = False
    """It has moved over the sensor, so it is no part of the sensor."""
    jump_px: float = 0.0
    """How far from its predicted place the target was found anew."""
