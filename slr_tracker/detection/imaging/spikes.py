"""Find and correct pixels that are sharper than any optics can draw."""

import math
from functools import lru_cache

import numpy as np

SPIKE_SIGMAS = 4.5


@lru_cache
def _steps(length: int, stride: int) -> np.ndarray:
    """For each place along a side, the flat steps back and forward."""
    steps = np.repeat([[-stride], [stride]], length, axis=1)
    steps[0, 0], steps[1, -1] = stride, -stride
    return steps


def _neighbours(image: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Left, right, above and below for the pixels at flat `index`, mirrored at the edges."""
    height, width = image.shape
    row, column = np.divmod(index, width)
    steps = np.concatenate([_steps(width, 1).take(column, 1), _steps(height, width).take(row, 1)])
    return image.take(index + steps, mode="clip")


def neighbour_pairs(image: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums left + right and above + below."""
    values = _neighbours(image, index)
    return values[0] + values[1], values[2] + values[3]


def find_spikes(image: np.ndarray, least: float, width_px: float = 0.0, bright: np.ndarray | None = None) -> np.ndarray:
    """Flat indices of pixels above `least` whose light does not spread in both directions.

    Beside the peak of a spot only 1.5 px wide at half height, each pair of neighbours still holds
    half as much as the peak. Hot pixels, pairs of them and bad columns have an empty pair.
    Knowing the spot's Gaussian sigma, `width_px`, also finds them on top of a spot.
    `bright` are all the pixels above `least`, if the caller has a quicker way to find them.
    """
    index = np.flatnonzero(image > least) if bright is None else bright
    if not len(index):
        return index
    spread = np.minimum(*neighbour_pairs(image, index))
    peak_per_pair = 0.55 * math.exp(1 / width_px**2) if width_px > 0.82 else 2.5
    return index[image.take(index) - peak_per_pair * np.maximum(spread, 0) > least]


def correct_pixels(image: np.ndarray, index: np.ndarray) -> None:
    """Replace the pixels at flat `index`, in place, by the mean of their quieter pair of sound neighbours."""
    if len(index):
        image.put(index, np.nan)
        values = _neighbours(image, index)
        # A bad neighbour is stood in for by the one opposite, and a bad pair by the other pair.
        pairs = (np.fmin(values[::2], values[1::2]) + np.fmax(values[::2], values[1::2])) / 2
        low, high = np.fmin(pairs[0], pairs[1]), np.fmax(pairs[0], pairs[1])
        # Choosing the lower pair outright would leave a dark pit wherever both are mere noise.
        image.put(index, np.where(high - low < 2, (low + high) / 2, np.where(np.isnan(low), 0, low)))


def correct_spikes(image: np.ndarray, width_px: float = 0.0, bright: np.ndarray | None = None) -> None:
    """Remove hot pixels and particle hits that stand out in this one whitened picture."""
    correct_pixels(image, find_spikes(image, SPIKE_SIGMAS, width_px, bright))
