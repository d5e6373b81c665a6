"""Measure one spot in whitened pixels. Places are x + i y.

Every spot is filtered with the round Gaussian that matches it best, whose sigma is called its width.
That finds the centre of any symmetric shape, and keeps four fifths of the signal even of a thin ring.
"""

import math

import numpy as np

from slr_tracker.detection.imaging.tiles import cut
from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.scan import squares_around

NARROWEST_PX, USUAL_WIDTH_PX, WIDEST_PX = 0.65, 1.6, 14.0
FOOTPRINT = np.dtype([("id", "i8"), ("place_px", "c16"), ("snr", "f8"), ("across_px", "f8"), ("trail_px", "c16")])
"""A source as its neighbours feel it: a Gaussian of sigma `across_px`, drawn out from end to end of `trail_px`."""
GLARE_WIDTHS = 12.25
_SKY_CLIP, _SKY_STEPS = 3.0, np.float32(2**16)


@kernel
def local_sky(image: np.ndarray, place_px: complex, width_px: float) -> float:
    """The level around a spot. It is a clipped mean, so that a star nearby digs no hole."""
    column, row = round(place_px.real), round(place_px.imag)
    core, outer = int(2.5 * width_px + 0.5), math.ceil(4 * width_px + 6)
    left, right = max(column - outer, 0), max(column + outer + 1, 0)
    sky, clip = np.float32(0), np.float32(_SKY_CLIP)
    before, after = min(max(column - core, left), right) - left, max(column + core + 1, left) - left
    for _ in range(12):
        # In whole numbers, whose sum the compiler may take in any order.
        steps, count = np.int64(0), 0
        for j in range(max(row - outer, 0), min(row + outer + 1, len(image))):
            line = image[j, left:right]
            first, last = (before, after) if abs(j - row) <= core else (0, 0)
            for i in range(len(line)):
                is_sky = (i < first) | (i >= last)
                steps += np.int32(min(max(line[i] - sky, -clip), clip) * _SKY_STEPS) * is_sky
                count += is_sky
        sky += np.float32(steps / _SKY_STEPS / max(count, 1))
        if abs(steps) <= 0.5 * _SKY_STEPS * count:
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
    sums = np.zeros((3, right - left))
    plain, tilted, bent = sums[0], sums[1], sums[2]
    sum_y = square_y = moment_y = 0.0
    # Down the columns first, which are then all added up at once.
    for j in range(max(round(y) - reach, 0), min(round(y) + reach + 1, image.shape[0])):
        line, weight, dy = image[j, left:right], math.exp(-0.5 * ((j - y) / width_px) ** 2), j - y
        for i in range(len(line)):
            value = weight * (line[i] - sky)
            plain[i], tilted[i], bent[i] = plain[i] + value, tilted[i] + value * dy, bent[i] + value * (dy * dy)
        sum_y, square_y, moment_y = sum_y + weight, square_y + weight**2, moment_y + weight**2 * dy
    total = along_x = along_y = outward = sum_x = square_x = moment_x = 0.0
    for i in range(right - left):
        weight, dx = math.exp(-0.5 * ((left + i - x) / width_px) ** 2), left + i - x
        total, outward = total + weight * plain[i], outward + weight * (bent[i] + plain[i] * dx**2)
        along_x, along_y = along_x + weight * plain[i] * dx, along_y + weight * tilted[i]
        sum_x, square_x, moment_x = sum_x + weight, square_x + weight**2, moment_x + weight**2 * dx
    # Where the frame's edge cuts the spot, part of a slope comes from the missing side alone.
    slope = complex(along_x - total * moment_x / square_x, along_y - total * moment_y / square_y)
    energy = square_x * square_y
    noise = _noise(energy, sum_x * sum_y, width_px)
    return total / noise, slope * math.sqrt(2 / energy) / width_px, (outward / width_px**2 - total) / math.sqrt(energy)


