"""Turn a map of evidence into a list of blobs, each with a place and a rough shape."""

from dataclasses import dataclass

import numpy as np
from numba import njit

_LARGEST_PX = 4000
_VOUCHED_SHARE = 0.7
# A Gaussian cut at half height, and weighted by what is left, has 0.217 of its variance.
# Taking away the surroundings narrows it by a further sixth.
_CUT_VARIANCE = 0.18


@dataclass(frozen=True)
class Blobs:
    """Brightest first."""

    places_px: np.ndarray
    """(n, 2) as x, y"""
    snr: np.ndarray
    width_px: np.ndarray
    """Gaussian sigma across the blob."""
    trail_px: np.ndarray
    """(n, 2): from one end to the other, with an arbitrary sign. Short for a point."""

    def __len__(self) -> int:
        return len(self.snr)

    def __getitem__(self, which: np.ndarray | slice) -> "Blobs":
        return Blobs(self.places_px[which], self.snr[which], self.width_px[which], self.trail_px[which])


def find_blobs(
    evidence: np.ndarray, least_snr: float, filter_width_px: float, most: int, vouched_px: np.ndarray | None = None
) -> Blobs:
    """Each peak with all that is above half its height, so that a trail is one blob, not a row of peaks.

    A peak within 2 px of one of `vouched_px` may be fainter.
    """
    peaks = find_peaks(evidence, least_snr if vouched_px is None else _VOUCHED_SHARE * least_snr)
    if vouched_px is not None:
        near = np.rint(vouched_px[:, 1]) * evidence.shape[1] + np.rint(vouched_px[:, 0])
        around = np.add.outer(np.arange(-2, 3) * evidence.shape[1], np.arange(-2, 3))
        peaks = peaks[(evidence.take(peaks) > least_snr) | np.isin(peaks, np.add.outer(near, around))]
    snr, x, y, xx, yy, xy = _flood(evidence, peaks, most).T
    mean, difference = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    width_px = np.sqrt(np.maximum((mean - difference) / _CUT_VARIANCE - filter_width_px**2, 0.25))
    angle = 0.5 * np.arctan2(2 * xy, xx - yy)
    trail_px = np.sqrt(12 * 2 * difference)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return Blobs(np.column_stack([x, y]), snr, width_px, trail_px)


def find_peaks(image: np.ndarray, least: float) -> np.ndarray:
    """Flat indices of the local maxima above `least`, highest first. The outermost pixels do not count."""
    index = _maxima(image, np.flatnonzero(image > image.dtype.type(min(least, 32767))))
    return index[np.argsort(-image.take(index), kind="stable")]


@njit(cache=True)
def _maxima(image: np.ndarray, index: np.ndarray) -> np.ndarray:
    (height, width), flat, count = image.shape, image.ravel(), 0
    for place in index:
        row, column = divmod(place, width)
        highest = 0 < row < height - 1 and 0 < column < width - 1
        for step in (1, width, width - 1, width + 1):
            highest = highest and flat[place] > flat[place - step] and flat[place] >= flat[place + step]
        index[count] = place
        count += highest
    return index[:count]


@njit(cache=True)
def _flood(evidence: np.ndarray, peaks: np.ndarray, most: int) -> np.ndarray:
    """Rows of peak, x, y and second moments. A peak joined to a higher one above its half height is left out."""
    height, width = evidence.shape
    owner = np.zeros((height, width), np.uint16)
    queue = np.empty((_LARGEST_PX + 4, 2), np.int64)
    rows, count = np.empty((most, 6)), 0
    for number in range(min(len(peaks), 65000)):
        top, left = divmod(peaks[number], width)
        if count == most:
            break
        if owner[top, left]:
            continue
        half, alone, taken, queued = evidence[top, left] / 2, True, 0, 1
        queue[0, 0], queue[0, 1], owner[top, left] = top, left, number + 1
        total = x = y = xx = yy = xy = 0.0
        while taken < queued < _LARGEST_PX:
            row, column = queue[taken, 0], queue[taken, 1]
            taken += 1
            weight, dx, dy = evidence[row, column] - half, column - left, row - top
            total, x, y = total + weight, x + weight * dx, y + weight * dy
            xx, yy, xy = xx + weight * dx * dx, yy + weight * dy * dy, xy + weight * dx * dy
            for j, i in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
                if 0 <= j < height and 0 <= i < width and evidence[j, i] > half:
                    if owner[j, i] == 0:
                        queue[queued, 0], queue[queued, 1], owner[j, i] = j, i, number + 1
                        queued += 1
                    elif owner[j, i] != number + 1:
                        alone = False
        if alone:
            x, y = x / total, y / total
            rows[count, 0], rows[count, 1], rows[count, 2] = 2 * half, left + x, top + y
            rows[count, 3], rows[count, 4], rows[count, 5] = xx / total - x * x, yy / total - y * y, xy / total - x * y
            count += 1
    return rows[:count]
