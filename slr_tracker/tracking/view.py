"""One frame as the tracker sees it.

The tracker works in *still coordinates*: the pixel at which a thing would lie had we never moved
the mount. In them stars drift evenly and the satellite all but stands, whatever we command.
"""

from typing import NamedTuple

import numpy as np


class View(NamedTuple):
    pixels: np.ndarray
    time_s: float
    """The middle of the exposure."""
    interval_s: float
    """The usual time between frames."""
    mount_px: np.ndarray
    """still = pixel + mount_px"""
    mount_doubt_px: float = 0.0
    """How wrong `mount_px` may be, because the mount is moving and its delay is not known exactly."""
    mount_slack_px: float = 0.0
    """How far the picture may jump, because the mount is being moved to learn what it does."""
    stepping: bool = False
    """A calibration is moving the picture to and fro."""
    arcsec_per_px: float | None = None
    axis1: complex = 1
    """The direction of the mount's first axis in the frame, as x + i y."""
    star_drift_px_s: complex | None = None
    """As the orbit prediction has it."""

    @property
    def moves_blindly(self) -> bool:
        return self.stepping or self.mount_slack_px > 0.3


def window_around(shape: tuple[int, ...], x: float, y: float, side_px: int) -> tuple[slice, slice]:
    """The square centred on (x, y), pushed inside the frame."""
    top, left = (max(min(round(c) - side_px // 2, size - side_px), 0) for c, size in zip((y, x), shape, strict=True))
    return slice(top, min(top + side_px, shape[0])), slice(left, min(left + side_px, shape[1]))
