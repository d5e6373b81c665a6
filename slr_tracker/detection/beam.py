"""Find the laser's backscatter in a picture: a wedge that comes in over the edge and ends in a tip."""

from typing import NamedTuple

import cv2
import numpy as np

from slr_tracker.detection.imaging.whiten import spread

_BLUR_PX = 1.5
_SHORTEST_PX = 30
_BODY_PX = 10
_TIP_LEVEL = 0.2
"""The tip is where the ridge has fallen to this share of what it is `_BODY_PX` further in, whatever the flicker."""


class Beam(NamedTuple):
    tip_px: complex
    direction: complex
    """Of unit length, from the body toward the tip."""


def find_beam(picture: np.ndarray, satellite_px: complex | None) -> Beam | None:
    """`picture` is float32 and free of stars, such as the median of a few frames."""
    smooth = cv2.GaussianBlur(cv2.medianBlur(picture, 3), (0, 0), _BLUR_PX)
    noise = max(spread(smooth - cv2.blur(smooth, (15, 15))), 1e-6)
    smooth -= _sky_plane(smooth)
    count, labels, stats, _ = cv2.connectedComponentsWithStats((smooth > 6 * noise).view(np.uint8))
    if count < 2:
        return None
    wedge = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    rows, columns = np.nonzero(wedge)
    places = columns + 1j * rows
    on_edge = (rows == 0) | (columns == 0) | (rows == len(picture) - 1) | (columns == picture.shape[1] - 1)
    if not on_edge.any() or on_edge.mean() > 0.1:
        return None
    entry = places[on_edge].mean()
    far_end = places[np.abs(places - entry).argmax()]
    beam: Beam | None = Beam(far_end, (far_end - entry) / max(abs(far_end - entry), 1e-9))
    for _ in range(2):
        beam = beam and _refine(smooth, noise, beam, min(abs(far_end - entry), 110), satellite_px)
    return beam


def _sky_plane(picture: np.ndarray) -> np.ndarray:
    """Fitted to the darker part of the picture."""
    rows, columns = np.mgrid[: picture.shape[0] : 8, : picture.shape[1] : 8].reshape(2, -1)
    terms, values = np.column_stack([np.ones(len(rows)), columns, rows]), picture[rows, columns]
    above = values
    for _ in range(4):
        dark = above <= np.quantile(above, 0.6)
        plane = np.linalg.lstsq(terms[dark], values[dark])[0]
        above = values - terms @ plane
    across, down = plane[1] * np.arange(picture.shape[1]), plane[2] * np.arange(len(picture))[:, None]
    return (plane[0] + np.median(above) + across + down).astype(np.float32)


def _refine(
    smooth: np.ndarray, noise: float, beam: Beam, length_px: float, satellite_px: complex | None
) -> Beam | None:
    along, across = np.arange(-round(length_px), 16), np.arange(-40, 41)
    places = beam.tip_px + beam.direction * (along[:, None] + 1j * across)
    x, y = places.real.astype(np.float32), places.imag.astype(np.float32)
    strip = cv2.remap(smooth, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_CONSTANT, borderValue=(np.nan,))
    outside, strip = np.isnan(strip), np.nan_to_num(strip)
    peaks = strip.max(axis=1)
    core = np.maximum(strip - 0.5 * peaks[:, None], 0)
    # A cross-section counts if it is whole, clear of the noise and not brightened by the satellite.
    cut = (np.roll(outside, 1, 1) | np.roll(outside, -1, 1) | (np.abs(across) == 40)) & (core > 0)
    usable = (peaks > 8 * noise) & ~cut.any(axis=1) & ~outside[:, 40]
    if satellite_px is not None:
        usable &= np.abs(places - satellite_px).min(axis=1) > 8
    if usable.sum() < _SHORTEST_PX - _BODY_PX:
        return None
    core = core[usable]
    slope, offset = np.polyfit(
        along[usable], core @ across / core.sum(axis=1), 1, w=peaks[usable] / (core > 0).sum(axis=1)
    )

    ridge = np.array([np.interp(offset + slope * step, across, row) for step, row in zip(along, strip, strict=True)])
    margin = ridge[_BODY_PX:] - _TIP_LEVEL * ridge[:-_BODY_PX]
    ends = np.flatnonzero((margin[:-1] > 0) & (margin[1:] <= 0) & (ridge[: -_BODY_PX - 1] > 6 * noise))
    if not len(ends) or outside[ends[0] + _BODY_PX + 1, 40]:
        return None
    end = along[ends[0] + _BODY_PX] + margin[ends[0]] / (margin[ends[0]] - margin[ends[0] + 1])
    direction = beam.direction * complex(1, slope)
    return Beam(complex(beam.tip_px + beam.direction * complex(end, offset + slope * end)), direction / abs(direction))