@kernel
def _noise(energy: float, weight: float, width_px: float) -> float:
    """Of a filter with these sums of squares and of weights, and of the local sky under it."""
    return math.sqrt(energy + weight**2 / ((8 * width_px + 14) ** 2 - (5 * width_px + 1) ** 2))


@kernel
def probe_grid(
    image: np.ndarray, sky: float, place_px: complex, width_px: float, step_px: float, steps: int
) -> np.ndarray:
    """The signal of `probe` at so many steps to each side of a place, by row and column."""
    firsts_y, bells_y = _bells(place_px.imag, width_px, step_px, steps, image.shape[0])
    firsts_x, bells_x = _bells(place_px.real, width_px, step_px, steps, image.shape[1])
    signals, taps = np.zeros((2 * steps + 1, 2 * steps + 1)), bells_x.shape[1]
    left, right = max(firsts_x[0], 0), max(min(firsts_x[-1] + taps, image.shape[1]), 0)
    strip = np.zeros(firsts_x[-1] + taps - firsts_x[0], np.float32)
    sums_x, squares_x = bells_x.sum(axis=1), (bells_x * bells_x).sum(axis=1)
    for row in range(len(signals)):
        strip[:] = sum_y = square_y = 0.0
        inside = strip[left - firsts_x[0] :]
        for tap in range(taps):
            weight = bells_y[row, tap]
            if weight > 0:
                line = image[firsts_y[row] + tap, left:right]
                sum_y, square_y = sum_y + weight, square_y + weight**2
                for i in range(len(line)):
                    inside[i] += weight * (line[i] - np.float32(sky))
        for column in range(len(signals)):
            if sum_y > 0 and sums_x[column] > 0:
                total, part = 0.0, strip[firsts_x[column] - firsts_x[0] :]
                for tap in range(taps):
                    total += bells_x[column, tap] * part[tap]
                signals[row, column] = total / _noise(squares_x[column] * square_y, sums_x[column] * sum_y, width_px)
    return signals


@kernel
def _bells(middle: float, width_px: float, step_px: float, steps: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis, the first pixel of each filter and its weights, which are 0 outside the picture."""
    reach = math.ceil(3.6 * width_px)
    firsts, bells = np.empty(2 * steps + 1, np.int64), np.zeros((2 * steps + 1, 2 * reach + 1), np.float32)
    for n in range(len(firsts)):
        place = middle + step_px * (n - steps)
        firsts[n] = round(place) - reach
        for i in range(max(firsts[n], 0), min(firsts[n] + 2 * reach + 1, length) * (-0.5 < place < length - 0.5)):
            bells[n, i - firsts[n]] = math.exp(-0.5 * ((i - place) / width_px) ** 2)
    return firsts, bells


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
def glaring(sources: np.ndarray) -> np.ndarray:
    """Squares for `touching`. Sources that do not touch one of GLARE_WIDTHS around a filter give it no glare."""
    trails_px = sources["trail_px"]
    lengths_px = np.sqrt(trails_px.real**2 + trails_px.imag**2)
    return squares_around(sources["place_px"], GLARE_WIDTHS * sources["across_px"] + lengths_px)


@kernel
def glare(source: np.void, place_px: complex, width_px: float) -> float:
    """The signal that a FOOTPRINT gives to a filter of this width at this place."""
    away_px, trail_px = place_px - source["place_px"], source["trail_px"]
    variance_px2, length_px2 = source["across_px"] ** 2 + width_px**2, trail_px.real**2 + trail_px.imag**2
    if away_px.real**2 + away_px.imag**2 > GLARE_WIDTHS**2 * variance_px2 + length_px2:
        return 0.0
    away_px -= trail_px * min(max((away_px * trail_px.conjugate()).real / (length_px2 + 1e-9), -0.5), 0.5)
    squared = (away_px.real**2 + away_px.imag**2) / variance_px2
    # Seeing gives every spot wings.
    core, far = math.exp(-squared / 2) if squared < 40 else 0.0, 1 + squared / 8
    profile = core + 0.02 / (far * far * math.sqrt(far))
    return source["snr"] * 2 * source["across_px"] * width_px / variance_px2 * profile
