"""Find a camera's bad pixels, columns and rows in the mean of its frames."""

import math

import cv2
import numpy as np

from slr_tracker.detection.imaging.spikes import SPIKE_SIGMAS, find_spikes, neighbour_pairs

_LINE_SIGMAS = 6.0


def find_defects(significance: np.ndarray, known: np.ndarray, width_px: float | None) -> np.ndarray:
    """The mask of what is sharper than the optics, in a mean frame of unit noise. `width_px` is that of the stars."""
    bad = np.zeros_like(known)
    bad.put(_still_sharp(significance, np.flatnonzero(known)), True)
    bad.put(find_spikes(-significance, 2 * SPIKE_SIGMAS), True)
    bad.put(find_spikes(significance, SPIKE_SIGMAS), True)
    bad.put(_clustered(significance, width_px), True)
    clipped = significance.clip(-3, 3)
    bad[:, _odd_lines(clipped.mean(axis=0), len(bad))] = True
    bad[_odd_lines(clipped.mean(axis=1), bad.shape[1])] = True
    return bad


def _still_sharp(significance: np.ndarray, index: np.ndarray) -> np.ndarray:
    """A known defect stays one while a satellite sits on it and makes its neighbours bright."""
    beside = np.minimum(*neighbour_pairs(significance, index)) / 2
    return index[np.abs(significance.take(index) - beside) > SPIKE_SIGMAS + 0.25 * np.abs(beside)]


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
