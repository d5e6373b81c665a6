"""The one filter of the target's motion, shared by gating, coasting and control. It has no gains to tune."""

from collections import deque

import numpy as np

from slr_tracker.tracking import kalman
from slr_tracker.tracking.model_fit import ModelFit

_MEMORY_SAMPLES = 800


class _Axis:
    def __init__(self, interval_s: float) -> None:
        self.fit = ModelFit(interval_s)
        self.samples: deque[tuple[float, float, float]] = deque(maxlen=_MEMORY_SAMPLES)
        self._state, self._cov = np.zeros(kalman.MOST_STATES), np.zeros((kalman.MOST_STATES,) * 2)

    def predict(self, time_s: float) -> tuple[float, float]:
        since_s = self.samples[-1][0]
        row = np.array([[max(time_s, since_s), 0.0, -1.0]])
        _, mean, variance = kalman.run(self.fit.model, row, self._state.copy(), self._cov.copy(), since_s)
        return mean, variance

    def add(self, time_s: float, value: float, variance: float) -> None:
        since_s = self.samples[-1][0] if self.samples else time_s
        kalman.run(self.fit.model, np.array([[time_s, value, variance]]), self._state, self._cov, since_s)
        self.samples.append((time_s, value, variance))

    def learn(self) -> None:
        samples = np.array(self.samples)
        self.fit.improve(samples)
        self._cov[:] = 0
        kalman.run(self.fit.model, samples, self._state, self._cov, samples[0, 0])


class MotionFilter:
    """Takes and gives still coordinates."""

    def __init__(self, interval_s: float, rotation: np.ndarray) -> None:
        """`rotation` turns pixels to the mount's axes, since each axis has periodic errors of its own."""
        self._rotation, self._axes = rotation, (_Axis(interval_s), _Axis(interval_s))

    @property
    def time_s(self) -> float:
        """Of the newest measurement."""
        return self._axes[0].samples[-1][0]

    @property
    def seeing_px2(self) -> float:
        """The variance of the part of each frame's position that the next frame does not share."""
        return sum(float(np.exp(axis.fit.model[kalman.JITTER])) for axis in self._axes) / 2

    def add(self, time_s: float, place_px: np.ndarray, variance_px2: float) -> None:
        for axis, value in zip(self._axes, (self._rotation @ place_px).tolist(), strict=True):
            axis.add(time_s, value, variance_px2)

    def predict(self, time_s: float) -> tuple[np.ndarray, float]:
        """The place and its variance per axis, without seeing."""
        (first, first_px2), (second, second_px2) = (axis.predict(time_s) for axis in self._axes)
        return np.array([first, second]) @ self._rotation, (first_px2 + second_px2) / 2

    def velocity_px_s(self, time_s: float, over_s: float) -> np.ndarray:
        return (self.predict(time_s + over_s)[0] - self.predict(time_s)[0]) / over_s

    def learn(self) -> None:
        """Fit the model a little better to all that has been seen. Too slow for the path to the mount."""
        for axis in self._axes:
            axis.learn()
