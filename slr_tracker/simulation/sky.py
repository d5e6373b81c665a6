"""Everything in front of the camera except the satellites: glow, stars, cloud and the laser's backscatter."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Stars:
    per_megapixel: float = 300.0
    """Counted down to `faintest_snr`."""
    faintest_snr: float = 1.5
    """The signal-to-noise ratio of the faintest star as drawn, trail and all."""
    drift_px_s: tuple[float, float] = (80.0, 45.0)
    brightness_slope: float = 1.0
    """The number of stars above a flux falls as flux ** -slope."""


@dataclass(frozen=True)
class Cloud:
    depth: float = 1.0
    """The optical depth of the thickest parts."""
    size_px: float = 120.0
    glow: float = 0.2
    """How much brighter (negative: darker) than the clear sky an opaque cloud is."""
    drift_px_s: tuple[float, float] = (40.0, -15.0)


@dataclass(frozen=True)
class Laser:
    tip_px: tuple[float, float]
    angle_rad: float = 1.9
    """The direction from the tip down the beam."""
    half_width_rad: float = 0.12
    brightness: float = 8.0
    """Per pixel, in units of the sky's noise."""
    fade_px: float = 25.0
    """The length over which the beam fades into its tip."""
    flicker: float = 0.3


class SimulatedStars:
    """Stars on a torus a little larger than the frame, so that they keep coming however long they drift."""

    def __init__(self, stars: Stars, shape: tuple[int, int], margin_px: float, rng: np.random.Generator) -> None:
        self._margin_px, self._drift_px_s = margin_px, np.array(stars.drift_px_s)
        self._size_px = np.array(shape[::-1]) + 2 * margin_px
        count = rng.poisson(stars.per_megapixel * self._size_px.prod() / 1e6)
        self._start_px = rng.uniform(0, self._size_px, (count, 2))
        self.snr = stars.faintest_snr * rng.uniform(1e-4, 1, count) ** (-1 / stars.brightness_slope)

    def positions_px(self, time_s: float, shift_px: np.ndarray) -> np.ndarray:
        return (self._start_px + self._drift_px_s * time_s + shift_px) % self._size_px - self._margin_px


class CloudLayer:
    """A sum of plane waves: smooth, endless and cheap to sample anywhere."""

    def __init__(self, cloud: Cloud, rng: np.random.Generator) -> None:
        self.cloud = cloud
        octave = rng.uniform(0, 3, 24)
        angle = rng.uniform(0, 2 * np.pi, 24)
        self._waves = 2 * np.pi / cloud.size_px * 2 ** (octave - 1) * np.array([np.cos(angle), np.sin(angle)])
        self._phases, self._heights = rng.uniform(0, 2 * np.pi, 24), 2**-octave
        self._heights /= np.sqrt((self._heights**2).sum() / 2)

    def transmission(self, x: np.ndarray, y: np.ndarray, time_s: float) -> np.ndarray:
        """On the grid of rows `y` and columns `x`."""
        across = np.outer(self._waves[0], x - self.cloud.drift_px_s[0] * time_s) + self._phases[:, None]
        down = np.outer(y - self.cloud.drift_px_s[1] * time_s, self._waves[1])
        field = ((self._heights * np.exp(1j * down)) @ np.exp(1j * across)).real.astype(np.float32)
        return np.exp(np.float32(-self.cloud.depth) / (1 + np.exp(-2 * field + 1)))


def backscatter(laser: Laser, shape: tuple[int, int], blur_px: float) -> np.ndarray:
    """The beam's wedge, in units of the sky's noise."""
    dx = np.arange(shape[1], dtype=np.float32) - float(laser.tip_px[0])
    dy = np.arange(shape[0], dtype=np.float32)[:, None] - float(laser.tip_px[1])
    along = dx * math.cos(laser.angle_rad) + dy * math.sin(laser.angle_rad)
    across = dy * math.cos(laser.angle_rad) - dx * math.sin(laser.angle_rad)
    beyond = np.maximum(along, 0)
    width = np.hypot(blur_px, beyond * laser.half_width_rad)
    start = 0.5 + 0.5 * np.tanh(along / (1.2 * blur_px))
    growth = 1 - 0.9 * np.exp(-(beyond + blur_px) / laser.fade_px)
    return laser.brightness * start * growth * np.exp(np.maximum(-0.5 * (across / width) ** 2, -40))
