"""The network's input: small squares of a whitened picture, with the bright end compressed."""

import numpy as np

NORMALISATION = "whitened-asinh-1"
"""Stored in every model, so that one trained on another kind of input is refused."""


def cut(image: np.ndarray, x: float, y: float, side_px: int) -> tuple[np.ndarray, int, int]:
    """The square around (x, y), with 0 (sky) beyond the picture, and the column and row of its first pixel."""
    left, top = round(x) - side_px // 2, round(y) - side_px // 2
    tile = np.zeros((side_px, side_px), np.float32)
    part = image[max(top, 0) : max(top + side_px, 0), max(left, 0) : max(left + side_px, 0)]
    row, column = max(-top, 0), max(-left, 0)
    tile[row : row + part.shape[0], column : column + part.shape[1]] = part
    return tile, left, top


def network_input(tiles: np.ndarray) -> np.ndarray:
    """(n, side, side) whitened tiles as (n, 1, side, side): linear in the noise, logarithmic above it."""
    return np.arcsinh(tiles * np.float32(0.5))[:, None]
