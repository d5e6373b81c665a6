"""A description of what a station sees, and the frames that follow from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from slr_tracker.simulation.aircraft import Aircraft
from slr_tracker.simulation.camera import Sensor, SimulatedCamera
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.sky import Cloud, CloudLayer, Laser, SimulatedStars, Stars, backscatter


@dataclass(frozen=True)
class Satellite:
    start_px: tuple[float, float]
    drift_px_s: tuple[float, float] = (0.0, 0.0)
    snr: float = 12.0
    """The matched-filter signal-to-noise ratio of one frame under a clear sky."""
    light_curve: Callable[[float], float] | None = None
    """The share of that brightness at a time in seconds: flashes, shadow."""
    psf: Psf | None = None
    """Its own shape, where that is not the stars': resolved, or blooming."""


@dataclass(frozen=True)
class Jump:
    """The whole picture moves at once, and stays there."""

    time_s: float
    by_px: tuple[float, float]


@dataclass(frozen=True)
class Scene:
    shape: tuple[int, int] = (160, 224)
    exposure_s: float = 0.08
    sky_e: float = 100.0
    gradient: tuple[float, float] = (0.0, 0.0)
    """The relative change of the sky across the whole frame, along x and y."""
    seeing_px: float = 0.0
    """Random motion of the whole picture from frame to frame, per axis."""
    psf: Psf = field(default_factory=lambda: Psf.gaussian(3.7))
    sensor: Sensor = field(default_factory=Sensor)
    stars: Stars = field(default_factory=Stars)
    satellites: tuple[Satellite, ...] = ()
    cloud: Cloud | None = None
    laser: Laser | None = None
    aircraft: tuple[Aircraft, ...] = ()
    jumps: tuple[Jump, ...] = ()
    scintillation: float = 0.0
    """The scatter of the logarithm of each source's brightness from frame to frame."""
    field_lag_s: float = 0.0
    """How much later than the even rows an interlaced camera exposes the odd ones."""

    @property
    def noise_e(self) -> float:
        return math.sqrt(self.sky_e + self.sensor.read_noise_e**2)


@dataclass(frozen=True)
class Truth:
    """One source as it was drawn."""

    x: float
    y: float
    snr: float
    trail_px: tuple[float, float]


@dataclass(frozen=True)
class Rendering:
    pixels: np.ndarray
    satellites: list[Truth]
    stars: list[Truth]
    lamps: list[Truth] = field(default_factory=list)
    """Of aircraft."""


class Renderer:
    def __init__(self, scene: Scene, rng: np.random.Generator) -> None:
        self.scene, self._rng = scene, rng
        self.camera = SimulatedCamera(scene.sensor, scene.shape, scene.noise_e, rng)
        margin_px = 4 * scene.psf.fwhm_px + math.hypot(*scene.stars.drift_px_s) * scene.exposure_s / 2
        self._stars = SimulatedStars(scene.stars, scene.shape, margin_px, rng)
        self._cloud = CloudLayer(scene.cloud, rng) if scene.cloud else None
        self._beam = backscatter(scene.laser, scene.shape, scene.psf.fwhm_px / 2.2) if scene.laser else None
        y, x = (np.linspace(-0.5, 0.5, side, dtype=np.float32) for side in scene.shape)
        self._glow = np.maximum(1 + scene.gradient[0] * x + scene.gradient[1] * y[:, None], 0.05).astype(np.float32)

    def render(
        self,
        time_s: float,
        shift_px: np.ndarray | None = None,
        sky_factor: float = 1.0,
        laser_on: bool = True,
        clear_share: float = 1.0,
    ) -> Rendering:
        """The frame whose exposure is centred on `time_s`, with the whole sky moved by `shift_px`."""
        scene = self.scene
        shift = self._rng.normal(0, scene.seeing_px, 2) + (0 if shift_px is None else shift_px)
        shift += sum(np.array(jump.by_px) for jump in scene.jumps if jump.time_s <= time_s)
        light = np.zeros(scene.shape, np.float32)
        clear = np.full(scene.shape, clear_share, np.float32)
        if self._cloud:
            clear *= self._cloud.transmission(np.arange(scene.shape[1]), np.arange(scene.shape[0]), time_s)
        stars = [
            self._draw(light, clear, place, snr, scene.stars.drift_px_s)
            for place, snr in zip(self._stars.positions_px(time_s, shift), self._stars.snr, strict=True)
        ]
        satellites = []
        for satellite in scene.satellites:
            place = np.add(satellite.start_px, np.multiply(satellite.drift_px_s, time_s)) + shift
            snr = satellite.snr * (satellite.light_curve(time_s) if satellite.light_curve else 1.0)
            satellites.append(self._draw(light, clear, place, snr, satellite.drift_px_s, satellite.psf))
        lamps = [
            self._draw(light, clear, np.add((x, y), shift), snr, aircraft.drift_px_s if steady else (0.0, 0.0))
            for aircraft in scene.aircraft
            for x, y, snr, steady in aircraft.lights(time_s, scene.exposure_s)
        ]
        light *= clear
        glow = self._glow * (1 + scene.cloud.glow * (1 - clear)) if scene.cloud else self._glow
        light += np.float32(scene.sky_e * sky_factor) * glow
        if scene.laser and self._beam is not None and laser_on:
            light += np.float32(scene.noise_e * self._rng.lognormal(0, scene.laser.flicker)) * self._beam
        return Rendering(self.camera.expose(light, time_s), satellites, stars, lamps)

    def _draw(
        self,
        light: np.ndarray,
        clear: np.ndarray,
        place: np.ndarray,
        snr: float,
        drift_px_s: tuple[float, float],
        psf: Psf | None = None,
    ) -> Truth:
        scene, x, y = self.scene, float(place[0]), float(place[1])
        trail_px = (drift_px_s[0] * scene.exposure_s, drift_px_s[1] * scene.exposure_s)
        if scene.scintillation:
            snr *= self._rng.lognormal(-(scene.scintillation**2) / 2, scene.scintillation)
        psf = psf or scene.psf
        flux_e = snr * scene.noise_e / psf.response_along(trail_px)
        if scene.field_lag_s:
            for first_row, lag_s in enumerate((-scene.field_lag_s / 2, scene.field_lag_s / 2)):
                whole = np.zeros_like(light)
                psf.draw(whole, x + drift_px_s[0] * lag_s, y + drift_px_s[1] * lag_s, flux_e, trail_px)
                light[first_row::2] += whole[first_row::2]
        else:
            psf.draw(light, x, y, flux_e, trail_px)
        nearest = min(max(round(y), 0), scene.shape[0] - 1), min(max(round(x), 0), scene.shape[1] - 1)
        return Truth(x, y, float(snr * clear[nearest]), trail_px)
