"""Remove the offset that a sensor's readout adds to each row anew in every frame."""

import numpy as np

from slr_tracker.detection.kernel import kernel

_SAMPLE_COLUMNS, _SAMPLE_ROWS = 64, 100


def remove_banding(image: np.ndarray) -> None:
    """In place, on a whitened picture. One without banding is left alone, since its row means hold a little signal."""
    if variance := _banding_variance(image):
        _level_rows(image, variance)


@kernel
def _banding_variance(image: np.ndarray) -> float:
    """From row to row the sky and the stars hardly change, and banding does."""
    (height, width), three = image.shape, np.float32(3)
    rows = range(0, height - 1, max(height // _SAMPLE_ROWS, 1))
    columns, steps = range(0, width, max(width // _SAMPLE_COLUMNS, 1)), np.zeros(max(len(rows), 1), np.float32)
    for n, y in enumerate(rows):
        step = np.float32(0)
        for x in columns:
            step += min(max(image[y + 1, x], -three), three) - min(max(image[y, x], -three), three)
        steps[n] = abs(step) / len(columns)
    variance = (1.05 * np.sort(steps)[len(steps) // 2]) ** 2 - 1 / len(columns)
    return variance if variance >= 1.2 / len(columns) else 0.0


@kernel
def _level_rows(image: np.ndarray, variance: float) -> None:
    """What the camera does not see stays exactly 0."""
    for y in range(len(image)):
        # In whole numbers, whose sum the compiler may take in any order.
        row, total, count = image[y], np.int64(0), 0
        for x in range(len(row)):
            is_sky = (abs(row[x]) < 3) & (row[x] != 0)
            total, count = total + np.int32((row[x] if is_sky else np.float32(0)) * np.float32(4096)), count + is_sky
        offset = np.float32(total / 4096 / (max(count, 1) + 1 / variance))
        for x in range(len(row)):
            row[x] = row[x] - offset if row[x] != 0 else row[x]
