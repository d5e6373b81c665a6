"""Learn the Kalman filter's model from the pass itself, by maximum likelihood, a few steps with each frame."""

import math

import numpy as np

from slr_tracker.tracking import kalman

_WORK_PER_CALL = 4000
"""Samples filtered; about half a millisecond."""
_MOST_TRIALS = 12
_PRIOR_SPREAD = np.array([4.0, 4.0, 2.5])


class ModelFit:
    def __init__(self, interval_s: float) -> None:
        # Before any data: the velocity changes by 0.02 px a frame each frame, and seeing is 0.2 px.
        self._prior = np.log([0.02**2 / interval_s**3, 0.02**2 / interval_s, 0.2**2])
        self.model = self._prior.copy()
        self._steps, self._turn = np.ones(len(self.model)), 0

    def improve(self, samples: np.ndarray) -> None:
        """Try a step in a few of the terms. A step that helps is kept and grows; one that does not turns and shrinks."""
        if len(samples) < 4:
            return
        cost = self._cost(self.model, samples)
        for _ in range(min(_WORK_PER_CALL // len(samples), _MOST_TRIALS)):
            term = self._turn = (self._turn + 1) % len(self.model)
            trial = self.model.copy()
            trial[term] += self._steps[term]
            trial_cost = self._cost(trial, samples)
            if trial_cost < cost:
                self.model, cost = trial, trial_cost
                self._steps[term] = math.copysign(min(abs(self._steps[term]) * 1.6, 3), self._steps[term])
            else:
                self._steps[term] = -math.copysign(max(abs(self._steps[term]) * 0.7, 0.15), self._steps[term])

    def _cost(self, model: np.ndarray, samples: np.ndarray) -> float:
        state, cov = np.zeros(kalman.MOST_STATES), np.zeros((kalman.MOST_STATES,) * 2)
        surprise = (model[: kalman.TREND_TERMS] - self._prior) / _PRIOR_SPREAD
        return kalman.run(model, samples, state, cov, samples[0, 0])[0] + 0.5 * float(surprise @ surprise)
