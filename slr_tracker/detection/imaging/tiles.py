"""The networks' input: small squares of a picture. Training and detection share this code."""

import numpy as np

from slr_tracker.detection.imaging.spikes import correct_spikes
from slr_tracker.detection.imaging.whiten import whiten

Window = tuple[slice, slice]
_WIDEST_IN_TILE_PX = 2.5


def prepare(pixels: np.ndarray, kind: str) -> np.ndarray:
    """A whole picture, ready to be cut. `kind` is `whitened` for station frames, `grey` or `colour` for photographs."""
    if kind == "colour":
        pixels = pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
    elif pixels.ndim == 3:
        pixels = pixels.mean(axis=2, dtype=np.float32) / (257 if pixels.dtype == np.uint16 and kind == "grey" else 1)
    if kind != "whitened":
        return pixels.astype(np.float32) / 257 if pixels.dtype == np.uint16 else np.nan_to_num(pixels)
    image = whiten(pixels).image
    correct_spikes(image)
    return image


def cut(image: np.ndarray, x: float, y: float, side_px: int) -> tuple[np.ndarray, int, int]:
    """The square around (x, y), with 0 (sky) beyond the picture, and the column and row of its first pixel."""
    left, top = round(x) - side_px // 2, round(y) - side_px // 2
    tile = np.zeros((side_px, side_px, *image.shape[2:]), np.float32)
    part = image[max(top, 0) : max(top + side_px, 0), max(left, 0) : max(left + side_px, 0)]
    row, column = max(-top, 0), max(-left, 0)
    tile[row : row + part.shape[0], column : column + part.shape[1]] = part
    return tile, left, top


def window_around(shape: tuple[int, ...], x: float, y: float, side_px: int) -> Window:
    """The square centred on (x, y), pushed inside the frame."""
    top, left = (max(min(round(c) - side_px // 2, size - side_px), 0) for c, size in zip((y, x), shape, strict=True))
    return slice(top, min(top + side_px, shape[0])), slice(left, min(left + side_px, shape[1]))


def shrinking(width_px: float) -> float:
    """The factor by which a spot of this sigma is shrunk for the network, in training and tracking alike."""
    return max(width_px / _WIDEST_IN_TILE_PX, 1.0)


def network_input(tiles: np.ndarray, kind: str = "whitened") -> np.ndarray:
    """Tiles of prepared pictures as float32 (n, channels, side, side)."""
    tiles = np.ascontiguousarray(np.moveaxis(tiles, 3, 1)) if tiles.ndim == 4 else tiles[:, None]
    if kind == "whitened":
        # Linear in the noise, logarithmic above it.
        return np.arcsinh(tiles * np.float32(0.5))
    return (tiles - tiles.mean(axis=(1, 2, 3), keepdims=True)) / np.float32(32)
