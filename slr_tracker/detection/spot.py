"""Measure one spot in whitened pixels. Places are x + i y.

Every spot is filtered with the round Gaussian that matches it best, whose sigma is called its width.
That finds the centre of any symmetric shape, and keeps four fifths of the signal even of a thin ring.
"""

import math

import numpy as np

from slr_tracker.detection.imaging.tiles import cut
from slr_tracker.detection.kernel import kernel

NARROWEST_PX, USUAL_WIDTH_PX, WIDEST_PX = 0.65, 1.6, 14.0
FOOTPRINT = np.dtype([("id", "i8"), ("place_px", "c16"), ("snr", "f8"), ("across_px", "f8"), ("trail_px", "c16")])
"""A source as its neighbours feel it: a Gaussian of sigma `across_px`, drawn out from end to end of `trail_px`."""
_SKY_CLIP = 3.0


@kernel
def local_sky(image: np.ndarray, place_px: complex, width_px: float) -> float:
    """The level around a spot. It is a clipped mean, so that a star nearby digs no hole."""
    column, row = round(place_px.real), round(place_px.imag)
    core, outer = int(2.5 * width_px + 0.5), math.ceil(4 * width_px + 6)
    left, right = max(column - outer, 0), max(column + outer + 1, 0)
    sky, clip = np.float32(0), np.float32(_SKY_CLIP)
    for _ in range(12):
        total, count = np.float32(0), 0
        for j in range(max(row - outer, 0), min(row + outer + 1, len(image))):
            gap = core if abs(j - row) <= core else -1
            for line in (image[j, left : max(column - max(gap, 0), 0)], image[j, max(column + gap + 1, 0) : right]):
                count += len(line)
                for i in range(len(line)):
                    total += min(max(line[i] - sky, -clip), clip)
        sky += total / np.float32(max(count, 1))
        if abs(total) <= 0.5 * count:
            break
    return float(sky)


@kernel
def probe(image: np.ndarray, sky: float, place_px: complex, width_px: float) -> tuple[float, complex, float]:
    """The matched filter's signal, and its slopes with place and with width; each has unit noise on empty sky.

    For a spot of signal s that lies d away, the first slope is about s d / (sqrt(2) width).
    For one that is wider by the share w, the second is about s w.
    """
    x, y, reach = place_px.real, place_px.imag, math.ceil(3.6 * width_px)
    if not (-0.5 < x < image.shape[1] - 0.5 and -0.5 < y < image.shape[0] - 0.5):
        return 0.0, 0j, 0.0
    left, right = max(round(x) - reach, 0), min(round(x) + reach + 1, image.shape[1])
    bell = np.empty(right - left)
    sum_x = square_x = moment_x = 0.0
    for i in range(right - left):
        bell[i] = math.exp(-0.5 * ((left + i - x) / width_px) ** 2)
        sum_x, square_x, moment_x = sum_x + bell[i], square_x + bell[i] ** 2, moment_x + bell[i] ** 2 * (left + i - x)
    total = along_x = along_y = outward = sum_y = square_y = moment_y = 0.0
    for j in range(max(round(y) - reach, 0), min(round(y) + reach + 1, image.shape[0])):
        plain = tilted = bent = 0.0
        line, weight = image[j, left:right], math.exp(-0.5 * ((j - y) / width_px) ** 2)
        for i in range(len(line)):
            value, dx = bell[i] * (line[i] - sky), left + i - x
            plain, tilted, bent = plain + value, tilted + value * dx, bent + value * dx * dx
        total, outward = total + weight * plain, outward + weight * (bent + plain * (j - y) ** 2)
        along_x, along_y = along_x + weight * tilted, along_y + weight * plain * (j - y)
        sum_y, square_y, moment_y = sum_y + weight, square_y + weight**2, moment_y + weight**2 * (j - y)
    # Where the frame's edge cuts the spot, part of a slope comes from the missing side alone.
    slope = complex(along_x - total * moment_x / square_x, along_y - total * moment_y / square_y)
    energy, sky_pixels = square_x * square_y, (8 * width_px + 14) ** 2 - (5 * width_px + 1) ** 2
    noise = math.sqrt(energy + (sum_x * sum_y) ** 2 / sky_pixels)
    return total / noise, slope * math.sqrt(2 / energy) / width_px, (outward / width_px**2 - total) / math.sqrt(energy)


@kernel
def centroid(image: np.ndarray, sky: float, place_px: complex, width_px: float) -> tuple[complex, float, float]:
    """Climb to the least-squares place of the spot. Returns it, the signal and its slope with width."""
    snr = widening = 0.0
    for _ in range(25):
        snr, slope, widening = probe(image, sky, place_px, width_px)
        step_px = slope * centroid_error_px(width_px, max(snr, 1.0))
        place_px += step_px / max(abs(step_px) / width_px, 1.0)
        if abs(slope) < 0.05 or abs(step_px) < 2e-3:
            break
    return place_px, snr, widening


@kernel
def centroid_error_px(width_px: float, snr: float) -> float:
    """Per axis; the Cramer-Rao bound for a Gaussian spot on a noisy sky."""
    return math.sqrt(2) * width_px / snr


def fit_spot(image: np.ndarray, place_px: complex, width_px: float) -> tuple[complex, float, float]:
    """The place, width and signal of a spot that one picture shows, from a rough place and width."""
    for _ in range(5):
        place_px, snr, widening = centroid(image, local_sky(image, place_px, width_px), place_px, width_px)
        width_px = min(max(width_px * math.exp(min(max(widening / max(snr, 1), -0.5), 0.5)), NARROWEST_PX), WIDEST_PX)
    return place_px, width_px, snr


def width_across(image: np.ndarray, place_px: complex, along: complex, width_px: float) -> float:
    """A step from `width_px` toward the width of a trail that runs in the direction `along`."""
    tile, left, top = cut(image, place_px.real, place_px.imag, 2 * math.ceil(4 * width_px) + 1)
    steps = np.arange(len(tile))
    away = (np.add.outer(1j * (top + steps), left + steps) - place_px) * abs(along) / along / width_px
    light = (tile - local_sky(image, place_px, width_px)) * np.exp(-0.5 * np.abs(away) ** 2)
    share = min(max(float((light * away.imag**2).sum() / max(light.sum(), 1e-9)), 0.25), 0.75)
    return width_px * math.sqrt(share / (1 - share))


@kernel
def glare(source: np.void, place_px: complex, width_px: float) -> float:
    """The signal that a FOOTPRINT gives to a filter of this width at this place."""
    away_px, trail_px = place_px - source["place_px"], source["trail_px"]
    variance_px2, length_px2 = source["across_px"] ** 2 + width_px**2, trail_px.real**2 + trail_px.imag**2
    if away_px.real**2 + away_px.imag**2 > 150 * variance_px2 + length_px2:
        return 0.0
    away_px -= trail_px * min(max((away_px * trail_px.conjugate()).real / (length_px2 + 1e-9), -0.5), 0.5)
    squared = (away_px.real**2 + away_px.imag**2) / variance_px2
    # Seeing gives every spot wings.
    profile = math.exp(-squared / 2) + 0.02 / (1 + squared / 8) ** 2.5
    return source["snr"] * 2 * source["across_px"] * width_px / variance_px2 * profile
