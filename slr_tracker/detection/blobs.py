"""The full-frame detector: matched filters an octave apart, and the blobs that they show."""

import math
from typing import NamedTuple

import numpy as np

from slr_tracker.detection.imaging.box import box_mean
from slr_tracker.detection.imaging.whiten import SAMPLES, spread
from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.scan import BAND_ROWS, above, above_crests, touching
from slr_tracker.detection.spot import FOOTPRINT, GLARE_WIDTHS, NARROWEST_PX, glare, glaring

BLOB = np.dtype([*FOOTPRINT.descr, ("width_px", "f8")])
FINEST_PX = 1.2
_LARGEST_BINS = 1500
_PARTS, _BINS, _BINS_PER_SIGMA = 4, 128, 16
_THIS, _EARLIER = 1, 2
LARGEST_EXCESS = 3.0
# A Gaussian cut at half height, and weighted by what is left, has 0.217 of its variance.
# Taking away the surroundings narrows it further.
_CUT_VARIANCE = 0.19


class Octave(NamedTuple):
    image: np.ndarray
    """Whitened, and binned by a power of two."""
    evidence: np.ndarray
    """The matched filter's signal at each of its pixels."""
    crests: np.ndarray
    """Of the evidence, for `above_crests`."""
    roughness: float
    """The noise of that from place to place, to which cloud, text and the beam add."""


def matched(image: np.ndarray, width_px: float) -> np.ndarray:
    """The filtered picture, whose noise is 1 if the pixels are whitened and independent.

    The filter has seven taps, so wider spots than 1.5 px need a binned picture.
    """
    return _matched_and_crests(image, width_px, None)[0]


