"""The matched filter: how strongly each pixel of a whitened picture suggests a spot."""

import math
from statistics import NormalDist

import cv2
import numpy as np
from numba import njit

_SAMPLES = 8000
_GAUSSIAN_SPAN = 2 * 1.018 * NormalDist().inv_cdf(0.8)


def evidence_map(image: np.ndarray, width_px: float) -> tuple[np.ndarray, float]:
    """The signal-to-noise ratio of a spot at every pixel, and the excess noise.

    The excess is how much noisier the filter's output is than independent pixels would make it.
    Demosaicing, banding and unresolved stars all raise it above 1.
    """
    evidence = matched(image, width_px)
    excess = max(spread(evidence), 1.0)
    if excess > 1:
        evidence *= np.float32(1 / excess)
    return evidence, excess


def matched(image: np.ndarray, width_px: float) -> np.ndarray:
    """The filtered picture. Its noise is 1 if the pixels are whitened and independent."""
    bell = cv2.getGaussianKernel(2 * math.ceil(2.5 * width_px) + 1, width_px, cv2.CV_32F).ravel()
    # Taking away the surroundings costs 4% of the signal, and removes sky that would add up in a stack.
    reach_px = math.ceil(6 * width_px)
    share = 1 / (2 * reach_px + 1) ** 2
    noise = math.sqrt(float(bell @ bell) ** 2 - share)
    evidence = np.empty(image.shape, np.float32)
    _filter(np.ascontiguousarray(image, np.float32), bell / np.float32(noise**0.5), reach_px, share / noise, evidence)
    return evidence


@njit(cache=True, fastmath=True)
def _filter(image: np.ndarray, bell: np.ndarray, reach: int, share: float, out: np.ndarray) -> None:
    """`bell` along both axes, less `share` of the sum within `reach`; beyond the edges lies 0.

    One row at a time, so that the picture passes through memory once.
    """
    height, width = image.shape
    half, weight = len(bell) // 2, np.float32(share)
    smooth, columns = np.zeros(width + 2 * half, np.float32), np.zeros(width + 2 * reach + 3, np.float32)
    inner, fours, nothing = smooth[half:], np.zeros(width + 2 * reach, np.float32), np.zeros(width, np.float32)
    # In double precision, or a bright star would leave its rounding error in all the rows below.
    running = np.zeros(width)
    for y in range(-reach, height):
        entering = image[y + reach] if y + reach < height else nothing
        leaving, sums = image[y - reach - 1] if y > reach else nothing, columns[reach:]
        for x in range(width):
            running[x] += np.float64(entering[x]) - np.float64(leaving[x])
            sums[x] = running[x]
        if y < 0:
            continue
        row, middle, tap = out[y], image[y], bell[half]
        for x in range(width):
            inner[x] = tap * middle[x]
        for k in range(1, half + 1):
            above, below, tap = (
                image[y - k] if y >= k else nothing,
                image[y + k] if y + k < height else nothing,
                bell[half + k],
            )
            for x in range(width):
                inner[x] += tap * (above[x] + below[x])
        a, b, c, d = columns[0:], columns[1:], columns[2:], columns[3:]
        for x in range(len(fours)):
            fours[x] = a[x] + b[x] + c[x] + d[x]
        last, tap = columns[2 * reach :], bell[half]
        for x in range(width):
            row[x] = tap * inner[x] - weight * last[x]
        for k in range(1, half + 1):
            a, b, tap = smooth[half - k :], smooth[half + k :], bell[half + k]
            for x in range(width):
                row[x] += tap * (a[x] + b[x])
        # The rest of the box, eight columns at a time, and then two.
        for start in range(0, 2 * reach, 2):
            whole = start < 2 * reach // 8 * 8
            if whole and start % 8:
                continue
            a, b = (fours[start:], fours[start + 4 :]) if whole else (columns[start:], columns[start + 1 :])
            for x in range(width):
                row[x] -= weight * (a[x] + b[x])


def spread(image: np.ndarray) -> float:
    """A standard deviation that a minority of bright pixels does not change, from a sample of the picture."""
    step = max(1, round(math.sqrt(image.size / _SAMPLES)))
    sample = np.sort(image[::step, ::step].astype(np.float32), axis=None)
    # Means around two quantiles, because single ones jump where the values are whole numbers.
    low, high = (sample[int(first * len(sample)) : int((first + 0.2) * len(sample)) + 1].mean() for first in (0.1, 0.7))
    return float(high - low) / _GAUSSIAN_SPAN
