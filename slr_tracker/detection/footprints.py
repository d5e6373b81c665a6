"""How much the light of known stars spoils a place.

A footprint is a row of x, y, half the trail along x and y, the signal-to-noise ratio,
and the variance in px² of the matched filter's response across the trail.
"""

import math

import numpy as np
from numba import njit

from slr_tracker.detection.blobs import Blobs

COLUMNS = 6
_PLACE_ERROR_PX = 0.7


def footprints(stars: Blobs, filter_width_px: float) -> np.ndarray:
    variance_px2 = np.maximum(stars.width_px, filter_width_px) ** 2 + filter_width_px**2
    return np.column_stack([stars.places_px, stars.trail_px / 2, stars.snr, variance_px2])


@njit(cache=True)
def glare(stars: np.ndarray, x: float, y: float) -> tuple[float, float]:
    """The signal-to-noise ratio that `stars` add at (x, y), and that times their distance: their pull on a centroid."""
    response = pull_px = 0.0
    for k in range(len(stars)):
        if stars[k, 4] == 0:
            break
        dx, dy, half_x, half_y = x - stars[k, 0], y - stars[k, 1], stars[k, 2], stars[k, 3]
        along = min(max((dx * half_x + dy * half_y) / (half_x**2 + half_y**2 + 1e-9), -1.0), 1.0)
        squared = (dx - along * half_x) ** 2 + (dy - along * half_y) ** 2
        if squared < 40 * stars[k, 5]:
            distance = math.sqrt(squared)
            added = stars[k, 4] * math.exp(-0.5 * max(distance - _PLACE_ERROR_PX, 0.0) ** 2 / stars[k, 5])
            response += added
            pull_px += added * max(distance, _PLACE_ERROR_PX)
    return response, pull_px


@njit(cache=True)
def glare_along(stars_by_slot: np.ndarray, slots: np.ndarray, places_px: np.ndarray) -> np.ndarray:
    """For each frame, what its stars add at that frame's place."""
    responses = np.empty(len(slots))
    for k in range(len(slots)):
        responses[k] = glare(stars_by_slot[slots[k]], places_px[k, 0], places_px[k, 1])[0]
    return responses
