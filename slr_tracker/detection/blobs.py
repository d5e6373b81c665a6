"""The full-frame detector: matched filters an octave apart, and the blobs that they show."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from slr_tracker.detection.imaging.whiten import spread
from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.spot import FOOTPRINT, NARROWEST_PX, glare

BLOB = np.dtype([*FOOTPRINT.descr, ("width_px", "f8")])
FINEST_PX = 1.2
_LARGEST_BINS, _LARGE_PX = 1500, 100_000
LARGEST_EXCESS = 3.0
# A Gaussian cut at half height, and weighted by what is left, has 0.217 of its variance.
# Taking away the surroundings narrows it further.
_CUT_VARIANCE = 0.19


class Octave(NamedTuple):
    image: np.ndarray
    """Whitened, and binned by a power of two."""
    evidence: np.ndarray
    """The matched filter's signal at each of its pixels."""
    roughness: float
    """The noise of that from place to place, to which cloud, text and the beam add."""


def matched(image: np.ndarray, width_px: float, halved: np.ndarray | None = None) -> np.ndarray:
    """The filtered picture, whose noise is 1 if the pixels are whitened and independent. `halved` saves time."""
    bell = cv2.getGaussianKernel(2 * math.ceil(2.4 * width_px) + 1, width_px, cv2.CV_32F)
    # Taking away the surroundings costs 3% of the signal, and removes what is left of the sky.
    side_px = 2 * math.ceil(7 * width_px) + 1
    scale = 1 / math.sqrt(float(np.vdot(bell, bell)) ** 2 - 1 / side_px**2)
    if halved is None:
        rest = cv2.blur(image, (side_px, side_px))
    else:
        rest = cv2.resize(cv2.blur(halved, (side_px // 2 | 1,) * 2) / 2, image.shape[::-1])
    cv2.subtract(image, rest, rest)
    return cv2.sepFilter2D(rest, -1, bell * np.float32(scale), bell, borderType=cv2.BORDER_CONSTANT)


def binned(image: np.ndarray) -> np.ndarray:
    """Two by two, and still whitened."""
    rows, columns = image.shape[0] // 2, image.shape[1] // 2
    halved = cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
    halved *= 2
    return halved


def filter_octaves(image: np.ndarray, count: int = 4) -> list[Octave]:
    octaves: list[Octave] = []
    images = [image]
    while len(images) < count and min(images[-1].shape) >= 8:
        images.append(binned(images[-1]))
    for image, halved in zip(images, [*images[1:], None], strict=True):
        evidence = matched(image, FINEST_PX, halved if image.size > _LARGE_PX else None)
        step = max(round(math.sqrt(image.size / 4000)), 1)
        # What the camera does not see is exactly 0. Only the bright side counts, since each star digs a moat.
        sample = np.sort(evidence[::step, ::step][image[::step, ::step] != 0])
        upper = sample[len(sample) * 7 // 10 : len(sample) * 9 // 10]
        # In a coarse picture of few pixels, one wide spot would pass for roughness.
        most = octaves[-1].roughness * (1.3 + len(sample) / 1000) if octaves else LARGEST_EXCESS
        octaves.append(Octave(image, evidence, min(max(float(upper.sum()) / max(len(upper), 1) / 0.857, 1.0), most)))
    return octaves


def excess_noise(image: np.ndarray, before: np.ndarray | None) -> float:
    """How much noisier a spot's signal is than independent pixels would make it, from two frames' third octaves."""
    earlier = before if before is not None and before.shape == image.shape else np.roll(image, 1, axis=1)
    return min(max(spread((image - earlier)[image != 0]) / math.sqrt(2), 1.0), LARGEST_EXCESS)


def find_blobs(octaves: list[Octave], least_snr: float, most: int, excess: float = 1.0) -> np.ndarray:
    """Each source once, at the octave that shows it best. Brightest first; `id` is the octave."""
    found = np.zeros(most * len(octaves), BLOB)
    count = 0
    for octave, (_, evidence, roughness) in enumerate(octaves):
        count += _flood(
            evidence, find_peaks(evidence, least_snr * max(roughness, excess)), octave, found[count : count + most]
        )
    found = found.take(np.argsort(-found["snr"][:count], kind="stable"))
    found = found.compress(_distinct(found))[:most]
    found["snr"] /= excess
    return found


def find_peaks(image: np.ndarray, least: float) -> np.ndarray:
    """Flat indices of the local maxima above `least`, highest first. The outermost pixels do not count."""
    index = _maxima(image, np.flatnonzero(image > np.float32(least)))
    return index[np.argsort(-image.take(index), kind="stable")]


@kernel
def _maxima(image: np.ndarray, index: np.ndarray) -> np.ndarray:
    (height, width), flat, count = image.shape, image.ravel(), 0
    for place in index:
        row, column = divmod(place, width)
        highest = 0 < row < height - 1 and 0 < column < width - 1
        for step in (1, width, width - 1, width + 1):
            highest = highest and flat[place] > flat[place - step] and flat[place] >= flat[place + step]
        index[count] = place
        count += highest
    return index[:count]


@kernel
def _flood(evidence: np.ndarray, peaks: np.ndarray, octave: int, blobs: np.ndarray) -> int:
    """Describe each peak with all that is above half its height, so that a trail or a ring is one blob.

    A peak that is joined to a higher one is left out. Returns how many of `blobs` have been filled.
    """
    (height, width), bin_px, count = evidence.shape, 2**octave, 0
    owner, queue = np.zeros((height, width), np.uint16), np.empty((_LARGEST_BINS + 4, 2), np.int64)
    for number in range(min(len(peaks), 65000)):
        top, left = divmod(peaks[number], width)
        if owner[top, left] or count == len(blobs):
            continue
        half, alone, taken, queued = evidence[top, left] / 2, True, 0, 1
        queue[0, 0], queue[0, 1], owner[top, left] = top, left, number + 1
        total, mean, square, skew = 0.0, 0j, 0.0, 0j
        while taken < queued < _LARGEST_BINS:
            row, column = queue[taken, 0], queue[taken, 1]
            weight, away, taken = evidence[row, column] - half, complex(column - left, row - top), taken + 1
            total, mean = total + weight, mean + weight * away
            square, skew = square + weight * (away.real**2 + away.imag**2), skew + weight * away * away
            for j, i in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
                if 0 <= j < height and 0 <= i < width and evidence[j, i] > half:
                    if owner[j, i] == 0:
                        queue[queued, 0], queue[queued, 1], owner[j, i] = j, i, number + 1
                        queued += 1
                    alone &= owner[j, i] == number + 1
        if alone:
            mean, blob, count = mean / total, blobs[count], count + 1
            square, skew = square / total - abs(mean) ** 2, skew / total - mean * mean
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
    kept, count = np.empty(len(blobs), np.int64), 0
    distinct = np.ones(len(blobs), np.bool_)
    for n in range(len(blobs)):
        place_px, filter_px = blobs[n]["place_px"], FINEST_PX * 2.0 ** blobs[n]["id"]
        for k in range(count):
            if blobs[n]["snr"] < 2.5 * glare(blobs[kept[k]], place_px, filter_px):
                distinct[n] = False
                break
        kept[count], count = n, count + distinct[n]
    return distinct
