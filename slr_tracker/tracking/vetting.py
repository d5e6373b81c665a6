"""The last checks on a path that has passed the threshold: could something other than a satellite have made it?"""

import math

import numpy as np

from slr_tracker.detection.evidence import matched, spread
from slr_tracker.detection.fit import centroid
from slr_tracker.detection.history import Path
from slr_tracker.detection.weighing import weigh
from slr_tracker.tracking.survey import Survey

TILE_PX = 64
_SHARP_PX, _LEAST_OPTICAL_PX = 0.55, 1.1
_FAINT_SIGMAS = 3.0
_FASTEST_STAR_STEP_PX = 12.0
"""Faster stars touch a path for one frame only, which the test of steadiness deals with."""
_SLOW_PX_PER_FRAME = 0.9
_STAR_MARGIN = 16.0
"""Twice the log-likelihood by which a path must beat the best star."""


def has_optical_shape(path: Path, tile: np.ndarray, survey: Survey) -> bool:
    """The network sees one picture. It cannot know that this camera's spots are wider, or narrower, than this one."""

    def signal(stack: np.ndarray, width_px: float) -> float:
        x, y, snr = centroid(stack, TILE_PX / 2, TILE_PX / 2, width_px)
        return snr if math.hypot(x - TILE_PX / 2, y - TILE_PX / 2) < 2 * path.width_px else 0.0

    stars_px, faint = survey.star_width_px, path.snr < 6
    places_px = survey.history.places_px(path.place_px, path.velocity_px_s)[: path.frames]
    column, row = places_px.mean(axis=0).round().astype(int).tolist()
    # At the edge the sky is known from one side only, and what is left of it adds up too.
    if faint and np.minimum(places_px[0], np.array(survey.shape[::-1]) - 1 - places_px[0]).min() < 7 * path.width_px:
        return False
    # A cluster of warm pixels stays on the sensor, and is sharper than the optics or has a known defect in it.
    on_sensor_px = math.dist(places_px[0], places_px[-1])
    if on_sensor_px < 9:
        unmoved = survey.history.stacked_tile(np.full_like(places_px, (column, row)), TILE_PX)
        optical_px = max(stars_px or (1.4 if faint else 0), _LEAST_OPTICAL_PX)
        if signal(unmoved, _SHARP_PX) + 0.6 * faint > signal(tile, optical_px):
            return False
        x, y, _ = centroid(unmoved, TILE_PX / 2, TILE_PX / 2, optical_px)
        column, row = column + round(x) - TILE_PX // 2, row + round(y) - TILE_PX // 2
        has_defect = survey.defects.mask[row - 1 : row + 2, column - 1 : column + 2].any()
        if faint and has_defect and signal(unmoved, optical_px) + 1 > signal(tile, optical_px):
            return False
    # A wisp of cloud or of the beam is broader. So is a saturated satellite, but that is bright.
    return stars_px is None or path.snr > 20 or signal(tile, 2.6 * survey.width_px) < signal(tile, survey.width_px)


def local_roughness(halves: np.ndarray, width_px: float) -> float:
    """How far lasting patterns around a path raise its noise. A small tile measures that only to 12%.

    Those are in the sum of the newer and the older half of its stack alone. Passing stars are in the difference too.
    """
    total, difference = (spread(matched(tile, width_px)) for tile in (halves[0] + halves[1], halves[0] - halves[1]))
    return total / max(difference, 1e-6) / 1.3


def is_within_reach(path: Path, interval_s: float) -> bool:
    """The threshold allows for slow paths only, so a fast one must show in single frames. Knots of cloud drift fast."""
    return path.snr > 5.5 or math.hypot(*path.velocity_px_s) * interval_s < _SLOW_PX_PER_FRAME


def is_one_object(path: Path, interval_s: float) -> bool:
    """A short path may hop from star to star. It then passes under some, and changes its brightness."""
    snrs = path.probes[path.clear, 0]
    if path.frames - len(snrs) > max(path.frames // 7, path.frames - 9):
        return False
    is_slow = math.hypot(*path.velocity_px_s) * interval_s < _SLOW_PX_PER_FRAME
    return is_slow or bool(snrs.min() + 2 > 0.5 * snrs.max() - 1)


def stands_alone(path: Path, survey: Survey, drift_px: np.ndarray | None, threshold: float, traced: bool) -> bool:
    """Whether the path still stands without the light of stars and warm pixels too faint for single frames.

    `drift_px` is how far the stars have moved since each frame of the history. A path is `traced` if it has
    been watched for longer than its own frames, which for a bright one are too few to part it from slow stars.
    """
    snrs, mounts_px = path.probes[path.clear, 0], survey.history.mounts_px
    light = _light_of(mounts_px[0] - mounts_px, path, survey)[0]
    if drift_px is not None and math.hypot(*drift_px[1]) < _FASTEST_STAR_STEP_PX:
        starlight, as_star = _light_of(drift_px, path, survey)
        light = np.maximum(light, starlight)
        parted = math.hypot(*drift_px[path.frames - 1]) > 2 * path.width_px
        if (parted or not traced) and (snrs.sum() ** 2 - as_star**2) / len(snrs) < _STAR_MARGIN:
            return False
    before, (after, steady) = weigh(np.ascontiguousarray(snrs))[0], weigh(snrs - light[path.clear])
    return steady and path.significance * after / before > threshold


def _light_of(drift_px: np.ndarray, path: Path, survey: Survey) -> tuple[np.ndarray, float]:
    """For things that drift so and cross the path: what they add to each frame, and the summed signal of the best."""
    history = survey.history
    places_px, light, best = history.places_px(path.place_px, path.velocity_px_s), np.zeros(path.frames), 0.0
    for k in range(0, path.frames, 1 + path.frames // 12):
        other_px = places_px[k] + history.mounts_px[k] + drift_px[k] - drift_px - history.mounts_px
        along, apart_px = history.snrs_along(other_px, path.width_px), np.hypot(*(other_px - places_px).T)
        # Where the two have parted, any signal is the other's own.
        own = along[(apart_px > 3.5 * path.width_px) & ~np.isnan(along)].clip(max=6)
        if own.sum() > _FAINT_SIGMAS * math.sqrt(len(own)) and own.mean() > 0.1 * path.snr:
            light = np.maximum(light, own.mean() * np.exp(-((apart_px[: path.frames] / (2 * path.width_px)) ** 2)))
        best = max(best, float(np.nansum(along[: path.frames][path.clear])))
    return light, best
