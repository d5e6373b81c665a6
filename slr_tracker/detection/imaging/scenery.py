"""Light that stands on the sensor and is no lone spot: the beam, amplifier glow, text, the rim of a field stop."""

from dataclasses import dataclass, field
from typing import Annotated

import cv2
import numpy as np

from slr_tracker.detection.imaging.tiles import Window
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

    def learn(self, mean: np.ndarray, newest: np.ndarray, window: Window, noise_share: float) -> None:
        """From a whitened mean of earlier frames, whose noise is `noise_share`, take what has structure around it."""
        half = cv2.resize(mean, (max(mean.shape[1] // 2, 1), max(mean.shape[0] // 2, 1)), interpolation=cv2.INTER_AREA)
        # The signal that it gives to the filter of a usual spot.
        signal = 5.7 * (cv2.GaussianBlur(half, (0, 0), _SPOT_BINS) - cv2.blur(half, (11, 11)))
        around = ring_mean(np.minimum(signal * signal, 25), _OWN_BINS, _AROUND_BINS)
        # Wiener's gain, with the power taken from the surroundings, so that a lone still spot stays.
        gain = (1 - (3 * noise_share**2 + _WEAKEST_SNR**2) / np.maximum(around, 1e-9)).clip(0, 1)
        self._light[window] = light = mean * cv2.resize(gain, mean.shape[::-1])
        # The path of a star is lit only where the star is, and that changes from look to look.
        lit = _shares(newest, light) > 0.5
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
            self._where = top, bottom, left, right

    def forget(self, window: Window) -> None:
        self._light[window] = 0

    def remove(self, image: np.ndarray, window: Window) -> np.ndarray:
        """From a whitened window of a frame. Where it was bright, the noise is scaled down to 1 again."""
        if self._where is None:
            return image
        inside = tuple(
            slice(max(first - side.start, 0), max(last - side.start, 0))
            for (first, last), side in zip((self._where[:2], self._where[2:]), window, strict=True)
        )
        part, light = image[inside], self._light[window][inside]
        if not part.size:
            return image
        light = light * cv2.resize(_shares(part, light), part.shape[::-1])
        bare, strength = image.copy(), np.abs(light)
        bare[inside] = (part - light) / np.sqrt(1 + strength * (_PHOTON_NOISE + _SHAPE_DOUBT**2 * strength))
        return bare


def ring_mean(image: np.ndarray, inner: int, outer: int) -> np.ndarray:
    """Around each pixel, between two squares."""
    sums = [cv2.boxFilter(image, -1, (side, side), normalize=False) for side in (outer, inner)]
    return (sums[0] - sums[1]) / (outer**2 - inner**2)


def _shares(image: np.ndarray, light: np.ndarray) -> np.ndarray:
    """How much of this light each district of a frame holds: the beam flickers, and goes off."""
    size, district = (-(-image.shape[1] // _PATCH_PX), -(-image.shape[0] // _PATCH_PX)), (_DISTRICT_PATCHES,) * 2
    shared, own = (
        cv2.blur(cv2.resize(x, size, interpolation=cv2.INTER_AREA), district) for x in (image * light, light**2)
    )
    return (shared / (own + 0.002)).clip(0, 4)
