"""Find the few among many. Each search counts a chunk with vector instructions, and looks into it only if need be."""

import numpy as np

from slr_tracker.detection.kernel import kernel

_CHUNK = 64
BAND_ROWS = 8
"""A picture's crests are the highest values in each column of each band of so many rows."""


@kernel
def above(image: np.ndarray, least: float) -> np.ndarray:
    """The flat indices of the pixels over `least`."""
    flat, limit = image.ravel(), np.float32(least)
    counts = np.empty(-(-len(flat) // _CHUNK), np.int32)
    for chunk in range(len(counts)):
        count, first = np.int32(0), np.uint64(chunk * _CHUNK)
        for i in range(min(_CHUNK, len(flat) - chunk * _CHUNK)):
            count = np.int32(count + (flat[first + np.uint64(i)] > limit))
        counts[chunk] = count
    index, found = np.empty(counts.sum() + 1, np.int64), 0
    for chunk in range(len(counts)):
        if counts[chunk]:
            for place in range(chunk * _CHUNK, min((chunk + 1) * _CHUNK, len(flat))):
                index[found] = place
                found += flat[place] > limit
    return index[:found]


@kernel
def above_crests(image: np.ndarray, crests: np.ndarray, least: float) -> np.ndarray:
    """The same pixels, band by band, without reading the picture where its crests are lower."""
    columns, width, limit, found = above(crests, least), image.shape[1], np.float32(least), 0
    index = np.empty(BAND_ROWS * len(columns) + 1, np.int64)
    for column in columns:
        band, x = divmod(column, width)
        for y in range(band * BAND_ROWS, min((band + 1) * BAND_ROWS, len(image))):
            index[found] = y * width + x
            found += image[y, x] > limit
    return index[:found]


@kernel
def squares_around(places_px: np.ndarray, reaches_px: np.ndarray) -> np.ndarray:
    """For `touching`. Each is a pixel larger than asked, which covers all rounding."""
    squares = np.empty((3, len(places_px)), np.float32)
    for n in range(len(places_px)):
        squares[0, n], squares[1, n], squares[2, n] = places_px[n].real, places_px[n].imag, reaches_px[n] + 1
    return squares


@kernel
def touching(squares: np.ndarray, among: int, place_px: complex, reach_px: float, found: np.ndarray) -> int:
    """How many of the first `among` squares touch the one around this place. Their indices go to `found`, in order."""
    x, y, reach, count = np.float32(place_px.real), np.float32(place_px.imag), np.float32(reach_px), 0
    near = np.empty(among + 8, np.uint8)
    near[among:] = 0
    for k in range(among):
        near[k] = (abs(squares[0, k] - x) < squares[2, k] + reach) & (abs(squares[1, k] - y) < squares[2, k] + reach)
    eights = near[: (among + 7) // 8 * 8].view(np.uint64)
    for n in range(len(eights)):
        if eights[n]:
            for k in range(8 * n, 8 * n + 8):
                if near[k]:
                    found[count], count = k, count + 1
    return count
