"""How much a run of frames says for a path, and how many of them it needs."""

import math

import numpy as np
from numba import njit

_DEPTHS = (3, 4, 5, 6, 8, 10, 12, 15, 18, 21, 24, 28, 32)
_AMPLE_SIGNIFICANCE = 14.0
"""A path this clear gains nothing from more frames, and a real one may curve."""
_LEAST_PART = 2.4


@njit(cache=True)
def clipped(snrs: np.ndarray) -> np.ndarray:
    """So that no few frames, lit by something else, count for much."""
    median, rank = -math.inf, (len(snrs) - 1) // 2
    for snr in snrs:
        below = 0
        for other in snrs:
            below += other < snr
        if below <= rank:
            median = max(median, snr)
    return np.minimum(snrs, 1.3 * max(median, 1.0) + 2.5)


@njit(cache=True)
def weigh(snrs: np.ndarray) -> tuple[float, bool]:
    """The significance of a run of single-frame signal-to-noise ratios, and whether it is steady."""
    count, third = len(snrs), len(snrs) // 3
    if count < 3:
        return 0.0, False
    snrs = clipped(snrs)
    significance, weakest = snrs.sum() / math.sqrt(count), math.inf
    for first, last in ((0, third), (third, count - third), (count - third, count)):
        weakest = min(weakest, snrs[first:last].sum() / math.sqrt(last - first))
    return significance, weakest > max(_LEAST_PART, 0.2 * significance)


@njit(cache=True)
def best_depth(
    found: np.ndarray, clear: np.ndarray, places_px: np.ndarray, width_px: float, most: int, persistence: float
) -> tuple[bool, float, int, float]:
    """Whether the path is steady, its significance, its frames and its roughness, as `Path` has them."""
    best, usable = (False, -math.inf, most, 1.0), np.empty(len(found))
    count, done, straight = 0, 0, True
    for wanted in _DEPTHS:
        depth = min(wanted, most, len(found))
        for k in range(done, depth):
            if clear[k]:
                usable[count], count = found[k, 0], count + 1
                straight &= math.hypot(found[k, 1], found[k, 2]) < 2.5 + 0.6 / width_px * found[k, 0]
        done = depth
        # A fixed pattern adds up only while the path stays on the same pixels.
        moved_px = math.hypot(places_px[0, 0] - places_px[depth - 1, 0], places_px[0, 1] - places_px[depth - 1, 1])
        roughness = math.sqrt(1 + (depth - 1) * persistence * min(1.0, 4 * width_px / (moved_px + 1e-9)))
        significance, steady = weigh(usable[:count])
        significance /= roughness
        # A path must also be visible lately, not only before a long stay behind a star.
        steady = steady and bool(clear[:3].any()) and count >= 0.6 * depth
        # So few frames leave no room for one that is off the line: three different things can nearly line up.
        steady = steady and (depth > 5 or straight)
        if steady > best[0] or (steady == best[0] and significance >= best[1]):
            best = steady, significance, depth, roughness
        if depth < wanted or (steady and significance > _AMPLE_SIGNIFICANCE):
            break
    return best
