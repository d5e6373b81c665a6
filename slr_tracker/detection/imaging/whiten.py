"""Subtract the sky and divide by its noise. Training and tracking share this code."""

import math
from typing import NamedTuple

import cv2
import numpy as np

CELL_PX = 16
_TRIMMED_STEP, _TAIL_STEP = 0.5149 * 2**0.5, 2.2 * 2**0.5
"""For unit Gaussian noise, the mean absolute difference of two pixels: of the lowest 75%, and from 95 to 99%."""
_ROUNDING_NOISE = 0.4
"""In steps of the converter: a quieter camera still flips between two of them."""
LAG_PX = 5
"""Nearer pixels share their noise after compression or demosaicing."""
SAMPLES = 4000
"""So many values tell a spread to about 2%."""
_LARGE_PX = 100_000
_GAUSSIAN_SPAN = 1.714
SEEN, LARGEST = 1e-9, 1e9
"""Every whitened pixel that the camera sees is lifted by the first, and held within the second."""


class Flat(NamedTuple):
    image: np.ndarray
    """float32 counts above the sky; NaN where the camera sees nothing."""
    least_noise_adu: float
    has_gaps: bool
    saturated: bool
    levels: np.ndarray
    dome: np.ndarray
    """Of each cell, for `sky_under`."""
    border_adu: float | None = None


class Whitened(NamedTuple):
    image: np.ndarray
    """float32; empty sky has mean 0 and standard deviation 1, and only what the camera does not see is exactly 0."""
    noise_adu: float
    gains: np.ndarray
    """The reciprocal of the noise, for `enlarged`."""


def whiten(pixels: np.ndarray) -> Whitened:
    return normalise(flatten(pixels))


def as_counts(pixels: np.ndarray, blind: np.ndarray | None, border_adu: float | None = None) -> tuple[np.ndarray, bool]:
    """A float32 copy with NaN where the camera sees nothing, and whether there may be any."""
    with np.errstate(over="ignore"):
        image = unwrap(pixels).astype(np.float32, order="C")
    has_gaps = pixels.dtype.kind == "f" and not (np.abs(image) < 1e18).all()
    if has_gaps:
        image[~(np.abs(image) < 1e18)] = np.nan
    if blind is not None:
        image[blind] = np.nan
    if border_adu is not None:
        image[image == border_adu] = np.nan
    return image, has_gaps or blind is not None or border_adu is not None


