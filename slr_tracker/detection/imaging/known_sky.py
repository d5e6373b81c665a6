"""Whiten a frame by starting from an earlier one: each cell's level moves on from there, and the noise is kept."""

import math

import cv2
import numpy as np

from slr_tracker.detection.imaging.tiles import Window
from slr_tracker.detection.imaging.whiten import (
    CELL_PX,
    LAG_PX,
    LARGEST,
    SEEN,
    Flat,
    Whitened,
    as_counts,
    enlarged,
    sky_under,
)
from slr_tracker.detection.kernel import kernel

_BLOCK_PX, _ROW_STEP = 32, 4
_OFF_SIGMAS, _OFF_SHARE = 0.2, 0.15
"""The sky no longer fits if so many blocks are so far off it."""
_NOISE_CHANGE = 0.02
"""Nor does the noise if it has changed by this share, beyond the error of the check."""
_TRIM_SIGMAS, _MOST_USES = 0.84, 31
_NO_PATTERN = np.zeros((0, 0), np.float32)


class KnownSky:
    def __init__(self, window: Window, flat: Flat, whitened: Whitened) -> None:
        """From a frame's window that has been measured, and cleaned of banding."""
        self.window, self.noise_adu, self.uses, self._border_adu = window, whitened.noise_adu, 0, flat.border_adu
        self._levels, self._dome, self._shape = flat.levels, flat.dome, flat.image.shape
        self._sky, self._gains = self._widened(sky_under(flat.levels, flat.dome)), self._widened(whitened.gains)
        self._step = _misfit(whitened.image)[1]

    def _widened(self, grid: np.ndarray) -> np.ndarray:
        """The kernel interpolates between the rows."""
        return np.ascontiguousarray(enlarged(grid, (len(grid), self._shape[1]), 1))

    def follows(self, window: Window) -> bool:
        return window == self.window and self.uses < _MOST_USES

    def covers(self, window: Window) -> bool:
        return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(self.window, window, strict=True))

    def apply(
        self, pixels: np.ndarray, window: Window, blind: np.ndarray | None, pattern: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The whitened `pixels` of a window that this covers, and their counts above the sky."""
        # The usual frame needs no converting, which saves a pass over it.
        is_plain = pixels.dtype == np.uint16 and blind is None and self._border_adu is None
        raw, has_gaps = (
            (np.require(pixels, None, ("C", "W", "A")), False)
            if is_plain
            else as_counts(pixels, blind, self._border_adu)
        )
        if window == self.window:
            # A sky that was kept too would have errors that last, and those look like wide, faint spots.
            _recentre(self._levels, raw, _TRIM_SIGMAS * self.noise_adu)
            self._sky, self.uses = self._widened(sky_under(self._levels, self._dome)), self.uses + 1
        top, left = (own.start - known.start for known, own in zip(self.window, window, strict=True))
        fixed, corner = _NO_PATTERN if pattern is None else pattern, (window[0].start, window[1].start)
        image, counts = _whiten(raw, self._sky, self._gains, top - self._shape[0] / 2, left, fixed, corner)
        return (cv2.patchNaNs(image, 0), cv2.patchNaNs(counts, 0)) if has_gaps else (image, counts)

    def fits(self, image: np.ndarray) -> bool:
        off_share, step = _misfit(image)
        doubt = _NOISE_CHANGE + 2 / math.sqrt(image.size / _ROW_STEP)
        return off_share <= _OFF_SHARE and abs(step - self._step) <= doubt * self._step


@kernel
def between_rows(rows: int, place: float) -> tuple[int, int, np.float32]:
    """The two rows of a grid around a place in it, and the weight of the second."""
    place = min(max(place, 0.0), rows - 1.0)
    return int(place), min(int(place) + 1, rows - 1), np.float32(place - int(place))


@kernel
def _recentre(levels: np.ndarray, counts: np.ndarray, reach_adu: float) -> None:
    """One of Newton's steps toward Huber's mean of each cell, which is all but its trimmed mean."""
    (rows, columns), reach, none, two = levels.shape, np.float32(reach_adu), np.float32(0), np.float32(2)
    top, left = (len(counts) - rows * CELL_PX) // 2, (counts.shape[1] - columns * CELL_PX) // 2
    sums = np.empty((3, columns * CELL_PX), np.float32)
    before, pulls, inside = sums[0], sums[1], sums[2]
    for row in range(rows):
        for column in range(columns):
            before[column * CELL_PX : (column + 1) * CELL_PX] = levels[row, column]
        sums[1:] = 0
        for y in range(top + row * CELL_PX, top + (row + 1) * CELL_PX, 4):
            a, b, c, d = counts[y, left:], counts[y + 1, left:], counts[y + 2, left:], counts[y + 3, left:]
            for x in range(len(before)):
                level = before[x]
                first, second = np.float32(a[x]) - level, np.float32(b[x]) - level
                third, fourth = np.float32(c[x]) - level, np.float32(d[x]) - level
                pulls[x] += _held(first, reach) + _held(second, reach) + (_held(third, reach) + _held(fourth, reach))
                # This only sets the length of the step, so half of the rows will do: one of each field.
                inside[x] += (two if abs(first) <= reach else none) + (two if abs(second) <= reach else none)
        for column in range(columns):
            pull = count = none
            for x in range(np.uint64(column * CELL_PX), np.uint64((column + 1) * CELL_PX)):
                pull, count = pull + pulls[x], count + inside[x]
            levels[row, column] += pull / max(float(count), 0.3 * CELL_PX**2)


@kernel
def _held(off: np.float32, reach: np.float32) -> np.float32:
    """NaN pulls neither way."""
    return min(max(off, -reach), reach) if off == off else np.float32(0)


@kernel
def _whiten(
    raw: np.ndarray,
    sky: np.ndarray,
    gains: np.ndarray,
    below_middle_px: float,
    left: int,
    pattern: np.ndarray,
    corner: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Also returns the counts above the sky. The first row is `below_middle_px` of the grids."""
    image, counts = np.empty(raw.shape, np.float32), np.empty(raw.shape, np.float32)
    none, most = np.zeros(raw.shape[1], np.float32), np.float32(LARGEST)
    for y in range(len(raw)):
        cells, source, row, whitened = (below_middle_px + y + 0.5) / CELL_PX, raw[y], counts[y], image[y]
        upper, lower, weight = between_rows(len(sky), cells + (len(sky) - 1) / 2)
        first, second = sky[upper, left:], sky[lower, left:]
        for x in range(len(row)):
            row[x] = np.float32(source[x]) - (first[x] + weight * (second[x] - first[x]))
        upper, lower, weight = between_rows(len(gains), cells + (len(gains) - 1) / 2)
        first, second = gains[upper, left:], gains[lower, left:]
        fixed = pattern[corner[0] + y, corner[1] :] if len(pattern) else none
        for x in range(len(row)):
            value = (row[x] - fixed[x]) * (first[x] + weight * (second[x] - first[x])) + np.float32(SEEN)
            whitened[x] = most if value > most else -most if value < -most else value
    return image, counts


@kernel
def _misfit(image: np.ndarray) -> tuple[float, float]:
    """The share of the blocks that are off zero, and the mean step between two pixels. Spots count for little."""
    (height, width), two, off = image.shape, np.float32(2), 0
    rows, columns = max(height // _BLOCK_PX, 1), max(width // _BLOCK_PX, 1)
    levels, steps = np.empty(width, np.float32), np.zeros(width, np.float32)
    for row in range(rows):
        lines, levels[:] = range(row * height // rows, (row + 1) * height // rows, _ROW_STEP), 0
        share = np.float32(1 / len(lines))
        for y in lines:
            line, later = image[y], image[y, LAG_PX:]
            for x in range(len(later)):
                levels[x] += min(max(line[x], -two), two)
                steps[x] += min(abs(later[x] - line[x]), two) * share
        for column in range(columns):
            block = levels[column * width // columns : (column + 1) * width // columns]
            off += 1 if abs(block.sum()) > _OFF_SIGMAS * len(block) * len(lines) else 0
    return off / (rows * columns), float(steps.sum()) / (rows * max(width - LAG_PX, 1))
