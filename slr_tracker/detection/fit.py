"""Fit a Gaussian spot to whitened pixels: in one picture, or along a straight path through many.

The compiled functions that call each other share this file, because numba's cache
does not notice a change in another one.
"""

import math

import numpy as np
from numba import njit

NARROWEST_PX, WIDEST_PX = 0.7, 6.0
"""The range of spot widths, as Gaussian sigma."""
_SKY_CLIP = 3.0


@njit(cache=True, fastmath=True)
def probe(image: np.ndarray, scale: float, x: float, y: float, width_px: float) -> tuple[float, float, float]:
    """The matched filter at (x, y), and its slopes along x and y, each with unit noise on empty sky.

    `image` times `scale` is whitened. For a spot of signal-to-noise ratio s that lies d pixels
    from (x, y), the slope is about s * d / (sqrt(2) * width_px).
    """
    height, width = image.shape
    if not (-0.5 < x < width - 0.5 and -0.5 < y < height - 0.5):
        return 0.0, 0.0, 0.0
    column, row = round(x), round(y)
    core, inner, outer = int(2.5 * width_px + 0.5), math.ceil(4 * width_px), min(math.ceil(7.5 * width_px), 26)

    # The level around the spot is clipped, so that a star nearby digs no hole.
    sky, sky_count, limit = 0.0, 0, _SKY_CLIP / scale
    left, right = max(column - outer, 0), min(column + outer + 1, width)
    for j in range(max(row - outer, 0), min(row + outer + 1, height)):
        for i in range(left, right):
            if abs(j - row) > core or abs(i - column) > core:
                sky += min(max(image[j, i], -limit), limit)
                sky_count += 1
    sky /= max(sky_count, 1)

    left, right = max(column - inner, 0), min(column + inner + 1, width)
    dx = np.arange(left, right) - x
    bell = np.exp(-0.5 * (dx / width_px) ** 2)
    total = along_x = along_y = sum_y = square_y = moment_y = 0.0
    for j in range(max(row - inner, 0), min(row + inner + 1, height)):
        plain = tilted = 0.0
        for i in range(right - left):
            value = bell[i] * (image[j, left + i] - sky)
            plain += value
            tilted += value * dx[i]
        weight = math.exp(-0.5 * ((j - y) / width_px) ** 2)
        total += weight * plain
        along_x += weight * tilted
        along_y += weight * plain * (j - y)
        sum_y += weight
        square_y += weight**2
        moment_y += weight**2 * (j - y)
    sum_x = square_x = moment_x = 0.0
    for i in range(right - left):
        sum_x += bell[i]
        square_x += bell[i] ** 2
        moment_x += bell[i] ** 2 * dx[i]
    # Where the frame's edge cuts the spot, part of a slope comes from the missing side alone.
    along_x -= total * moment_x / square_x
    along_y -= total * moment_y / square_y
    energy = square_x * square_y
    to_slope = scale * math.sqrt(2 / energy) / width_px
    noise = math.sqrt(energy + (sum_x * sum_y) ** 2 / max(sky_count, 1))
    return scale * total / noise, along_x * to_slope, along_y * to_slope


@njit(cache=True)
def centroid(image: np.ndarray, x: float, y: float, width_px: float) -> tuple[float, float, float]:
    """Climb from (x, y) to the least-squares position of the spot. Returns it and the signal-to-noise ratio."""
    snr = 0.0
    for _ in range(30):
        snr, slope_x, slope_y = probe(image, 1.0, x, y, width_px)
        step = math.hypot(slope_x, slope_y) * math.sqrt(2) * width_px / max(snr, 1.0)
        if step < 1e-3:
            break
        share = min(step, width_px) / math.hypot(slope_x, slope_y)
        x, y = x + share * slope_x, y + share * slope_y
    return x, y, snr


def centroid_error_px(width_px: float, snr: float) -> float:
    """Per axis; the Cramer-Rao bound for a Gaussian spot on a noisy sky."""
    return math.sqrt(2) * width_px / snr


def fit_width(image: np.ndarray, x: float, y: float, width_px: float, rounds: int = 5) -> float:
    """The Gaussian sigma that matches the spot at (x, y) best, starting from `width_px`."""
    for _ in range(rounds):
        narrow, same, wide = (probe(image, 1.0, x, y, width_px * factor)[0] for factor in (1 / 1.3, 1.0, 1.3))
        bend = 2 * same - narrow - wide
        steps = (wide - narrow) / (2 * bend) if bend > 0 else math.copysign(1, wide - narrow)
        width_px = min(max(width_px * 1.3 ** min(max(steps, -1), 1), NARROWEST_PX), WIDEST_PX)
    return width_px


@njit(cache=True)
def probe_path(ring: np.ndarray, scale: float, slots: np.ndarray, places_px: np.ndarray, width_px: float) -> np.ndarray:
    """`probe` at one place in each of the frames `slots` of `ring`, as (frames, 3)."""
    found = np.empty((len(slots), 3))
    for k in range(len(slots)):
        found[k, 0], found[k, 1], found[k, 2] = probe(ring[slots[k]], scale, places_px[k, 0], places_px[k, 1], width_px)
    return found


@njit(cache=True)
def path_step(found: np.ndarray, ages_s: np.ndarray, clear: np.ndarray, width_px: float) -> np.ndarray:
    """One Gauss-Newton step from `probe_path`'s result: the changes to (position now, velocity), as (2, 2)."""
    typical = 0.0
    for k in range(len(found)):
        typical += clear[k] * min(found[k, 0], 6.0)
    typical = max(typical / max(clear.sum(), 1), 1.5)
    change = np.zeros((2, 2))
    for axis in range(2):
        weights = times = squares = offsets = products = 0.0
        for k in range(len(found)):
            # No frame counts for more than a typical one, or a particle hit would bend the path.
            weight = clear[k] * min(max(0.5 + 0.5 * found[k, 0] / typical, 0.0), 1.0) + 1e-6
            offset = min(max(found[k, 1 + axis] * math.sqrt(2) / max(found[k, 0], typical), -1.5), 1.5) * width_px
            weights += weight
            times -= weight * ages_s[k]
            squares += weight * ages_s[k] ** 2
            offsets += weight * offset
            products -= weight * offset * ages_s[k]
        change[1, axis] = (weights * products - times * offsets) / (weights * squares - times**2 + 1e-18)
        change[0, axis] = (offsets - times * change[1, axis]) / weights
    return change