def flatten(pixels: np.ndarray, blind: np.ndarray | None = None) -> Flat:
    """A picture of any depth, less its sky. `blind` marks pixels that are known not to see it."""
    (image, has_gaps), border_adu = as_counts(pixels, blind), None
    step = max(round((2 * image.size / SAMPLES) ** 0.5), 1) | 1
    sample = np.sort(image[::step, ::step], axis=None)
    sample = sample[: np.searchsorted(sample, np.nan)] if has_gaps else sample
    if not len(sample):
        return Flat(np.zeros_like(image), 1.0, False, False, *np.zeros((2, 1, 1), np.float32))
    lit = sample[np.searchsorted(sample, sample[0], "right") :]
    if _is_border(sample, lit):
        border_adu, sample = float(sample[0]), lit
        image, has_gaps = as_counts(image, None, border_adu)
    middle = float(sample[len(sample) // 2])
    least_adu = _ROUNDING_NOISE * (_step_adu(sample) or (pixels.dtype.kind != "f")) or 1e-6 * abs(middle) + 1e-12
    full_scale_adu = 255 if pixels.dtype.kind != "f" else 1e-30
    saturated = bool(sample[len(sample) * 3 // 10] == sample[-1] >= full_scale_adu)

    levels = _filled(_trimmed_means(image, 0.2, 0.8), middle)
    dome = _parabola(levels)[:, None] + _parabola(levels.T)
    image -= enlarged(sky_under(levels, dome), image.shape)
    return Flat(image, least_adu, has_gaps, saturated, levels, dome, border_adu)


def sky_under(levels: np.ndarray, dome: np.ndarray) -> np.ndarray:
    """The sky of the cells that have these levels, for `enlarged`."""
    # A median over cells passes over a spot of 30 px. It would bend a slope or a dome, so those are taken out first.
    sky = dome + _median_of_neighbours(levels - dome)
    # What is left all over the picture is cloud, and what is left in one place is an object.
    rest = levels - sky
    limit = 2 * _middle(np.abs(rest), 2 / 3)
    sky += cv2.medianBlur(np.minimum(np.maximum(rest, -limit), limit), 3)
    return 2 * _padded(sky, cv2.BORDER_REPLICATE) - _padded(sky, cv2.BORDER_REFLECT_101)


def unwrap(pixels: np.ndarray) -> np.ndarray:
    """Unsigned pixels that were stored as signed turn negative in the core of a bright spot."""
    if pixels.dtype.kind != "i" or pixels.dtype.itemsize != 2 or pixels.min() >= 0 or pixels.max() < 2**13:
        return pixels
    low, middle = np.quantile(pixels[::3, ::3], (0.16, 0.5))
    return pixels + 2**16 * (pixels < min(middle - 10 * (middle - low), 0))


def normalise(flat: Flat) -> Whitened:
    """The noise is taken from differences, which neither cloud nor a wide spot enlarges."""
    image = flat.image
    lag = min(LAG_PX, image.shape[1] - 1)
    rows = 2 if image.size < _LARGE_PX else 4
    steps = np.abs(image[::rows, lag:] - image[::rows, : image.shape[1] - lag])
    noises = _filled(_trimmed_means(steps, 0.0, 0.75, CELL_PX // rows) / np.float32(_TRIMMED_STEP), 0.0)
    least_adu = flat.least_noise_adu
    if _middle(noises) < 2 * least_adu:
        # A clipped or compressed sky is mostly flat, with rare, large noise, which only the tail shows.
        least_adu = max(least_adu, _middle(_filled(_trimmed_means(steps, 0.95, 0.99, CELL_PX), 0.0)) / _TAIL_STEP)
    noise_adu = max(_middle(noises), least_adu)
    noises = np.maximum(_median_of_neighbours(noises), max(least_adu, 0.5 * noise_adu))
    gains = _padded(1 / noises, cv2.BORDER_REPLICATE)
    image = image * enlarged(gains, image.shape)
    if noise_adu < 2 * least_adu:
        image += np.float32(SEEN)
    if flat.has_gaps:
        cv2.patchNaNs(image, 0)
    # Counted pixels cannot be so far above their noise.
    if flat.least_noise_adu < _ROUNDING_NOISE:
        np.clip(image, -LARGEST, LARGEST, out=image)
    return Whitened(image, noise_adu, gains)


def spread(values: np.ndarray) -> float:
    """A standard deviation that a minority of bright pixels does not change, from a sample of the values."""
    sample = np.sort(values.ravel()[:: (values.size // SAMPLES) | 1])
    if len(sample) < 10:
        return 0.0
    # Means around two quantiles, because single ones jump where the values are whole numbers.
    tenth = len(sample) // 10
    return float(sample[-3 * tenth : -tenth].sum() - sample[tenth : 3 * tenth].sum()) / (2 * tenth) / _GAUSSIAN_SPAN


def _is_border(sample: np.ndarray, lit: np.ndarray) -> bool:
    """Whether the lowest value fills a border or surrounds a subframe. A clipped sky has no gap above that value."""
    if not 0.02 * len(sample) < len(lit) < 0.99 * len(sample):
        return False
    darkest, dark = lit[len(lit) // 50], lit[len(lit) // 6]
    return bool(lit[-1] > lit[len(lit) // 2] and darkest - sample[0] > dark - darkest + 1.5 * _step_adu(lit))


def _step_adu(sample: np.ndarray) -> float:
    """The converter's step, if the values of a sorted sample come in heaps."""
    inner = sample[len(sample) // 200 : len(sample) - len(sample) // 200]
    steps = (inner[1:] - inner[:-1])[inner[1:] > inner[:-1]]
    return float(steps.min()) if len(steps) else 0.0


def _trimmed_means(image: np.ndarray, low: float, high: float, tall: int = CELL_PX) -> np.ndarray:
    """Of cells centred on the picture. Unlike a median, this resolves less than one count of an 8-bit camera."""
    (rows, top, tall), (columns, left, wide) = _cells(image.shape[0], tall), _cells(image.shape[1], CELL_PX)
    inner = image[top : top + rows * tall, left : left + columns * wide].reshape(rows, tall, columns, wide)
    # Sorting is most of the cost, so a large picture gives only two rows in four: both fields, if it is interlaced.
    if image.size >= _LARGE_PX and tall == CELL_PX:
        inner = inner.reshape(rows, tall // 4, 4, columns, wide)[:, :, 1:3].transpose(0, 1, 3, 2, 4)
    cells = inner.swapaxes(1, 2).copy().reshape(rows * columns, -1)
    cells.sort()
    if np.isnan(cells[:, -1]).any():
        counts = np.count_nonzero(cells == cells, axis=1, keepdims=True)
        ranks = np.arange(cells.shape[1]) + 0.5
        inside = (low * counts <= ranks) & (ranks < high * counts)
        means = np.where(inside, cells, 0).sum(axis=1, dtype=float) / np.maximum(inside.sum(axis=1), 1)
        return np.where(4 * counts[:, 0] > cells.shape[1], means, np.nan).astype(np.float32).reshape(rows, columns)
    first = int(low * cells.shape[1])
    kept = cells[:, first : max(round(high * cells.shape[1]), first + 1)]
    means = kept @ np.full(kept.shape[1], 1 / kept.shape[1], np.float32)
    # Rounding must not lift a flat sky off its level.
    return np.minimum(np.maximum(means, kept[:, 0]), kept[:, -1]).reshape(rows, columns)


def _cells(length_px: int, cell_px: int) -> tuple[int, int, int]:
    """How many cells fit along one side, where the first begins, and their size."""
    size_px = min(cell_px, length_px)
    return length_px // size_px, length_px % size_px // 2, size_px


def _filled(grid: np.ndarray, otherwise: float) -> np.ndarray:
    """Each cell that the camera does not see takes the value of the nearest one that it does."""
    unseen = np.isnan(grid)
    if not unseen.any():
        return grid
    if unseen.all():
        return np.full_like(grid, otherwise)
    nearest = cv2.distanceTransformWithLabels(unseen.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    return grid[~unseen][nearest.astype(np.intp) - 1]


def _parabola(grid: np.ndarray) -> np.ndarray:
    """How most columns of the grid run, as a value for each row."""
    lag, rows = max(len(grid) // 3, 1), np.arange(len(grid), dtype=np.float32) - (len(grid) - 1) / 2
    far, near = (_middle(grid[2 * n :] - 2 * grid[n:-n] + grid[: -2 * n]) / (2 * n**2) for n in (lag, 1))
    # A dome bends from each cell to the next. A flat field in a dark stop only seems to, from afar.
    bend = rows**2 * (lag > 1 and math.copysign(min(abs(far), 2 * abs(near)), far))
    rest = grid - bend[:, None]
    return bend + _middle(rest[lag:] - rest[:-lag]) * rows / lag


def _middle(grid: np.ndarray, share: float = 0.5) -> float:
    values = grid.flatten()
    values.sort()
    return values.item(int(share * grid.size)) if grid.size else 0.0


def _median_of_neighbours(grid: np.ndarray) -> np.ndarray:
    return cv2.medianBlur(cv2.copyMakeBorder(grid, 2, 2, 2, 2, cv2.BORDER_REFLECT_101), 5)[2:-2, 2:-2]


def _padded(grid: np.ndarray, border: int) -> np.ndarray:
    return cv2.copyMakeBorder(grid, 1, 1, 1, 1, border)


def enlarged(grid: np.ndarray, shape: tuple[int, ...], tall_px: int = CELL_PX) -> np.ndarray:
    """From cells to pixels. The grid is centred on the picture, and reaches a cell beyond it."""
    large = cv2.resize(grid, None, fx=CELL_PX, fy=tall_px, interpolation=cv2.INTER_LINEAR)
    top, left = ((length - side + 1) // 2 for length, side in zip(large.shape, shape, strict=True))
    return large[top : top + shape[0], left : left + shape[1]]
