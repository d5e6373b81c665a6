"""A mount that follows offsets late, smoothly and imperfectly, and the errors of pointing that it must correct."""

import cmath
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slr_tracker.guidance.optics import Scale

_TICK_S = 0.0025
Disturbance = Callable[[float], complex]
"""The offset, axis1 + i axis2 in arcseconds, that would keep the satellite on the aim point at a time in seconds."""


@dataclass(frozen=True)
class Drive:
    delay_s: float = 0.08
    lag_s: float = 0.05
    backlash_arcsec: float = 0.0
    fastest_arcsec_s: float = math.inf
    jitter_s: float = 0.0
    """Each order is late by up to this much more or less."""
    resonance_hz: float = 5.0
    ringing: float = 0.0
    """The share of the tube's motion that is in that lightly damped mode."""


def random_drive(rng: np.random.Generator) -> Drive:
    """A third have backlash, and a third a top speed."""
    backlash, fastest = (
        rng.uniform(0, 10) * (rng.random() < 0.3),
        rng.uniform(20, 200) if rng.random() < 0.3 else math.inf,
    )
    delay_s, lag_s, jitter_s, resonance_hz, ringing = rng.uniform(
        (0.03, 0.02, 0, 3, 0), (0.15, 0.12, 0.01, 8, 0.25)
    ).tolist()
    return Drive(delay_s, lag_s, backlash, fastest, jitter_s, resonance_hz, ringing)


class SimulatedMount:
    def __init__(self, drive: Drive, offset_arcsec: complex = 0j, rng: np.random.Generator | None = None) -> None:
        self._drive, self._orders, self._rng = drive, deque[tuple[float, complex]](), rng or np.random.default_rng(0)
        self.goal_arcsec = self._motor_arcsec = self._gear_arcsec = self._mode_arcsec = offset_arcsec
        self._positions_arcsec, self._mode_arcsec_s, self._gain = [offset_arcsec], 0j, Scale(1, 1j)

    def order(self, time_s: float, offset_arcsec: complex) -> None:
        self._orders.append(
            (time_s + self._drive.delay_s + self._drive.jitter_s * self._rng.uniform(-1, 1), offset_arcsec)
        )

    def spoil(self, gain: Scale) -> None:
        """From now on, each axis moves the tube like this."""
        self._gain = gain

    def position_arcsec(self, time_s: float) -> complex:
        """The mount runs on to that time, which later orders then cannot change."""
        drive, positions, tick = self._drive, self._positions_arcsec, max(round(time_s / _TICK_S), 0)
        pull, turn_rad_s = -math.expm1(-_TICK_S / max(drive.lag_s, 1e-6)), 2 * math.pi * drive.resonance_hz
        while len(positions) <= tick:
            while self._orders and self._orders[0][0] <= (len(positions) - 0.5) * _TICK_S:
                self.goal_arcsec = self._orders.popleft()[1]
            self._motor_arcsec += _clipped(
                (self.goal_arcsec - self._motor_arcsec) * pull, drive.fastest_arcsec_s * _TICK_S
            )
            gear = self._motor_arcsec + _clipped(self._gear_arcsec - self._motor_arcsec, drive.backlash_arcsec / 2)
            self._mode_arcsec_s += (
                _TICK_S * turn_rad_s * (turn_rad_s * (gear - self._mode_arcsec) - 0.3 * self._mode_arcsec_s)
            )
            self._mode_arcsec += _TICK_S * self._mode_arcsec_s
            moved = (1 - drive.ringing) * (gear - self._gear_arcsec) + drive.ringing * _TICK_S * self._mode_arcsec_s
            self._gear_arcsec = gear
            positions.append(positions[-1] + self._gain.to_sky(moved))
        return positions[tick]


def _clipped(pair: complex, most: float) -> complex:
    return complex(min(max(pair.real, -most), most), min(max(pair.imag, -most), most))


def random_disturbance(rng: np.random.Generator, start_arcsec: float = 15.0, shake: float = 1.0) -> Disturbance:
    """Prediction error that changes slowly, the periodic errors of two gears on each axis, and a tube that sways."""
    start = cmath.rect(start_arcsec, rng.uniform(0, 2 * math.pi))
    # Rows of amplitude in arcseconds and period in seconds. Many lines close together make gusts.
    lines = []
    for _ in range(2):
        sway_s = rng.uniform(0.6, 1.4)
        axis = [(rng.uniform(5, 15), rng.uniform(90, 200))]
        axis += [
            (shake * rng.uniform(1, 3.5), rng.uniform(3, 10)),
            (shake * rng.uniform(0.5, 1.5), rng.uniform(1, 2.5)),
        ]
        axis += [(shake * 0.17, sway_s / (1 + 0.04 * rng.standard_t(3))) for _ in range(16)]
        lines.append(axis)
    amplitudes, periods_s = np.moveaxis(np.array(lines), 2, 0)
    phases = rng.uniform(0, 2 * np.pi, amplitudes.shape)

    def disturbance(time_s: float) -> complex:
        moved = amplitudes * (np.sin(2 * np.pi * time_s / periods_s + phases) - np.sin(phases))
        return start + complex(*moved.sum(axis=1))

    return disturbance
