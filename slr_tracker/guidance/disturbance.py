"""The filter of the pointing disturbance, which foresees gears and wind. It has no gains to tune."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from slr_tracker.guidance import kalman
from slr_tracker.guidance.model_fit import ModelFit
from slr_tracker.wire.packing import Array

_MEMORY_SAMPLES = 800


class _Belief(NamedTuple):
    """Of one axis at one time. Its arrays are never changed."""

    model: kalman.Model
    state: Annotated[np.ndarray, Array(float, kalman.MOST_STATES)]
    cov: Annotated[np.ndarray, Array(float, kalman.MOST_STATES, kalman.MOST_STATES)]
    time_s: float

    def after(self, samples: np.ndarray) -> "_Belief":
        state, cov = self.state.copy(), self.cov.copy()
        kalman.run(self.model, samples, state, cov, min(self.time_s, samples[0, 0]))
        return _Belief(self.model, state, cov, samples[-1, 0])


def _blank(model: np.ndarray) -> _Belief:
    return _Belief(model, np.zeros(kalman.MOST_STATES), np.zeros((kalman.MOST_STATES,) * 2), math.inf)


class Forecast(NamedTuple):
    """What the filter knew at one time. It can be kept, to be compared with what then happened."""

    beliefs: tuple[_Belief, ...]
    axes: tuple[complex, complex]
    """The directions of the two axes in the frame."""

    @property
    def time_s(self) -> float:
        return self.beliefs[0].time_s

    def at(self, time_s: float) -> tuple[complex, float]:
        """The place as x + i y, and its variance per axis, without seeing."""
        first, first_px2 = kalman.ahead(*self.beliefs[0], time_s)
        second, second_px2 = kalman.ahead(*self.beliefs[1], time_s)
        return first * self.axes[0] + second * self.axes[1], (first_px2 + second_px2) / 2


@dataclass(kw_only=True)
class DisturbanceFilter:
    """Takes and gives mount-compensated coordinates."""

    _fits: tuple[ModelFit, ModelFit]
    forecast: Forecast
    _rotation: Annotated[np.ndarray, Array(float, 2, 2)]
    _samples: Annotated[np.ndarray, Array(float, 2, None, 3)]
    """For each axis, rows of time, value and variance."""

    def __init__(self, interval_s: float, axis1: complex) -> None:
        """Works along `axis1` and across it, since each of the mount's axes has periodic errors of its own."""
        axis1 /= abs(axis1)
        self._fits = ModelFit(interval_s), ModelFit(interval_s)
        self.forecast = Forecast(tuple(_blank(fit.model) for fit in self._fits), (axis1, 1j * axis1))
        self._rotation = np.array([[axis.real, axis.imag] for axis in self.forecast.axes])
        self._samples = np.zeros((2, 0, 3))

    def __len__(self) -> int:
        return self._samples.shape[1]

    @property
    def times_s(self) -> np.ndarray:
        return self._samples[0, :, 0]

    @property
    def seeing_px2(self) -> float:
        """The variance of the part of each frame's position that the next frame does not share."""
        return sum(math.exp(fit.model[kalman.JITTER]) for fit in self._fits) / 2

    def add(self, time_s: float, place_px: complex, variance_px2: float) -> None:
        rows = np.empty((2, 1, 3))
        rows[:, 0, 0], rows[:, 0, 1], rows[:, 0, 2] = (
            time_s,
            self._rotation @ (place_px.real, place_px.imag),
            variance_px2,
        )
        beliefs = (belief.after(row) for belief, row in zip(self.forecast.beliefs, rows, strict=True))
        self.forecast = Forecast(tuple(beliefs), self.forecast.axes)
        self._samples = np.concatenate([self._samples[:, 1 - _MEMORY_SAMPLES :], rows], axis=1)

    def learn(self) -> None:
        """Fit the model a little better to all that has been seen. Too slow for the path to the mount."""
        for fit, samples in zip(self._fits, self._samples, strict=True):
            fit.improve(samples)
        self._filter_again()

    def cost_if_moved(self, moves_px: np.ndarray) -> float:
        """How unlikely the newest measurements would be, were each moved by x + i y."""
        return sum(
            fit.cost(fit.model, samples)[0] for fit, samples in zip(self._fits, self._moved(moves_px), strict=True)
        )

    def move(self, moves_px: np.ndarray) -> None:
        """Correct all measurements, when more has been learnt of where the mount was."""
        self._samples = self._moved(moves_px)
        self._filter_again()

    def _moved(self, moves_px: np.ndarray) -> np.ndarray:
        samples = self._samples[:, -len(moves_px) :].copy()
        samples[..., 1] += self._rotation @ [moves_px.real, moves_px.imag]
        return samples

    def _filter_again(self) -> None:
        beliefs = (_blank(fit.model).after(samples) for fit, samples in zip(self._fits, self._samples, strict=True))
        self.forecast = Forecast(tuple(beliefs), self.forecast.axes)
