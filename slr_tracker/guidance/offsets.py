"""The one history of the offsets commanded, and where the mount is believed to be because of them."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import PositiveInt

from slr_tracker.detection.kernel import kernel
from slr_tracker.wire.packing import Array

_MEMORY = 2048
_LONG_AGO_S = -1e6


class MountModel(NamedTuple):
    """Each axis waits after a command, then closes in with a time constant, but no faster than it can."""

    delay_s: float
    lag_s: float
    fastest_arcsec_s: float = 1e9


@dataclass(kw_only=True)
class OffsetHistory:
    model: MountModel
    commanded_arcsec: complex
    _moves: Annotated[np.ndarray, Array(float, 2 * _MEMORY, 5)]
    """Rows of when a command was sent, its two axes, and where the two axes were when it took effect."""
    _count: PositiveInt

    def __init__(self, model: MountModel) -> None:
        self.model = model
        self._moves = np.zeros((2 * _MEMORY, 5))
        self.assume(0j)

    @property
    def settling_s(self) -> float:
        """How long after a small command the mount has surely arrived, even if its delay is half as long again."""
        return 1.5 * self.model.delay_s + 3 * self.model.lag_s

    def assume(self, offset_arcsec: complex) -> None:
        """Take it that the mount holds this, and always has."""
        self.commanded_arcsec, self._count = offset_arcsec, 1
        self._moves[0] = _LONG_AGO_S, *(offset_arcsec.real, offset_arcsec.imag) * 2

    def command(self, sent_s: float, offset_arcsec: complex) -> None:
        if offset_arcsec == self.commanded_arcsec:
            return
        if self._count == len(self._moves):
            self._moves[:_MEMORY], self._count = self._moves[_MEMORY:], _MEMORY
        self._moves[self._count, :3] = sent_s, offset_arcsec.real, offset_arcsec.imag
        self.commanded_arcsec, self._count = offset_arcsec, self._count + 1
        _chain(self._moves[self._count - 2 : self._count], self.model.lag_s, self.model.fastest_arcsec_s)

    def overrule(self, sent_s: float, offset_arcsec: complex) -> None:
        """What was really sent at this time, in place of what has just been commanded."""
        while self._count > 1 and self._moves[self._count - 1, 0] >= sent_s:
            self._count -= 1
        self.commanded_arcsec = complex(*self._moves[self._count - 1, 1:3])
        self.command(sent_s, offset_arcsec)

    def remodel(self, model: MountModel) -> None:
        """Work the whole history out again."""
        self.model = model
        _chain(self._moves[: self._count], model.lag_s, model.fastest_arcsec_s)

    def mean_arcsec(self, middle_s: float, duration_s: float = 0.0) -> complex:
        """The offset in force, averaged over an exposure."""
        return _mean(self._moves[: self._count], *self.model, middle_s, duration_s)

    def means_arcsec(self, middles_s: np.ndarray, duration_s: float, model: MountModel) -> np.ndarray:
        """What would have been in force in many exposures, were the mount as in `model`."""
        first = max(
            int(np.searchsorted(self._moves[: self._count, 0], middles_s[0] - duration_s - 2 * model.delay_s - 2)) - 1,
            0,
        )
        moves = self._moves[first : self._count].copy()
        _chain(moves, model.lag_s, model.fastest_arcsec_s)
        return _means(moves, *model, np.ascontiguousarray(middles_s), duration_s)


@kernel
def _travel(start: float, goal: float, lag_s: float, fastest: float, elapsed_s: float) -> tuple[float, float]:
    """Where one axis is after a time, and the integral of its distance from the goal until then."""
    lag_s, away = max(lag_s, 1e-6), start - goal
    straight_s = min(max(abs(away) / fastest - lag_s, 0.0), elapsed_s)
    then = away - math.copysign(fastest * straight_s, away)
    left = then * math.exp((straight_s - elapsed_s) / lag_s)
    return goal + left, (away + then) / 2 * straight_s + (then - left) * lag_s


@kernel
def _chain(moves: np.ndarray, lag_s: float, fastest: float) -> None:
    for n in range(1, len(moves)):
        for axis in range(2):
            elapsed_s = moves[n, 0] - moves[n - 1, 0]
            moves[n, 3 + axis] = _travel(moves[n - 1, 3 + axis], moves[n - 1, 1 + axis], lag_s, fastest, elapsed_s)[0]


@kernel
def _mean(
    moves: np.ndarray, delay_s: float, lag_s: float, fastest: float, middle_s: float, duration_s: float
) -> complex:
    duration_s = max(duration_s, 1e-4)
    first_s = max(middle_s - delay_s - duration_s / 2, moves[0, 0])
    until_s, total = first_s + duration_s, 0j
    n = np.searchsorted(moves[:, 0], until_s) - 1
    while until_s > first_s and n >= 0:
        since_s = max(moves[n, 0], first_s)
        for axis in range(2):
            goal = moves[n, 1 + axis]
            start = _travel(moves[n, 3 + axis], goal, lag_s, fastest, since_s - moves[n, 0])[0]
            area = goal * (until_s - since_s) + _travel(start, goal, lag_s, fastest, until_s - since_s)[1]
            total += area * (1j if axis else 1)
        until_s, n = since_s, n - 1
    return total / ((first_s + duration_s) - first_s)


@kernel
def _means(
    moves: np.ndarray, delay_s: float, lag_s: float, fastest: float, middles_s: np.ndarray, duration_s: float
) -> np.ndarray:
    means = np.empty(len(middles_s), np.complex128)
    for k in range(len(middles_s)):
        means[k] = _mean(moves, delay_s, lag_s, fastest, middles_s[k], duration_s)
    return means
