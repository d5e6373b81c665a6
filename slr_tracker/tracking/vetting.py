"""The last checks on a path that has passed the threshold: could something other than a satellite have made it?"""

import math

import numpy as np

from slr_tracker.detection.evidence import matched, spread
from slr_tracker.detection.fit import centroid
from slr_tracker.detection.history import Path, weigh
from slr_tracker.tracking.survey import Survey

TILE_PX = 64
_SHARP_PX, _LEAST_OPTICAL_PX = 0.55, 1.1
_FAINT_STAR_SIGMAS = 3.0
_FASTEST_STAR_STEP_PX = 12.0
"""Faster stars touch a path for one frame only, which the test of steadiness deals with."""
_STAR_MARGIN = 16.0
"""Twice the log-likelihood by which a path must beat the best star."""


def has_optical_shape(path: Path, tile: np.ndarray, survey: Survey) -> bool:
    """The network sees one picture. It cannot know that this camera's spots are wider, or narrower, than this one."""

    def signal(width_px: float) -> float:
        x, y, snr = centroid(tile, TILE_PX / 2, TILE_PX / 2, width_px)
        return snr if math.hypot(x - TILE_PX / 2, y - TILE_PX / 2) < 2 * path.width_px else 0.0

    stars_px = survey.star_width_px
    places_px = survey.history.places_px(path.place_px, path.velocity_px_s)
    on_sensor_px = math.dist(places_px[0], places_px[path.frames - 1])
    # A cluster of warm pixels stays on the sensor, and is sharper than the optics or has a known defect in it.
    faint = path.snr < 6
    optical_px = stars_px or (1.4 if faint else _LEAST_OPTICAL_PX)
    if on_sensor_px < 3 and signal(_SHARP_PX) + 0.6 * faint > signal(max(optical_px, _LEAST_OPTICAL_PX)):
        return False
    column, row = places_px[0].round().astype(int).tolist()
    # At the edge the sky is known from one side only, and what is left of it adds up too.
    if faint and min(column, row, survey.shape[1] - 1 - column, survey.shape[0] - 1 - row) < 7 * path.width_px:
        return False
    if (
        on_sensor_px < 2
        and faint
        and survey.defects.mask[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].any()
    ):
        return False
    # A wisp of cloud or of the beam is broader. So is a saturated satellite, but that is bright.
    return stars_px is None or path.snr > 20 or signal(2.6 * survey.width_px) < signal(survey.width_px)


def local_roughness(halves: np.ndarray, width_px: float) -> float:
    """How far lasting patterns around a path raise its noise. A small tile measures that only to 12%.

    Those are in the sum of the newer and the older half of its stack alone. Passing stars are in the difference too.
    """
    total, difference = (spread(matched(tile, width_px)[0]) for tile in (halves[0] + halves[1], halves[0] - halves[1]))
    return total / max(difference, 1e-6) / 1.3


def outshines_stars(path: Path, survey: Survey, drift_px: np.ndarray, threshold: float) -> bool:
    """Whether the path still stands when stars too faint for single frames are taken into account.

    `drift_px` is how far the stars have moved since each frame of the history.
    """
    history = survey.history
    if math.hypot(*drift_px[1]) > _FASTEST_STAR_STEP_PX:
        return True
    places_px, snrs = history.places_px(path.place_px, path.velocity_px_s), path.probes[:, 0].copy()
    as_star = 0.0
    for k in range(0, path.frames, 1 + path.frames // 12):
        star_px = places_px[k] + history.mounts_px[k] + drift_px[k] - drift_px - history.mounts_px
        along = history.snrs_along(star_px, path.width_px)
        apart_px = np.hypot(*(star_px - places_px).T)
        # Where the two have parted, any signal is the star's own.
        own = along[(apart_px > 3.5 * path.width_px) & ~np.isnan(along)].clip(max=6)
        if own.sum() > _FAINT_STAR_SIGMAS * math.sqrt(len(own)):
            light = own.mean() * np.exp(-((apart_px[: path.frames] / (2 * path.width_px)) ** 2))
            snrs = np.minimum(snrs, path.probes[:, 0] - light)
        as_star = max(as_star, np.nansum(along[: path.frames][path.clear]))
    usable = np.count_nonzero(path.clear)
    before, (after, steady) = weigh(path.probes[path.clear, 0].tolist())[0], weigh(snrs[path.clear].tolist())
    margin = (path.probes[path.clear, 0].sum() ** 2 - as_star**2) / usable
    # A bright path is only a few frames long, too short for that; its trace has told it from the stars.
    return bool(steady and path.significance * after / before > threshold and (margin > _STAR_MARGIN or path.snr > 6))