def _matched_and_crests(image: np.ndarray, width_px: float, halved: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if halved is None:
        halved = binned(image) if min(image.shape) > 1 else np.zeros((1, 1), np.float32)
    # Taking away the surroundings costs 3% of the signal, and removes what is left of the sky.
    side_bins = math.ceil(7 * width_px) | 1
    return _filtered(image, box_mean(halved, side_bins), width_px, 2 * side_bins)


@kernel
def _filtered(image: np.ndarray, around: np.ndarray, width_px: float, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """One pass, with the last rows kept in the cache. Beyond the picture is sky."""
    (height, width), bell = image.shape, np.exp(-0.5 * (np.arange(4) / width_px) ** 2)
    energy, total = 2 * (bell * bell).sum() - 1, 2 * bell.sum() - 1
    bell /= (energy**2 - total**4 / side_px**2) ** 0.25
    b0, b1, b2, b3 = np.float32(bell[0]), np.float32(bell[1]), np.float32(bell[2]), np.float32(bell[3])
    evidence, ring = np.empty_like(image), np.zeros((8, width), np.float32)
    rest, level = np.zeros(width + 6, np.float32), np.zeros(width + 2, np.float32)
    crests = np.zeros((-(-height // BAND_ROWS), width), np.float32)
    for y in range(height + 3):
        new = ring[y % 8]
        if y % 2 == 0 and y // 2 < len(around):
            bins = around[y // 2]
            for x in range(len(bins)):
                level[2 * x] = level[2 * x + 1] = bins[x] * np.float32(0.5)
            level[2 * len(bins) :] = level[2 * len(bins) - 1]
        if y < height:
            row = image[y]
            for x in range(width):
                rest[x + 3] = row[x] - level[x]
            for x in range(width):
                near, far = rest[x + 2] + rest[x + 4], rest[x + 1] + rest[x + 5]
                new[x] = b0 * rest[x + 3] + b1 * near + b2 * far + b3 * (rest[x] + rest[x + 6])
        else:
            new[:] = 0
        if y >= 3:
            r1, r2, r3, out = ring[(y - 1) % 8], ring[(y - 2) % 8], ring[(y - 3) % 8], evidence[y - 3]
            r4, r5, r6 = ring[(y - 4) % 8], ring[(y - 5) % 8], ring[(y - 6) % 8]
            for x in range(width):
                out[x] = b0 * r3[x] + b1 * (r2[x] + r4[x]) + b2 * (r1[x] + r5[x]) + b3 * (new[x] + r6[x])
            highest = crests[(y - 3) // BAND_ROWS]
            for x in range(width):
                # Without the addition this becomes a masked store, which is slow on AMD's processors.
                highest[x] = max(highest[x], out[x]) + np.float32(0)
    return evidence, crests


@kernel
def binned(image: np.ndarray) -> np.ndarray:
    """Two by two, and still whitened."""
    halved = np.empty((image.shape[0] // 2, image.shape[1] // 2), np.float32)
    for y in range(len(halved)):
        upper, lower, row = image[2 * y], image[2 * y + 1], halved[y]
        for x in range(len(row)):
            row[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) * np.float32(0.5)
    return halved


def filter_octaves(image: np.ndarray, count: int = 4, calm_share: float = 0.5) -> list[Octave]:
    """The roughness is that which `calm_share` of the picture stays under."""
    octaves: list[Octave] = []
    images = [image]
    while len(images) < count and min(images[-1].shape) >= 8:
        images.append(binned(images[-1]))
    for image, halved in zip(images, [*images[1:], None], strict=True):
        evidence, crests = _matched_and_crests(image, FINEST_PX, halved)
        # In a coarse picture of few pixels, one wide spot would pass for roughness.
        most = octaves[-1].roughness * (1.3 + min(image.size, SAMPLES) / 1000) if octaves else LARGEST_EXCESS
        octaves.append(Octave(image, evidence, crests, min(max(_roughness(evidence, image, calm_share), 1.0), most)))
    return octaves


@kernel
def _roughness(evidence: np.ndarray, image: np.ndarray, calm_share: float) -> float:
    (height, width), found, count = image.shape, np.ones(_PARTS**2), 0
    for part in range(_PARTS**2):
        row, column = divmod(part, _PARTS)
        top, bottom = row * height // _PARTS, (row + 1) * height // _PARTS
        left, right = column * width // _PARTS, (column + 1) * width // _PARTS
        sample = seen_sample(evidence[top:bottom, left:right], image[top:bottom, left:right], SAMPLES // _PARTS**2)
        if len(sample) > 10:
            found[count], count = _bright_side(sample), count + 1
    return np.sort(found[: max(count, 1)])[int(calm_share * count)]


@kernel
def _bright_side(sample: np.ndarray) -> float:
    """A standard deviation, from the mean of the values between the 70th and 90th percentile: each star digs a moat."""
    counts = np.zeros(_BINS + 1)
    for value in sample:
        counts[int(min(max(value * _BINS_PER_SIGMA + 0.5, 0), _BINS))] += 1
    total, below, low, high = 0.0, 0.0, 0.7 * len(sample), 0.9 * len(sample)
    for n in range(len(counts)):
        total += n / _BINS_PER_SIGMA * max(min(below + counts[n], high) - max(below, low), 0)
        below += counts[n]
    return total / max(high - low, 1e-9) / 0.857


@kernel
def seen_sample(values: np.ndarray, image: np.ndarray, about: int) -> np.ndarray:
    """What the camera does not see is exactly 0 in `image`."""
    step, count = max(round(math.sqrt(image.size / about)), 1), 0
    sample = np.empty((image.shape[0] // step + 1) * (image.shape[1] // step + 1), np.float32)
    for y in range(0, image.shape[0], step):
        for x in range(0, image.shape[1], step):
            sample[count] = values[y, x]
            count += image[y, x] != 0
    return sample[:count]


def excess_noise(image: np.ndarray, before: np.ndarray | None) -> float:
    """How much noisier a spot's signal is than independent pixels would make it, from two frames' third octaves."""
    earlier = before if before is not None and before.shape == image.shape else np.roll(image, 1, axis=1)
    return min(max(spread(seen_sample(image - earlier, image, SAMPLES)) / math.sqrt(2), 1.0), LARGEST_EXCESS)


def find_blobs(octaves: list[Octave], least_snr: float, most: int, excess: float = 1.0) -> np.ndarray:
    """Each source once, at the octave that shows it best. Brightest first; `id` is the octave."""
    found = np.zeros(most * len(octaves), BLOB)
    count = 0
    for octave, (_, evidence, crests, roughness) in enumerate(octaves):
        peaks = _peaks_among(evidence, above_crests(evidence, crests, least_snr * max(roughness, excess)))
        count += _flood(evidence, peaks, octave, found[count : count + most])
    found = found.take(np.argsort(-found["snr"][:count], kind="stable"))
    found = found.compress(_distinct(found))[:most]
    found["snr"] /= excess
    return found


def find_peaks(image: np.ndarray, least: float) -> np.ndarray:
    """Flat indices of the local maxima above `least`, highest first. The outermost pixels do not count."""
    return _peaks_among(image, above(image, least))


@kernel
def _peaks_among(image: np.ndarray, index: np.ndarray) -> np.ndarray:
    width, flat, count = image.shape[1], image.ravel(), 0
    for place in index:
        highest = width < place < len(flat) - width - 1 and flat[place - 1] < flat[place] >= flat[place + 1]
        for step in (width, width - 1, width + 1):
            highest = highest and flat[place] > flat[place - step] and flat[place] >= flat[place + step]
        highest = highest and 0 < place % width < width - 1
        index[count] = place
        count += highest
    return index[np.argsort(-flat[index[:count]], kind="mergesort")]


@kernel
def _flood(evidence: np.ndarray, peaks: np.ndarray, octave: int, blobs: np.ndarray) -> int:
    """Describe each peak with all that is above half its height, so that a trail or a ring is one blob.

    A peak that is joined to a higher one is left out. Returns how many of `blobs` have been filled.
    """
    (height, width), bin_px, count, flat = evidence.shape, 2**octave, 0, evidence.ravel()
    owner, queue = np.zeros(evidence.size, np.uint8), np.empty((_LARGEST_BINS + 4, 2), np.int64)
    for peak in peaks:
        if owner[peak] or count == len(blobs):
            continue
        (top, left), half, alone, taken, queued = divmod(peak, width), flat[peak] / 2, True, 0, 1
        queue[0, 0], queue[0, 1], owner[peak] = top, left, _THIS
        total, mean, square, skew = 0.0, 0j, 0.0, 0j
        while taken < queued < _LARGEST_BINS:
            row, column, taken = queue[taken, 0], queue[taken, 1], taken + 1
            weight, dx, dy = flat[row * width + column] - half, column - left, row - top
            total, mean = total + weight, mean + complex(weight * dx, weight * dy)
            square += weight * (dx * dx + dy * dy)
            skew += complex(weight * (dx * dx - dy * dy), weight * (2 * dx * dy))
            for side in range(4):
                j, i = row + (side == 1) - (side == 0), column + (side == 3) - (side == 2)
                place = np.uint64(j * width + i)
                if 0 <= j < height and 0 <= i < width and flat[place] > half:
                    if owner[place] == 0:
                        queue[queued, 0], queue[queued, 1], owner[place] = j, i, _THIS
                        queued += 1
                    alone &= owner[place] == _THIS
        for n in range(queued):
            owner[queue[n, 0] * width + queue[n, 1]] = _EARLIER
        if alone:
            mean, blob, count = mean / total, blobs[count], count + 1
            square, skew = square / total - mean.real**2 - mean.imag**2, skew / total - mean * mean
            blob["id"], blob["snr"] = octave, 2 * half
            blob["place_px"] = (complex(left, top) + mean + (0.5 + 0.5j)) * bin_px - (0.5 + 0.5j)
            across = math.sqrt(max((square - abs(skew)) / 2 / _CUT_VARIANCE - FINEST_PX**2, NARROWEST_PX**2))
            along = math.sqrt(max((square + abs(skew)) / 2 / _CUT_VARIANCE - FINEST_PX**2, NARROWEST_PX**2))
            blob["across_px"], blob["trail_px"] = across * bin_px, np.sqrt(12 * skew) * bin_px
            blob["width_px"] = min(math.sqrt(across * along), 1.6 * FINEST_PX) * bin_px
    return count


@kernel
def _distinct(blobs: np.ndarray) -> np.ndarray:
    """Which blobs are more than a part of a brighter one, or the same one in another octave."""
    distinct, squares, near = np.zeros(len(blobs), np.bool_), glaring(blobs), np.empty(len(blobs), np.int64)
    kept, count = np.empty(len(blobs), np.int64), 0
    for n in range(len(blobs)):
        place_px, filter_px = blobs[n]["place_px"], FINEST_PX * (1 << blobs[n]["id"])
        for k in near[: touching(squares, count, place_px, GLARE_WIDTHS * filter_px, near)]:
            if blobs[n]["snr"] < 2.5 * glare(blobs[kept[k]], place_px, filter_px):
                break
        else:
            # The squares of those that are kept move up to the front.
            for row in range(3):
                squares[row, count] = squares[row, n]
            distinct[n], kept[count], count = True, n, count + 1
    return distinct
