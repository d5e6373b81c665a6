"""Frames made fit to look at: stretched so that a faint spot shows."""

from collections import deque

import cv2
import numpy as np

from slr_tracker.detection.imaging.spikes import correct_spikes
from slr_tracker.detection.imaging.whiten import whiten
from slr_tracker.records.telemetry import Sent

_LARGEST_SIDE_PX = 1024
_STACKED_FRAMES = 25
_SIGMAS = np.arange(256) / 8 - 4
_TONES = np.interp(_SIGMAS, (-4, 0, 2, 4, 8, 28), (0, 20, 42, 120, 210, 255)).astype(np.uint8)
"""The sky is nearly black, and four times its noise already stands out."""


def preview_jpeg(pixels: np.ndarray) -> bytes:
    factor = -(-max(pixels.shape) // _LARGEST_SIDE_PX)
    if factor > 1:
        size = max(pixels.shape[1] // factor, 1), max(pixels.shape[0] // factor, 1)
        pixels = cv2.resize(
            pixels if pixels.dtype == np.uint16 else pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA
        )
    image = whiten(pixels).image
    if factor == 1:
        correct_spikes(image)
    # Smoothing like this leaves 0.28 of the noise, and most of a spot.
    smooth = cv2.GaussianBlur(image, (5, 5), 1.0)
    levels = cv2.addWeighted(smooth, 8 / 0.28, smooth, 0, 32, dtype=cv2.CV_8U)
    return cv2.imencode(".jpg", cv2.LUT(levels, _TONES), [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def chances_png(chances: np.ndarray) -> bytes:
    """White for the likeliest cell, and black for one a thousand times less likely."""
    levels = 1 + np.log10(np.maximum(chances / max(float(chances.max()), 1e-30), 1e-3)) / 3
    return cv2.imencode(".png", (255 * levels**2).astype(np.uint8))[1].tobytes()


class TargetStack:
    """The last frames of the target, laid over each other."""

    def __init__(self) -> None:
        self._stamps: deque[np.ndarray] = deque(maxlen=_STACKED_FRAMES)

    def __len__(self) -> int:
        return len(self._stamps)

    @property
    def is_ripe(self) -> bool:
        return len(self) >= 5

    def add(self, sent: Sent) -> None:
        if sent.stamp is not None:
            self._stamps.append(sent.stamp)
        elif not sent.message.target:
            self._stamps.clear()

    def png(self) -> bytes | None:
        if not (stamps := list(self._stamps)):
            return None
        mean = np.nan_to_num(np.mean(stamps, axis=0, dtype=np.float32), posinf=0, neginf=0)
        mean -= np.median(mean)
        noise = 1.48 * float(np.median(np.abs(mean))) + 1e-9
        quarter = len(mean) // 4
        peak = max(float(mean[quarter:-quarter, quarter:-quarter].max()), 5 * noise)
        levels = ((mean + 1.5 * noise) / (peak + 1.5 * noise)).clip(0, 1) ** 0.7
        return cv2.imencode(".png", (255 * levels).astype(np.uint8))[1].tobytes()
