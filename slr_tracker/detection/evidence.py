"""The matched filter: how strongly each pixel of a whitened picture suggests a spot."""

import math
from statistics import NormalDist

import cv2
import numpy as np

_SAMPLES = 8000


def evidence_map(image: np.ndarray, width_px: float) -> tuple[np.ndarray, float]:
    """The signal-to-noise ratio of a spot at every pixel, and the excess noise.

    The excess is how much noisier the filter's output is than independent pixels would make it.
    Demosaicing, banding and unresolved stars all raise it above 1.
    """
    evidence, white = matched(image, width_px)
    excess = max(spread(evidence) / white, 1.0)
    evidence *= np.float32(1 / (white * excess))
    return evidence, excess


def matched(image: np.ndarray, width_px: float) -> tuple[np.ndarray, float]:
    """The filtered picture, and its noise if the pixels are independent."""
    bell = cv2.getGaussianKernel(2 * math.ceil(2.5 * width_px) + 1, width_px, cv2.CV_32F)
    surround_px = 2 * math.ceil(6 * width_px) + 1
    # Taking away the surroundings costs 4% of the signal, and removes sky that would add up in a stack.
    evidence: np.ndarray = cv2.sepFilter2D(image, -1, bell, bell, borderType=cv2.BORDER_CONSTANT)
    evidence -= cv2.blur(image, (surround_px, surround_px), borderType=cv2.BORDER_CONSTANT)
    return evidence, math.sqrt(float((bell**2).sum()) ** 2 - 1 / surround_px**2)


def spread(image: np.ndarray) -> float:
    """A standard deviation that a minority of bright pixels does not change, from a sample of the picture."""
    step = max(1, round(math.sqrt(image.size / _SAMPLES)))
    sample = np.sort(image[::step, ::step].astype(np.float32), axis=None)
    # Means around two quantiles, because single ones jump where the values are whole numbers.
    low, high = (sample[int(first * len(sample)) : int((first + 0.2) * len(sample)) + 1].mean() for first in (0.1, 0.7))
    return float(high - low) / (2 * 1.018 * NormalDist().inv_cdf(0.8))
