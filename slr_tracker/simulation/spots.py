"""Spots that no sum of concentric Gaussians can draw: bad optics, and satellites that are not points."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from slr_tracker.simulation.optics import FWHM_PER_SIGMA, Psf

Profile = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Brightness along and across the spot's own axis, with both in units of its width."""
_KEPT_TRAILS = 8


@dataclass(frozen=True, eq=False)
class SampledPsf(Psf):
    """A picture of the spot on a grid finer than the pixels. It is placed by the centre of its light."""

    samples: np.ndarray
    samples_per_px: int
    blur_px: float
    _trailed: dict[tuple[float, float], tuple[np.ndarray, float]] = field(default_factory=dict, repr=False)

    # Psf would compare only the width.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def response(self, trail_px: float = 0.0) -> float:
        return self.response_along((trail_px, 0.0))

    def response_along(self, trail_px: tuple[float, float]) -> float:
        return self._trail(trail_px)[1]

    def draw(self, light: np.ndarray, x: float, y: float, flux: float, trail_px: tuple[float, float] = (0, 0)) -> None:
        picture, step = self._trail(trail_px)[0], self.samples_per_px
        rows, from_rows, down = _overlap(y, light.shape[0], picture.shape[0], step)
        columns, from_columns, across = _overlap(x, light.shape[1], picture.shape[1], step)
        if rows.start < rows.stop and columns.start < columns.stop:
            light[rows, columns] += float(flux) * _between(picture[from_rows, from_columns], down, across, step)

    def _trail(self, trail_px: tuple[float, float]) -> tuple[np.ndarray, float]:
        """The picture and its response. All stars have the same trail, so these are kept."""
        if trail_px not in self._trailed:
            if len(self._trailed) >= _KEPT_TRAILS:
                self._trailed.clear()
            picture = self._spread(trail_px)
            # A fifth of a sample off the grid, interpolation blurs as much as it does on average.
            self._trailed[trail_px] = (
                picture,
                float(np.linalg.norm(_between(picture, 0.21, 0.21))) / self.samples_per_px,
            )
        return self._trailed[trail_px]

    def _spread(self, trail_px: tuple[float, float]) -> np.ndarray:
        """The share of the flux in a pixel centred on each sample."""
        step, side = self.samples_per_px, len(self.samples)
        shape = [16 * math.ceil((side + (abs(trail) + 8 * self.blur_px + 2) * step) / 16) for trail in trail_px[::-1]]
        fy, fx = np.fft.fftfreq(shape[0], 1 / step)[:, None], np.fft.rfftfreq(shape[1], 1 / step)
        spectrum = np.fft.rfft2(self.samples, shape) * np.sinc(fx * trail_px[0] + fy * trail_px[1])
        for axis, frequency in enumerate((fy, fx)):
            centre = self.samples.sum(axis=1 - axis) @ np.arange(side)
            # Seeing, the pixel's own width, and the move that puts the centre of the light in the middle.
            blur = np.exp(-2 * (np.pi * self.blur_px * frequency) ** 2) * np.sinc(frequency)
            spectrum *= blur * np.exp(-2j * np.pi * frequency * (shape[axis] // 2 - centre) / step)
        return (np.fft.irfft2(spectrum, shape) * step**2).astype(np.float32)


def _overlap(centre_px: float, length_px: int, samples: int, step: int) -> tuple[slice, slice, float]:
    """Along one axis: the pixels that a picture covers, the samples they lie between, and how far between."""
    origin, share = divmod(samples // 2 - float(centre_px) * step, 1)
    first, stop = max(math.ceil(-origin / step), 0), min(int((samples - 2 - origin) // step) + 1, length_px)
    return slice(first, stop), slice(int(origin) + first * step, int(origin) + (stop - 1) * step + 2), share


def _between(picture: np.ndarray, down: float, across: float, step: int = 1) -> np.ndarray:
    rows = picture[:-1:step] * (1 - down) + picture[1::step] * down
    return rows[:, :-1:step] * (1 - across) + rows[:, 1::step] * across


def _spot(width_px: float, reach: float, blur_px: float, angle_rad: float, profile: Profile) -> SampledPsf:
    """`reach` is how far the profile extends, in widths."""
    step = 4 if width_px < 2.5 else 3 if width_px < 4 else 2 if width_px < 12 else 1
    half = math.ceil(reach * width_px * step)
    x = np.arange(-half, half + 1) / (width_px * step)
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    samples = profile(x * cos + x[:, None] * sin, x[:, None] * cos - x * sin).astype(float)
    return SampledPsf(width_px, (), samples / samples.sum(), step, max(blur_px, 0.6 / step))


def _bell(along: np.ndarray, across: np.ndarray, fwhm: float = 1.0) -> np.ndarray:
    return np.exp(-0.5 * (FWHM_PER_SIGMA / fwhm) ** 2 * (along**2 + across**2))


def ring(
    width_px: float, hole: float = 0.5, softness: float = 0.06, tilt: float = 0.0, angle_rad: float = 0.0
) -> SampledPsf:
    """Out of focus, a star is the pupil: `hole` is the secondary's shadow, which `tilt` (0 to 1) moves aside."""

    def pupil(along: np.ndarray, across: np.ndarray) -> np.ndarray:
        return (np.hypot(along, across) <= 0.5) & (np.hypot(along - tilt * (1 - hole) / 2, across) >= hole / 2)

    return _spot(width_px, 0.5, softness * width_px, angle_rad, pupil)


def flat_top(width_px: float, softness: float = 0.06) -> SampledPsf:
    """A lens out of focus."""
    return ring(width_px, 0.0, softness)


def oval(width_px: float, ratio: float, angle_rad: float = 0.0) -> SampledPsf:
    """Astigmatism. The width is the geometric mean of the two axes."""
    stretch = math.sqrt(ratio)
    return _spot(width_px, 1.8 * stretch, 0, angle_rad, lambda u, v: _bell(u / stretch, v * stretch))


def coma(width_px: float, tail: float = 1.5, angle_rad: float = 0.0) -> SampledPsf:
    """Each zone of the pupil draws a circle twice its radius off the point, which fills a fan `tail` widths long."""

    def fan(along: np.ndarray, across: np.ndarray) -> np.ndarray:
        radii = (np.arange(10) + 0.5) / 10 * tail / 3
        zones = [_bell(np.hypot(along + tail / 2 - 2 * radius, across) - radius, 0 * across, 0.4) for radius in radii]
        return np.sum([zone / zone.sum() for zone in zones], axis=0)

    return _spot(width_px, tail / 2 + 0.7, 0.15 * width_px, angle_rad, fan)


def lobes(width_px: float, apart: float = 0.6, balance: float = 1.0, angle_rad: float = 0.0) -> SampledPsf:
    """A doubled image, as from a pinched mirror or a mount that rings: two spots `apart` of the width apart."""

    def pair(along: np.ndarray, across: np.ndarray) -> np.ndarray:
        return _bell(along - apart / 2, across, 1 - apart) + balance * _bell(along + apart / 2, across, 1 - apart)

    return _spot(width_px, 1.2, 0, angle_rad, pair)


def halo(width_px: float, beta: float = 2.0) -> SampledPsf:
    """A Moffat profile: the lower `beta`, the more light is in the wings."""

    def moffat(along: np.ndarray, across: np.ndarray) -> np.ndarray:
        squared = along**2 + across**2
        # Tapered, or a bright one would show where its picture ends.
        return (1 + 4 * (2 ** (1 / beta) - 1) * squared) ** -beta * np.maximum(1 - (squared / 25) ** 2, 0) ** 2

    return _spot(width_px, 5, 0, 0, moffat)


def station(width_px: float, seeing_px: float, rng: np.random.Generator) -> SampledPsf:
    """A large craft, resolved: modules across a truss that is `width_px` long and carries pairs of panels."""
    # Each part is its middle, half its size along and across the truss, and its brightness.
    parts = [(0.0, 0.0, 0.5, 0.03, rng.uniform(0.2, 0.8))]
    parts += [(0.0, rng.uniform(-0.1, 0.1), rng.uniform(0.05, 0.13), rng.uniform(0.1, 0.3), 1.0)]
    length, shine = rng.uniform(0.12, 0.35), rng.uniform(0.15, 1)
    for place in (0.43, 0.27)[: rng.integers(1, 3)]:
        parts += [(side * place, 0.0, 0.06, length, shine * rng.uniform(0.5, 1)) for side in (-1, 1)]
    foreshortening = rng.uniform(0.6, 1)

    def craft(along: np.ndarray, across: np.ndarray) -> np.ndarray:
        inside = [(abs(along - u) <= a) * (abs(across / foreshortening - v) <= b) * glow for u, v, a, b, glow in parts]
        return np.sum(inside, axis=0)

    return _spot(width_px, 0.65, seeing_px / FWHM_PER_SIGMA, rng.uniform(0, math.pi), craft)


def bloom(width_px: float, overflow: float = 6.0, downward: float = 0.5) -> SampledPsf:
    """A spot `overflow` times too bright for the wells. The excess fills its column, `downward` of it to later rows."""

    def spilt(along: np.ndarray, across: np.ndarray) -> np.ndarray:
        charge, spacing = overflow * _bell(along, across), across[1, 0] - across[0, 0]
        excess, full = np.maximum(charge - 1, 0).sum(axis=0) * spacing, (charge >= 1).sum(axis=0) * spacing / 2
        filled = (across < full + downward * excess) & (across > -full - (1 - downward) * excess)
        return np.maximum(np.minimum(charge, 1), filled & (excess > 0))

    return _spot(width_px, 2 + 1.1 * overflow * max(downward, 1 - downward), 0, 0, spilt)
