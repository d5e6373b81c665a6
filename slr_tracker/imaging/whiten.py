"""Subtract the sky and divide by its noise. Training and tracking share this code."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

CELL_PX = 16
# For unit Gaussian noise, the mean of the lowest three quarters of the absolute values.
_TRIMMED_DEVIATION = 0.5149
_ROUNDING_NOISE_ADU = 0.3
_BAND_PX = 100_000
"""A large picture is worked on in bands of this size, which stay in the processor's cache."""
_NOISE_LASTS_FRAMES = 4


class Noise(NamedTuple):
    """What was found of a picture's noise. It changes slowly, so it can serve the next frames too."""

    gains: np.ndarray
    """Its reciprocal for each row of cells, enlarged to the picture's width."""
    noise_adu: float
    blank_share: float
    """The share of the picture with no noise at all: saturated, or masked by the camera."""
    levels: np.ndarray
    uses: int = 1


class Whitened(NamedTuple):
    image: np.ndarray
    """float32; empty sky has mean 0 and standard deviation 1."""
    noise: Noise


def whiten(pixels: np.ndarray, earlier: Noise | None = None) -> Whitened:
    """Whiten a picture of any depth. Pixels that are not finite come out as sky. `earlier` is of the frame before."""
    with np.errstate(over="ignore"):
        image = pixels.astype(np.float32)
    missing = _fill_missing(image) if pixels.dtype.kind == "f" else None
    # Sorting is most of the cost, so a large picture gives only every other row.
    levels = _median_of_neighbours(_trimmed_means(image, 1 + (image.size > _BAND_PX), 0.2, 0.8))
    skies = _widen(levels, image.shape[1], extrapolate=True)
    for rows, cells, matrix in _bands(image.shape, len(skies), extrapolate=True):
        image[rows] -= matrix @ skies[cells]
    if earlier and earlier.uses < _NOISE_LASTS_FRAMES and np.abs(levels - earlier.levels).max() < earlier.noise_adu:
        noise = earlier._replace(uses=earlier.uses + 1)
    else:
        noise = _measure_noise(image, levels, pixels.dtype.kind in "iub")
    for rows, cells, matrix in _bands(image.shape, len(noise.gains), extrapolate=False):
        image[rows] *= matrix @ noise.gains[cells]
    if missing is not None:
        image[missing] = 0
        np.clip(image, -1e6, 1e6, out=image)
    return Whitened(image, noise)


def _measure_noise(image: np.ndarray, levels: np.ndarray, counted: bool) -> Noise:
    # Every other row is enough for the noise, which is smoothed more than the level.
    deviations = _trimmed_means(image, 2, 0.0, 0.75, absolute=True)
    noises = _median_of_neighbours(deviations / _TRIMMED_DEVIATION, extrapolate=False)
    noise_adu = _middle(noises)
    least_adu = _ROUNDING_NOISE_ADU if counted else 1e-6 * abs(_middle(levels)) + 1e-12
    blank_share = np.count_nonzero(noises < 0.1 * least_adu) / noises.size
    noises = _mean_of_neighbours(np.maximum(noises, max(least_adu, 0.5 * noise_adu)))
    return Noise(_widen(1 / noises, image.shape[1], extrapolate=False), max(noise_adu, least_adu), blank_share, levels)


def _fill_missing(image: np.ndarray) -> np.ndarray:
    missing = ~(np.abs(image) < 1e18)
    if missing.any():
        image[missing] = 0 if missing.all() else np.median(image[~missing])
    return missing


def _middle(grid: np.ndarray) -> float:
    return float(np.sort(grid, axis=None)[grid.size // 2])


def _trimmed_means(image: np.ndarray, row_step: int, low: float, high: float, absolute: bool = False) -> np.ndarray:
    """Of cells centred on the picture. Unlike a median, this resolves less than one count of an 8-bit camera."""
    (rows, top, tall), (columns, left, wide) = _cells(image.shape[0], CELL_PX), _cells(image.shape[1], CELL_PX)
    inner = image[top : top + rows * tall, left : left + columns * wide].reshape(rows, tall, columns, wide)[
        :, ::row_step
    ]
    tall = inner.shape[1]
    first, step = int(low * tall * wide), _BAND_PX // inner[0].size + 1
    count = max(1, round(high * tall * wide) - first)
    means, shares = np.empty((rows, columns), np.float32), np.full(count, 1 / count, np.float32)
    for row in range(0, rows, step):
        cells = inner[row : row + step].swapaxes(1, 2).copy().reshape(-1, tall * wide)
        if absolute:
            np.abs(cells, out=cells)
        cells.sort()
        kept = cells[:, first : first + count]
        # Rounding must not lift a flat sky off its level.
        means[row : row + step] = np.minimum(np.maximum(kept @ shares, kept[:, 0]), kept[:, -1]).reshape(-1, columns)
    return means


def _cells(length_px: int, cell_px: int) -> tuple[int, int, int]:
    """How many cells fit along one side, where the first begins, and their size."""
    size_px = min(cell_px, length_px)
    return length_px // size_px, length_px % size_px // 2, size_px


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


def _widen(grid: np.ndarray, width_px: int, extrapolate: bool) -> np.ndarray:
    before, after, weight = _interpolation(width_px, grid.shape[1], extrapolate)
    start = grid.take(before, axis=1)
    return start + weight * (grid.take(after, axis=1) - start)


@lru_cache(maxsize=64)
def _bands(shape: tuple[int, ...], count: int, extrapolate: bool) -> list[tuple[slice, slice, np.ndarray]]:
    """Rows of the picture, the rows of cells that they lie between, and the matrix that interpolates those."""
    before, after, weight = _interpolation(shape[0], count, extrapolate)
    bands, step = [], min(_BAND_PX // shape[1] + 1, 4 * CELL_PX)
    for first in range(0, shape[0], step):
        rows = slice(first, first + step)
        cells, lines = slice(before[first], after[rows][-1] + 1), np.arange(len(weight[rows]))
        matrix = np.zeros((len(lines), cells.stop - cells.start), np.float32)
        matrix[lines, before[rows] - cells.start] = 1 - weight[rows]
        matrix[lines, after[rows] - cells.start] += weight[rows]
        bands.append((rows, cells, matrix))
    return bands
