"""The filter of the pointing disturbance, which foresees gears and wind. It has no gains to tune."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from slr_tracker.guidance import kalman
from slr_tracker.wire.packing import Array

_STATES = kalman.MOST_STATES


class Forecast(NamedTuple):
    """What the filter knew of the two axes at one time. Its arrays are never changed."""

    models: tuple[kalman.Model, kalman.Model]
    states: Annotated[np.ndarray, Array(float, 2, 1, _STATES)] = np.zeros((2, 1, _STATES))
    covs: Annotated[np.ndarray, Array(float, 2, _STATES, _STATES)] = np.zeros((2, _STATES, _STATES))
    time_s: float = math.inf

    @property
    def seeing_arcsec2(self) -> float:
        """The variance of the part of each frame's position that the next frame does not share."""
        return sum(math.exp(model[kalman.JITTER]) for model in self.models) / 2

    def after(self, samples: np.ndarray) -> Forecast:
        """`samples` has, for each axis, rows of time, variance and value."""
        if not samples.shape[1]:
            return self
        states, covs, since_s = self.states.copy(), self.covs.copy(), min(self.time_s, samples[0, 0, 0])
        for axis, model in enumerate(self.models):
            kalman.run(
                model, np.ascontiguousarray(samples[axis]), states[axis], covs[axis], since_s, kalman.JUMP_SIGMAS
            )
        return Forecast(self.models, states, covs, float(samples[0, -1, 0]))

    def at(self, time_s: float) -> tuple[complex, float]:
        """The disturbance, and its variance per axis without seeing."""
        first, first_var = kalman.ahead(self.models[0], self.states[0], self.covs[0], self.time_s, time_s)
        second, second_var = kalman.ahead(self.models[1], self.states[1], self.covs[1], self.time_s, time_s)
        return complex(first, second), (first_var + second_var) / 2
