"""Learn a camera's bad pixels, columns and rows from the frames as they come."""

import math

import cv2
import numpy as np
from numba import njit

from slr_tracker.imaging.spikes import SPIKE_SIGMAS, find_spikes, neighbour_pairs

_MEMORY_FRAMES = 128
_CLIP = 30.0
_LINE_SIGMAS = 6.0


class Defects:
    """Only what is sharper than the optics is a defect, so a satellite may stand still for ever."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.mask = np.zeros(shape, bool)
        self.index = np.empty(0, np.intp)
        """Flat indices of the pixels in `mask`."""
        self._mean = np.zeros(shape, np.float32)
        self._frames = 0

    def learn(self, image: np.ndarray, width_px: float | None) -> np.ndarray:
        """Take in a whitened frame that has not been mended. Returns the flat indices of newly found defects.

        `width_px` is the Gaussian sigma of the stars, if it is known.
        """
        self._frames += 1
        _blend(image.ravel(), self._mean.ravel(), 1 / min(self._frames, _MEMORY_FRAMES))
        # The mean changes ever more slowly, so it is examined ever less often.
        if self._frames < 3 or self._frames % min(1 + self._frames // 6, 16):
            return self.index[:0]
        significance = self._mean * np.float32(1 / self._noise())
        mask = np.zeros_like(self.mask)
        mask.put(self._still_sharp(significance), True)
        mask.put(find_spikes(-significance, 2 * SPIKE_SIGMAS), True)
        mask.put(find_spikes(significance, SPIKE_SIGMAS), True)
        mask.put(_clustered(significance, width_px), True)
        np.clip(significance, -3, 3, out=significance)
        mask[:, _odd_lines(significance.mean(axis=0), len(mask))] = True
        mask[_odd_lines(significance.mean(axis=1), mask.shape[1])] = True
        self.index = np.flatnonzero(mask)
        found, self.mask = self.index[~self.mask.take(self.index)], mask
        return found

    def _noise(self) -> float:
        """That of the mean, or the sensor's own unevenness where that is larger."""
        sample = self._mean[:: max(1, len(self._mean) // 16)]
        steps = np.sort(np.abs(np.diff(sample)), axis=None)
        return max(1.05 * float(steps[len(steps) // 2]), 1 / math.sqrt(min(self._frames, 2 * _MEMORY_FRAMES)))

    def _still_sharp(self, significance: np.ndarray) -> np.ndarray:
        """A known defect stays one while a satellite sits on it and makes its neighbours bright."""
        beside = np.minimum(*neighbour_pairs(significance, self.index)) / 2
        excess = np.abs(significance.take(self.index) - beside)
        return self.index[excess > SPIKE_SIGMAS + 0.25 * np.abs(beside)]


@njit(cache=True, fastmath=True)
def _blend(image: np.ndarray, mean: np.ndarray, share: float) -> None:
    for n in range(len(mean)):
        mean[n] += np.float32(share) * (min(image[n], np.float32(_CLIP)) - mean[n])


def _clustered(significance: np.ndarray, width_px: float | None) -> np.ndarray:
    """Pixels in groups of up to four, which hold each other up but not the median of their nine."""
    index = np.flatnonzero(significance > SPIKE_SIGMAS)
    median = cv2.medianBlur(significance, 3).take(index)
    # No spot's peak is higher over that median than this, allowing for a satellite sharper than the stars.
    peak_per_median = min(1.3 * math.exp(1 / (0.8 * width_px) ** 2), 7.0) if width_px else 7.0
    return index[significance.take(index) - peak_per_median * np.maximum(median - 1, 0) > SPIKE_SIGMAS]


def _odd_lines(means: np.ndarray, length_px: int) -> np.ndarray:
    """Rows or columns whose mean stands apart from both neighbours, in the same direction."""
    before, after = means[1:-1] - means[:-2], means[1:-1] - means[2:]
    noise = max(math.sqrt(2 / length_px), 1.48 * float(np.median(np.abs(before))))
    return 1 + np.flatnonzero((np.minimum(np.abs(before), np.abs(after)) > _LINE_SIGMAS * noise) & (before * after > 0))
