"""A sensor with the faults of real ones: light in electrons goes in, counts come out."""

from dataclasses import dataclass

import numpy as np

from slr_tracker.simulation.readout import Readout


@dataclass(frozen=True)
class FieldStop:
    """A round opening. The sensor around it gets no light, but still has its read noise."""

    centre_px: tuple[float, float]
    radius_px: float
    edge_px: float = 1.5

    def transmission(self, shape: tuple[int, int]) -> np.ndarray:
        return 0.5 - 0.5 * np.tanh((np.abs(_offsets_px(shape, self.centre_px)) - self.radius_px) / self.edge_px)


@dataclass(frozen=True)
class AmplifierGlow:
    """Light from the sensor's own electronics at an edge. The wiring's shadows split it into rays."""

    source_px: tuple[float, float]
    brightness: float = 20.0
    """At the source, in units of the sky's noise."""
    reach_px: float = 30.0
    rays: int = 6

    def light(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        offsets_px = _offsets_px(shape, self.source_px)
        distance_px, inward = np.abs(offsets_px), offsets_px[shape[0] // 2, shape[1] // 2]
        light, bearing_rad = np.exp(-distance_px / self.reach_px), np.angle(offsets_px * np.conj(inward))
        for _ in range(self.rays):
            across = (bearing_rad - rng.uniform(-1.4, 1.4)) / np.hypot(rng.uniform(0.01, 0.06), 1 / (distance_px + 1))
            light += rng.uniform(0.1, 0.6) * np.exp(-np.minimum(across**2 / 2, 40) - distance_px / (2 * self.reach_px))
        return self.brightness * light


def _offsets_px(shape: tuple[int, int], origin_px: tuple[float, float]) -> np.ndarray:
    return np.arange(shape[1]) + 1j * np.arange(shape[0])[:, None] - complex(*origin_px)


@dataclass(frozen=True)
class Sensor:
    bits: int = 16
    gain_e_per_adu: float = 1.0
    bias_adu: float = 100.0
    """Below zero, it clips the sky."""
    read_noise_e: float = 6.0
    vignetting: float = 0.0
    """The share of the light that is lost in the corners."""
    hot_share: float = 0.001
    """The share of pixels that are warm or hot. One in ten of them flickers."""
    hot_clusters: float = 0.1
    """The share of those with a hot neighbour."""
    bad_columns: int = 0
    banding_e: float = 0.0
    correlation: float = 0.0
    """The share of each pixel that leaks into each neighbour, as after demosaicing or resampling."""
    hits_per_frame: float = 0.0
    pattern_e: float = 0.0
    """The scatter of the pixels' fixed offsets."""
    field_mismatch: float = 0.0
    """How much more sensitive the odd rows are, in an interlaced camera."""
    field_stop: FieldStop | None = None
    glow: AmplifierGlow | None = None
    readout: Readout = Readout()


class SimulatedCamera:
    def __init__(self, sensor: Sensor, shape: tuple[int, int], fault_scale_e: float, rng: np.random.Generator) -> None:
        """`fault_scale_e` is the noise against which hot pixels, columns and hits are sized."""
        self.sensor, self.shape, self._scale_e, self._rng = sensor, shape, fault_scale_e, rng
        y, x = (np.linspace(-1, 1, side, dtype=np.float32) + np.float32(rng.uniform(-0.3, 0.3)) for side in shape)
        self._flat = 1 - np.float32(sensor.vignetting / 3.4) * (x**2 + y[:, None] ** 2)

        size = shape[0] * shape[1]
        hot = rng.integers(size, size=rng.poisson(sensor.hot_share * size))
        hot_e = fault_scale_e * 1.5 * rng.uniform(1e-4, 1, len(hot)) ** -0.9
        steady = rng.random(len(hot)) > 0.1
        self._flickering, self._flicker_e = hot[~steady], hot_e[~steady]
        self.dark_e = np.zeros(shape, np.float32)
        self.dark_e.put(hot[steady], hot_e[steady])
        clustered = steady & (rng.random(len(hot)) < sensor.hot_clusters)
        for step, chance in ((1, 0.7), (shape[1], 0.4), (shape[1] + 1, 0.3)):
            chosen = clustered & (rng.random(len(hot)) < chance)
            self.dark_e.put(hot[chosen] + step, hot_e[chosen] * rng.uniform(0.1, 1, chosen.sum()), mode="clip")
        for _ in range(sensor.bad_columns):
            first_row = rng.integers(shape[0]) * rng.integers(2)
            level = rng.choice([-1, 1, 1]) * 10 ** rng.uniform(-0.4, 1.3)
            self.dark_e[first_row:, rng.integers(shape[1])] += level * fault_scale_e
        if sensor.pattern_e:
            self.dark_e += np.float32(sensor.pattern_e) * rng.standard_normal(shape, np.float32)
        if sensor.field_stop:
            self._flat *= sensor.field_stop.transmission(shape)
        self._flat[1::2] *= 1 + sensor.field_mismatch
        self.glow_e = (
            (fault_scale_e * sensor.glow.light(shape, rng)).astype(np.float32) if sensor.glow else np.zeros(())
        )
        self.last_hits: list[tuple[float, float]] = []

    def expose(self, light_e: np.ndarray, time_s: float = 0.0) -> np.ndarray:
        sensor, rng = self.sensor, self._rng
        charge = np.maximum(light_e, 0) * self._flat
        if sensor.glow:
            charge += self.glow_e
        noise = rng.standard_normal(self.shape, np.float32)
        charge += noise * np.sqrt(charge + np.float32(sensor.read_noise_e**2))
        if sensor.correlation:
            for _ in range(2):
                charge = charge.T
                charge[1:-1] += np.float32(sensor.correlation) * (charge[2:] + charge[:-2] - 2 * charge[1:-1])
        charge += self.dark_e
        charge.flat[self._flickering] += self._flicker_e * rng.integers(2, size=len(self._flickering))
        charge += np.float32(sensor.banding_e) * rng.standard_normal((self.shape[0], 1), np.float32)
        self.last_hits = [self._hit(charge) for _ in range(rng.poisson(sensor.hits_per_frame))]
        counts = np.rint(charge / np.float32(sensor.gain_e_per_adu) + np.float32(sensor.bias_adu))
        return sensor.readout.deliver(counts.clip(0, 2**sensor.bits - 1), sensor.bits, time_s, rng)

    def _hit(self, charge: np.ndarray) -> tuple[float, float]:
        """A particle leaves a sharp, uneven track that no optics has blurred."""
        rng = self._rng
        steps = np.arange(1 + int(rng.exponential(4)))
        angle = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.08) * steps
        x = (rng.uniform(0, self.shape[1]) + np.cumsum(0.8 * np.cos(angle))).astype(int).clip(0, self.shape[1] - 1)
        y = (rng.uniform(0, self.shape[0]) + np.cumsum(0.8 * np.sin(angle))).astype(int).clip(0, self.shape[0] - 1)
        np.add.at(charge, (y, x), self._scale_e * 10 ** rng.uniform(0.2, 2.5) * rng.uniform(0.4, 1, len(steps)))
        return float(x[len(x) // 2]), float(y[len(y) // 2])
