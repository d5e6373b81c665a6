"""Subtract the sky and divide by its noise. Training and tracking share this code."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

CELL_PX = 16
# For unit Gaussian noise, the mean of the lowest three quarters of the absolute values.
_TRIMMED_DEVIATION = 0.5149
_ROUNDING_NOISE_ADU = 0.3


@dataclass(frozen=True)
class Whitened:
    image: np.ndarray
    """float32; empty sky has mean 0 and standard deviation 1."""
    noise_adu: float
    blank_share: float
    """The share of the picture with no noise at all: saturated, or masked by the camera."""


def whiten(pixels: np.ndarray) -> Whitened:
    """Whiten a picture of any depth. Pixels that are not finite come out as sky."""
    image = pixels.astype(np.float32)
    missing = _fill_missing(image) if pixels.dtype.kind == "f" else None

    levels = _median_of_neighbours(_mean_between(_sorted_cells(image), 0.2, 0.8))
    image -= _enlarge(levels, image.shape, extrapolate=True)

    # Every other row is enough for the noise, which is smoothed more than the level.
    deviations = _sorted_cells(np.abs(image[::2]), CELL_PX // 2)
    noises = _median_of_neighbours(_mean_between(deviations, 0.0, 0.75) / _TRIMMED_DEVIATION, extrapolate=False)
    sky_adu, noise_adu = _middle(levels), _middle(noises)
    least_adu = _ROUNDING_NOISE_ADU if pixels.dtype.kind in "iub" else 1e-6 * abs(sky_adu) + 1e-12
    blank_share = np.count_nonzero(noises < 0.1 * least_adu) / noises.size
    noises = _mean_of_neighbours(np.maximum(noises, max(least_adu, 0.5 * noise_adu)))
    image *= _enlarge(1 / noises, image.shape, extrapolate=False)

    if missing is not None:
        image[missing] = 0
        np.clip(image, -1e6, 1e6, out=image)
    return Whitened(image, max(noise_adu, least_adu), blank_share)


def _fill_missing(image: np.ndarray) -> np.ndarray:
    missing = ~(np.abs(image) < 1e18)
    if missing.any():
        image[missing] = 0 if missing.all() else np.median(image[~missing])
    return missing


def _middle(grid: np.ndarray) -> float:
    return float(np.sort(grid, axis=None)[grid.size // 2])


def _sorted_cells(image: np.ndarray, cell_rows: int = CELL_PX) -> np.ndarray:
    """(rows, columns, pixels of that cell in rising order), for cells centred on the picture."""
    (rows, top, tall), (columns, left, wide) = _cells(image.shape[0], cell_rows), _cells(image.shape[1], CELL_PX)
    inner = image[top : top + rows * tall, left : left + columns * wide]
    cells = inner.reshape(rows, tall, columns, wide).swapaxes(1, 2).copy().reshape(rows, columns, -1)
    cells.sort()
    return cells


def _cells(length_px: int, cell_px: int) -> tuple[int, int, int]:
    """How many cells fit along one side, where the first begins, and their size."""
    size_px = min(cell_px, length_px)
    return length_px // size_px, length_px % size_px // 2, size_px


def _mean_between(cells: np.ndarray, low: float, high: float) -> np.ndarray:
    """Unlike a median, a trimmed mean resolves less than one count of an 8-bit camera."""
    first = int(low * cells.shape[-1])
    count = max(1, round(high * cells.shape[-1]) - first)
    return cells[..., first : first + count].sum(axis=-1) / np.float32(count)


@lru_cache(maxsize=64)
def _neighbours(shape: tuple[int, ...], mirrored: bool) -> np.ndarray:
    """Flat indices (rows, columns, 9) of each cell's 3 x 3 block, mirrored or repeated at the edges."""
    padded = np.pad(np.arange(shape[0] * shape[1]).reshape(shape), 1, mode="reflect" if mirrored else "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).reshape(*shape, 9)


def _median_of_neighbours(grid: np.ndarray, extrapolate: bool = True) -> np.ndarray:
    """Drop cells that a bright object fills. With `extrapolate`, a slope keeps its value at the edges."""
    block = grid.take(_neighbours(grid.shape, mirrored=True))
    if extrapolate:
        block = 2 * grid.take(_neighbours(grid.shape, mirrored=False)) - block
    block.sort()
    return block[..., 4]


def _mean_of_neighbours(grid: np.ndarray) -> np.ndarray:
    return grid.take(_neighbours(grid.shape, mirrored=False)).sum(axis=-1) / np.float32(9)


@lru_cache(maxsize=64)
def _interpolation(length_px: int, count: int, extrapolate: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every pixel along one side: the cell before, the cell after and the weight of the latter."""
    _, first_px, size_px = _cells(length_px, CELL_PX)
    place = (np.arange(length_px) - first_px - (size_px - 1) / 2) / CELL_PX
    before = np.clip(np.floor(place), 0, max(count - 2, 0)).astype(np.intp)
    weight = (place - before).astype(np.float32)
    return before, np.minimum(before + 1, count - 1), weight if extrapolate else weight.clip(0, 1)


def _enlarge(grid: np.ndarray, shape: tuple[int, ...], extrapolate: bool) -> np.ndarray:
    before, after, weight = _interpolation(shape[1], grid.shape[1], extrapolate)
    start = grid.take(before, axis=1)
    rows = start + weight * (grid.take(after, axis=1) - start)
    before, after, weight = _interpolation(shape[0], grid.shape[0], extrapolate)
    slopes = np.zeros_like(rows)
    np.subtract(rows[1:], rows[:-1], out=slopes[:-1])
    image = slopes.take(before, axis=0)
    image *= weight[:, None]
    image += rows.take(before, axis=0)
    return image
