"""A mount that follows offsets late, smoothly and imperfectly, and the errors of pointing that it must correct."""

import cmath
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_TICK_S = 0.0025
Disturbance = Callable[[float], complex]
"""The offset, axis1 + i axis2 in arcseconds, that would keep the satellite on the aim point at a time in seconds."""


@dataclass(frozen=True)
class Drive:
    delay_s: float = 0.08
    lag_s: float = 0.05
    backlash_arcsec: float = 0.0
    fastest_arcsec_s: float = math.inf


class SimulatedMount:
    def __init__(self, drive: Drive, offset_arcsec: complex = 0j) -> None:
        self._drive, self._orders = drive, deque[tuple[float, complex]]()
        self.goal_arcsec = self._motor_arcsec = offset_arcsec
        self._positions_arcsec = [offset_arcsec]

    def order(self, time_s: float, offset_arcsec: complex) -> None:
        self._orders.append((time_s + self._drive.delay_s, offset_arcsec))

    def position_arcsec(self, time_s: float) -> complex:
        """Asking for a time makes it the past: later orders cannot change it."""
        drive, positions = self._drive, self._positions_arcsec
        tick = max(round(time_s / _TICK_S), 0)
        while len(positions) <= tick:
            while self._orders and self._orders[0][0] <= (len(positions) - 0.5) * _TICK_S:
                self.goal_arcsec = self._orders.popleft()[1]
            step = (self.goal_arcsec - self._motor_arcsec) * -math.expm1(-_TICK_S / max(drive.lag_s, 1e-6))
            self._motor_arcsec += _clipped(step, drive.fastest_arcsec_s * _TICK_S)
            positions.append(
                self._motor_arcsec + _clipped(positions[-1] - self._motor_arcsec, drive.backlash_arcsec / 2)
            )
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
