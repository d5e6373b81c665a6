"""The one filter of the target's motion, shared by gating, coasting and control. It has no gains to tune."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from slr_tracker.tracking import kalman
from slr_tracker.tracking.model_fit import ModelFit

_MEMORY_SAMPLES = 800


class _Belief(NamedTuple):
    """Of one axis at one time. Its arrays are never changed."""

    model: np.ndarray
    state: np.ndarray
    cov: np.ndarray
    time_s: float

    def after(self, samples: np.ndarray) -> tuple["_Belief", float, float]:
        state, cov = self.state.copy(), self.cov.copy()
        _, mean, variance = kalman.run(self.model, samples, state, cov, min(self.time_s, samples[0, 0]))
        return _Belief(self.model, state, cov, samples[-1, 0]), mean, variance


def _blank(model: np.ndarray) -> _Belief:
    return _Belief(model, np.zeros(kalman.MOST_STATES), np.zeros((kalman.MOST_STATES,) * 2), math.inf)


class Forecast(NamedTuple):
    """What the filter knew at one time. It can be kept, to be compared with what then happened."""

    beliefs: tuple[_Belief, ...]
    rotation: np.ndarray

    @property
    def time_s(self) -> float:
        return self.beliefs[0].time_s

    def at(self, time_s: float) -> tuple[np.ndarray, float]:
        """The place and its variance per axis, without seeing."""
        row = np.array([[time_s, 0.0, -1.0]])
        (_, first, first_px2), (_, second, second_px2) = (belief.after(row) for belief in self.beliefs)
        return np.array([first, second]) @ self.rotation, (first_px2 + second_px2) / 2


class MotionFilter:
    """Takes and gives still coordinates."""

    def __init__(self, interval_s: float, rotation: np.ndarray) -> None:
        """`rotation` turns pixels to the mount's axes, since each axis has periodic errors of its own."""
        self._fits = ModelFit(interval_s), ModelFit(interval_s)
        self.forecast = Forecast(tuple(_blank(fit.model) for fit in self._fits), rotation)
        self._samples: deque[tuple[float, float, float, float]] = deque(maxlen=_MEMORY_SAMPLES)
        """Time, the two values and their variance."""

    def __len__(self) -> int:
        return len(self._samples)

    @property
    def seeing_px2(self) -> float:
        """The variance of the part of each frame's position that the next frame does not share."""
        return sum(math.exp(fit.model[kalman.JITTER]) for fit in self._fits) / 2

    def add(self, time_s: float, place_px: np.ndarray, variance_px2: float) -> None:
        values = (self.forecast.rotation @ place_px).tolist()
        beliefs = (
            belief.after(np.array([[time_s, value, variance_px2]]))[0]
            for belief, value in zip(self.forecast.beliefs, values, strict=True)
        )
        self.forecast = Forecast(tuple(beliefs), self.forecast.rotation)
        self._samples.append((time_s, values[0], values[1], variance_px2))

    def predict(self, time_s: float) -> tuple[np.ndarray, float]:
        return self.forecast.at(time_s)

    def velocity_px_s(self, time_s: float, over_s: float) -> np.ndarray:
        return (self.predict(time_s + over_s)[0] - self.predict(time_s)[0]) / over_s

    def learn(self) -> None:
        """Fit the model a little better to all that has been seen. Too slow for the path to the mount."""
        both, beliefs = np.array(self._samples), []
        for axis, fit in enumerate(self._fits):
            samples = both.take([0, 1 + axis, 3], axis=1)
            fit.improve(samples)
            beliefs.append(_blank(fit.model).after(samples)[0])
        self.forecast = Forecast(tuple(beliefs), self.forecast.rotation)
