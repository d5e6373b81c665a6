"""Frames of a colour sensor. Interpolating the colours would smear a faint spot, so the mosaic stays as it is."""

import numpy as np


def level_mosaic(pixels: np.ndarray) -> np.ndarray:
    """Raise the sky of each Bayer colour to that of the brightest. The chequer would otherwise count as noise."""
    if min(pixels.shape) < 2:
        return pixels
    step = 2 * max(min(pixels.shape) // 128, 1)
    phases = [(row, column) for row in (0, 1) for column in (0, 1)]
    skies = [np.median(np.nan_to_num(pixels[row::step, column::step])) for row, column in phases]
    raised = np.subtract(max(skies), skies).round(9 if pixels.dtype.kind == "f" else 0).astype(pixels.dtype)
    ceiling = np.inf if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    levelled = np.empty_like(pixels)
    for row in (0, 1):
        lift = np.tile(raised[2 * row : 2 * row + 2], pixels.shape[1] // 2 + 1)[: pixels.shape[1]]
        np.minimum(pixels[row::2], ceiling - lift, out=levelled[row::2])
        levelled[row::2] += lift
    return levelled
