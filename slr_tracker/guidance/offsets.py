"""The offsets that were sent, and where a mount of a given model is because of them."""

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
    """Each motor waits, then closes in with a time constant, but no faster than it can. The tube follows with play."""

    delay_s: float
    lag_s: float
    fastest_arcsec_s: float = 1e9
    play_arcsec: complex = 0j
    """The whole width of each axis's backlash."""

    @property
    def settling_s(self) -> float:
        """How long after a small command the mount has surely arrived, even if its delay is half as long again."""
        return 1.5 * self.delay_s + 3 * self.lag_s


@dataclass(kw_only=True)
class OffsetHistory:
    model: MountModel
    sent_arcsec: complex
    held_arcsec: complex
    """Where the tube was in the newest frame."""
    _moves: Annotated[np.ndarray, Array(float, 2 * _MEMORY, 5)]
    """Rows of when a command was sent, its two axes, and where the two motors were when it took effect."""
    _count: PositiveInt

    def __init__(self, model: MountModel) -> None:
        self.model, self._moves = model, np.zeros((2 * _MEMORY, 5))
        self.assume(0j)

    def assume(self, offset_arcsec: complex) -> None:
        """Take it that the mount holds this, and always has."""
        self.sent_arcsec, self.held_arcsec, self._count = offset_arcsec, offset_arcsec, 1
        self._moves[0] = _LONG_AGO_S, *(offset_arcsec.real, offset_arcsec.imag) * 2

    def send(self, sent_s: float, offset_arcsec: complex) -> None:
        if offset_arcsec == self.sent_arcsec:
            return
        if self._count == len(self._moves):
            self._moves[:_MEMORY], self._count = self._moves[_MEMORY:], _MEMORY
        self._moves[self._count, :3] = sent_s, offset_arcsec.real, offset_arcsec.imag
        self.sent_arcsec, self._count = offset_arcsec, self._count + 1
        _chain(self._moves[self._count - 2 : self._count], self.model.lag_s, self.model.fastest_arcsec_s)

    def overrule(self, sent_s: float, offset_arcsec: complex) -> None:
        """What was really sent at this time, in place of what we have just sent."""
        while self._count > 1 and self._moves[self._count - 1, 0] >= sent_s:
            self._count -= 1
        self.sent_arcsec = complex(*self._moves[self._count - 1, 1:3])
        self.send(sent_s, offset_arcsec)

    def remodel(self, model: MountModel, since_s: float = -math.inf) -> None:
        self.model = model
        _chain(self._since(since_s, model), model.lag_s, model.fastest_arcsec_s)

    def _since(self, time_s: float, model: MountModel) -> np.ndarray:
        """The moves that bear on that time and later. Earlier ones stay as the model of their day had them."""
        moves = self._moves[: self._count]
        return moves[max(int(np.searchsorted(moves[:, 0], time_s - 2 * model.settling_s - 2)) - 1, 0) :]

    def motor_arcsec(self, middle_s: float, duration_s: float = 0.0) -> complex:
        """Averaged over an exposure."""
        return _mean(self._moves[: self._count], *self.model[:3], middle_s, duration_s)

    def tube_arcsec(self, middle_s: float, duration_s: float = 0.0) -> complex:
        """For a time soon after the newest frame."""
        return dragged(self.held_arcsec, self.motor_arcsec(middle_s, duration_s), self.model.play_arcsec)

    def path_arcsec(self, middles_s: np.ndarray, duration_s: float, model: MountModel, slack: complex) -> np.ndarray:
        """Where the tube would have been in many exposures. `slack` is its first place in the play, from -1 to 1."""
        moves = self._since(middles_s[0] - duration_s, model).copy()
        return _path(moves, *model, slack, np.ascontiguousarray(middles_s), duration_s)

    def through_play(self, wanted_arcsec: complex) -> complex:
        """What to send for the tube to get there. A small move back is not worth crossing the play."""
        sent, play = self.sent_arcsec, self.model.play_arcsec
        tube, parts = dragged(self.held_arcsec, sent, play), []
        for axis in (1, 1j):
            wanted, motor, at, width = ((pair / axis).real for pair in (wanted_arcsec, sent, tube, play))
            waits = (wanted - at) * (motor - at) < 0 and abs(wanted - at) < 0.04 * width
            parts.append(motor if waits else wanted + math.copysign(width / 2, wanted - at))
        return complex(*parts)


@kernel
def dragged(tube: complex, motor: complex, play: complex) -> complex:
    across, up = play.real / 2, play.imag / 2
    return motor + complex(min(max((tube - motor).real, -across), across), min(max((tube - motor).imag, -up), up))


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
def _path(
    moves: np.ndarray,
    delay_s: float,
    lag_s: float,
    fastest: float,
    play: complex,
    slack: complex,
    middles_s: np.ndarray,
    duration_s: float,
) -> np.ndarray:
    _chain(moves, lag_s, fastest)
    path = np.empty(len(middles_s), np.complex128)
    for k in range(len(middles_s)):
        motor = _mean(moves, delay_s, lag_s, fastest, middles_s[k], duration_s)
        first = motor + complex(slack.real * play.real, slack.imag * play.imag) / 2
        path[k] = dragged(path[k - 1], motor, play) if k else first
    return path
