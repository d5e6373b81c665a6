"""Light that stands on the sensor and is no lone spot: the beam, amplifier glow, text, the rim of a field stop."""

import cv2
import numpy as np

_SPOT_BINS, _OWN_BINS, _AROUND_BINS = 0.8, 7, 17
_WEAKEST_SNR = 0.2
_PATCH_PX = 8
_PHOTON_NOISE, _SHAPE_DOUBT = 0.1, 0.04
"""The variance that light of one standard deviation brings, and the share by which scenery changes its shape."""


def find_scenery(mean: np.ndarray, noise_share: float) -> np.ndarray | None:
    """The part of a whitened mean frame that has structure all around it. `noise_share` is the noise of that mean."""
    half = cv2.resize(mean, (max(mean.shape[1] // 2, 1), max(mean.shape[0] // 2, 1)), interpolation=cv2.INTER_AREA)
    # The signal that it gives to the filter of a usual spot.
    signal = 5.7 * (cv2.GaussianBlur(half, (0, 0), _SPOT_BINS) - cv2.blur(half, (11, 11)))
    around = ring_mean(np.minimum(signal * signal, 25), _OWN_BINS, _AROUND_BINS)
    # Wiener's gain, with the power taken from the surroundings, so that a lone still spot stays.
    gain = (1 - (3 * noise_share**2 + _WEAKEST_SNR**2) / np.maximum(around, 1e-9)).clip(0, 1)
    return mean * cv2.resize(gain, mean.shape[::-1]) if gain.max() > 0.5 else None


def ring_mean(image: np.ndarray, inner: int, outer: int) -> np.ndarray:
    """Around each pixel, between two squares."""
    return (cv2.blur(image, (outer, outer)) * outer**2 - cv2.blur(image, (inner, inner)) * inner**2) / (
        outer**2 - inner**2
    )


def remove_scenery(image: np.ndarray, scenery: np.ndarray) -> np.ndarray:
    """The beam flickers, and a star has left its path in the mean, so each district's share is fitted anew."""
    size = -(-image.shape[1] // _PATCH_PX), -(-image.shape[0] // _PATCH_PX)
    shared, own = (
        cv2.blur(cv2.resize(each, size, interpolation=cv2.INTER_AREA), (5, 5)) for each in (image * scenery, scenery**2)
    )
    light = scenery * cv2.resize((shared / (own + 0.002)).clip(0, 4), image.shape[::-1])
    strength = np.abs(light)
    return (image - light) / np.sqrt(1 + strength * (_PHOTON_NOISE + _SHAPE_DOUBT**2 * strength))
