"""How a point of light, still or moving, is spread over the pixels."""

import math
from dataclasses import dataclass

import numpy as np

FWHM_PER_SIGMA = 2.3548
_PIXEL_VARIANCE = 1 / 12


@dataclass(frozen=True)
class Psf:
    """A sum of concentric Gaussians, each (share of the flux, sigma in pixels), so that trails have a closed form."""

    fwhm_px: float
    parts: tuple[tuple[float, float], ...]

    @classmethod
    def gaussian(cls, fwhm_px: float) -> "Psf":
        return cls(fwhm_px, ((1.0, fwhm_px / FWHM_PER_SIGMA),))

    @classmethod
    def moffat(cls, fwhm_px: float) -> "Psf":
        """The long wings of seeing, close to a Moffat profile with beta = 3."""
        sigma_px = fwhm_px / FWHM_PER_SIGMA
        return cls(fwhm_px, ((0.36, 0.82 * sigma_px), (0.48, 1.5 * sigma_px), (0.16, 3.0 * sigma_px)))

    @classmethod
    def defocused(cls, fwhm_px: float, hollow: float) -> "Psf":
        """A flat top (`hollow` = 0) up to a ring with a dark centre (1)."""
        sigma_px, weight = fwhm_px / (3.3 + hollow), 0.6 + 1.1 * hollow
        return cls(fwhm_px, ((1 + weight, sigma_px), (-weight, 0.8 * sigma_px)))

    def response(self, trail_px: float = 0.0) -> float:
        """The matched-filter signal of unit flux: signal-to-noise = flux x response / noise."""
        total = 0.0
        for share, sigma in self.parts:
            for other_share, other_sigma in self.parts:
                variance = sigma**2 + other_sigma**2 + 2 * _PIXEL_VARIANCE
                area = 2 * math.pi * math.sqrt(variance * (variance + trail_px**2 / (2 * math.pi)))
                total += share * other_share / area
        return math.sqrt(total)

    def response_along(self, trail_px: tuple[float, float]) -> float:
        """The same for a trail in a given direction, which matters to a spot that is not round."""
        return self.response(math.hypot(*trail_px))

    def draw(self, light: np.ndarray, x: float, y: float, flux: float, trail_px: tuple[float, float] = (0, 0)) -> None:
        """Add a source that is centred on (x, y) and moves by `trail_px` during the exposure."""
        reach = 5 * max(sigma for _, sigma in self.parts) + 1
        columns = _span(x, reach + abs(trail_px[0]) / 2, light.shape[1])
        rows = _span(y, reach + abs(trail_px[1]) / 2, light.shape[0])
        if columns.start >= columns.stop or rows.start >= rows.stop:
            return
        dx = np.arange(columns.start, columns.stop, dtype=np.float32) - float(x)
        dy = np.arange(rows.start, rows.stop, dtype=np.float32)[:, None] - float(y)
        length, angle = math.hypot(*trail_px), math.atan2(trail_px[1], trail_px[0])
        along = dx * math.cos(angle) + dy * math.sin(angle)
        across_squared = (dy * math.cos(angle) - dx * math.sin(angle)) ** 2
        for share, sigma in self.parts:
            variance = sigma**2 + _PIXEL_VARIANCE
            peak = float(flux * share / math.sqrt(2 * math.pi * variance))
            profile = np.exp(np.maximum(across_squared * (-0.5 / variance), -40))
            light[rows, columns] += peak * profile * _along_trail(along, length, variance)


def _span(centre: float, reach: float, size: int) -> slice:
    return slice(max(0, math.floor(centre - reach)), min(size, math.ceil(centre + reach) + 1))


def _along_trail(along: np.ndarray, length: float, variance: float) -> np.ndarray:
    if length**2 < variance:
        variance += length**2 / 12
        return np.exp(np.maximum(along**2 * (-0.5 / variance), -40)) / math.sqrt(2 * math.pi * variance)
    scale = 1 / math.sqrt(2 * variance)
    return (_erf((along + length / 2) * scale) - _erf((along - length / 2) * scale)) / (2 * length)


def _erf(x: np.ndarray) -> np.ndarray:
    """Within 4e-4; numpy has none."""
    return np.tanh(x * (1.12838 + 0.10277 * x * x))
