"""Light that stands on the sensor and is no lone spot: the beam, amplifier glow, text, the rim of a field stop."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import cv2
import numpy as np

from slr_tracker.detection.imaging.box import box_mean
from slr_tracker.detection.imaging.known_sky import between_rows
from slr_tracker.detection.imaging.tiles import Window
from slr_tracker.detection.kernel import kernel
from slr_tracker.wire.packing import Array

_SPOT_BINS, _OWN_BINS, _AROUND_BINS = 0.8, 7, 17
_WEAKEST_SNR = 0.2
_PATCH_PX, _DISTRICT_PATCHES = 8, 5
_LEAST_LOOKS, _LEAST_PATCHES = 3, 12
_PHOTON_NOISE, _SHAPE_DOUBT = 0.1, 0.04
"""The variance that light of one standard deviation brings, and the share by which scenery changes its shape."""


@dataclass
class Scenery:
    _light: Annotated[np.ndarray, Array(np.float32, "rows", "columns")]
    _where: tuple[int, int, int, int] | None = None
    """Top, bottom, left and right of all that is lit."""
    _looks: Annotated[np.ndarray, Array(np.uint8, None, None)] = field(
        default_factory=lambda: np.zeros((0, 0), np.uint8)
    )
    """For each patch, how many times running it has been found lit."""

    def learn(
        self, mean: np.ndarray, newest: np.ndarray, stars: np.ndarray, window: Window, noise_share: float
    ) -> None:
        """From a whitened mean of earlier frames, whose noise is `noise_share`, take what has structure around it."""
        half = cv2.resize(mean, (max(mean.shape[1] // 2, 1), max(mean.shape[0] // 2, 1)), interpolation=cv2.INTER_AREA)
        # The signal that it gives to the filter of a usual spot.
        signal = 5.7 * (cv2.GaussianBlur(half, (0, 0), _SPOT_BINS) - box_mean(half, 11))
        around = _ring_mean(np.minimum(signal * signal, 25), _OWN_BINS, _AROUND_BINS)
        # Wiener's gain, with the power taken from the surroundings, so that a lone still spot stays.
        gain = (1 - (3 * noise_share**2 + _WEAKEST_SNR**2) / np.maximum(around, 1e-9)).clip(0, 1)
        self._light[window] = mean * cv2.resize(gain, mean.shape[::-1])
        # The path of a star is lit only where the star is. If that is not known, it still changes from look to look.
        corner = window[0].start, window[1].start
        lit = _shares(_starless(newest, stars, corner), self._light, corner, (0, len(mean), 0, mean.shape[1])) > 0.5
        self._looks = lit * np.minimum((self._looks if self._looks.shape == lit.shape else 0) + np.uint8(1), 99)
        rows, columns = np.nonzero(self._looks >= _LEAST_LOOKS)
        self._where = None
        if len(rows) > _LEAST_PATCHES:
            top, left = (
                side.start + _PATCH_PX * max(at.min() - 1, 0) for side, at in zip(window, (rows, columns), strict=True)
            )
            bottom, right = (
                side.start + _PATCH_PX * (at.max() + 2) for side, at in zip(window, (rows, columns), strict=True)
            )
            self._where = int(top), int(bottom), int(left), int(right)

    def forget(self, window: Window) -> None:
        self._light[window] = 0

    def remove(self, image: np.ndarray, window: Window) -> np.ndarray:
        """From a whitened window of a frame. Where it was bright, the noise is scaled down to 1 again."""
        if self._where is None:
            return image
        corner, (top, bottom, left, right) = (window[0].start, window[1].start), self._where
        part = (
            *(min(max(row - corner[0], 0), image.shape[0]) for row in (top, bottom)),
            *(min(max(column - corner[1], 0), image.shape[1]) for column in (left, right)),
        )
        if part[0] >= part[1] or part[2] >= part[3]:
            return image
        shares = _shares(image, self._light, corner, part)
        return _without(image, self._light, corner, part, cv2.resize(shares, (part[3] - part[2], len(shares))))


def _ring_mean(image: np.ndarray, inner: int, outer: int) -> np.ndarray:
    """Around each pixel, between two squares."""
    return (outer**2 * box_mean(image, outer) - inner**2 * box_mean(image, inner)) / np.float32(outer**2 - inner**2)


def _shares(image: np.ndarray, light: np.ndarray, corner: tuple[int, ...], part: tuple[int, ...]) -> np.ndarray:
    """How much of the sensor's light each district holds: the beam flickers, and goes off.

    `image` begins at the row and column `corner`, and `part` is the top, bottom, left and right that count in it.
    """
    shared, own = (cv2.blur(x, (_DISTRICT_PATCHES,) * 2) for x in _patch_products(image, light, corner, part))
    return (shared / (own + 0.002)).clip(0, 4)


@kernel
def _starless(image: np.ndarray, stars: np.ndarray, corner: tuple[int, ...]) -> np.ndarray:
    rest = image.copy()
    for star in stars:
        x, y = star["place_px"].real - corner[1], star["place_px"].imag - corner[0]
        reach_px = star["across_px"] * math.sqrt(2 * math.log(max(star["snr"], 8))) + 1
        wide, tall = reach_px + abs(star["trail_px"].real) / 2, reach_px + abs(star["trail_px"].imag) / 2
        rest[max(int(y - tall), 0) : max(int(y + tall) + 2, 0), max(int(x - wide), 0) : max(int(x + wide) + 2, 0)] = 0
    return rest


@kernel
def _patch_products(image: np.ndarray, light: np.ndarray, corner: tuple[int, ...], part: tuple[int, ...]) -> np.ndarray:
    """For each patch, the means of picture times light and of light squared."""
    top, bottom, left, right = part
    means = np.zeros((2, -((top - bottom) // _PATCH_PX), -((left - right) // _PATCH_PX)), np.float32)
    shared, own = np.zeros(_PATCH_PX * means.shape[2], np.float32), np.zeros(_PATCH_PX * means.shape[2], np.float32)
    for row in range(means.shape[1]):
        shared[:] = own[:] = 0
        for y in range(top + row * _PATCH_PX, min(top + (row + 1) * _PATCH_PX, bottom)):
            seen, lit = image[y, left:right], light[corner[0] + y, corner[1] + left :]
            for x in range(len(seen)):
                shared[x], own[x] = shared[x] + seen[x] * lit[x], own[x] + lit[x] * lit[x]
        for column in range(means.shape[2]):
            first = second = np.float32(0)
            for x in range(_PATCH_PX):
                first, second = first + shared[column * _PATCH_PX + x], second + own[column * _PATCH_PX + x]
            means[0, row, column], means[1, row, column] = first / _PATCH_PX**2, second / _PATCH_PX**2
    return means


@kernel
def _without(
    image: np.ndarray, light: np.ndarray, corner: tuple[int, ...], part: tuple[int, ...], shares: np.ndarray
) -> np.ndarray:
    """`shares` has a row for each row of patches, and a column for each pixel."""
    (top, bottom, left, right), bare = part, np.empty_like(image)
    photons, doubt, one = np.float32(_PHOTON_NOISE), np.float32(_SHAPE_DOUBT**2), np.float32(1)
    for y in range(len(image)):
        source, row = image[y], bare[y]
        for x in range(len(row)):
            row[x] = source[x]
        if top <= y < bottom:
            upper, lower, weight = between_rows(len(shares), (y - top + 0.5) / _PATCH_PX - 0.5)
            row, lit, first, second = (
                row[left:right],
                light[corner[0] + y, corner[1] + left :],
                shares[upper],
                shares[lower],
            )
            for x in range(len(row)):
                own = lit[x] * (first[x] + weight * (second[x] - first[x]))
                row[x] = np.divide(row[x] - own, np.sqrt(one + abs(own) * (photons + doubt * abs(own))))
    return bare
