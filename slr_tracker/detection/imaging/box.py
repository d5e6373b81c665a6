"""The mean of a square around each pixel."""

import numpy as np

from slr_tracker.detection.kernel import kernel


@kernel
def box_mean(image: np.ndarray, side: int) -> np.ndarray:
    """`side` is odd. The picture is mirrored at its edges."""
    (height, width), reach = image.shape, side // 2
    means, sums, share = np.empty_like(image), np.zeros(width), np.float32(1 / side**2)
    row, threes = np.empty(width + 2 * reach, np.float32), np.empty(width + 2 * reach, np.float32)
    for y in range(-reach - 1, reach):
        sums += image[_mirrored(y, height)]
    for y in range(height):
        new, old, inner, out = (
            image[_mirrored(y + reach, height)],
            image[_mirrored(y - reach - 1, height)],
            row[reach:],
            means[y],
        )
        for x in range(width):
            sums[x] += np.float64(new[x]) - old[x]
            inner[x] = np.float32(sums[x]) * share
        for x in range(1, reach + 1):
            row[reach - x], inner[width - 1 + x] = inner[_mirrored(-x, width)], inner[_mirrored(width - 1 + x, width)]
        # Three at a time, which takes a third of the passes.
        for x in range(len(row) - 2):
            threes[x] = row[x] + row[x + 1] + row[x + 2]
        a, b, c, first = threes, threes[3:], threes[6:], 9 * (side >= 9)
        for x in range(width):
            out[x] = a[x] + b[x] + c[x] if first else 0
        while first < side:
            step = 3 if first + 3 <= side else 1
            part, first = (threes if step == 3 else row)[first:], first + step
            for x in range(width):
                out[x] += part[x]
    return means


@kernel
def _mirrored(index: int, length: int) -> int:
    index = abs(index)
    return index if index < length else max(2 * length - 2 - index, 0)
