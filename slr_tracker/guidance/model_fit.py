"""Learn the Kalman filter's model from the pass itself, by maximum likelihood, a few steps with each frame."""

import math
from dataclasses import dataclass

import numpy as np

from slr_tracker.guidance import kalman
from slr_tracker.guidance.kalman import OSCILLATOR_TERMS, TREND_TERMS

_WORK_PER_CALL = 4000
"""Samples filtered; under a millisecond."""
_MOST_TRIALS = 18
_PRIOR_SPREAD = np.array([4.0, 4.0, 2.5])
_OSCILLATOR_PRICE = 4.0
"""In log-likelihood: what an oscillator must earn to be kept."""
_RESHAPE_EVERY, _LEAST_SAMPLES = 5, 40
_USUAL_DAMPING = 0.03
"""As a share of the frequency."""
# The first, least and largest step of the trend's terms, and of an oscillator's.
_TREND_STEPS = [(1.0, 0.15, 3.0)] * TREND_TERMS
_OSCILLATOR_STEPS = [(0.03, 0.004, 0.15), (0.7, 0.25, 2.0), (0.5, 0.25, 2.0)]


@dataclass(kw_only=True)
class ModelFit:
    _prior: kalman.Model
    model: kalman.Model
    _step_ranges: list[tuple[float, float, float]]
    _steps: list[float]
    _turn: int = 0
    _calls: int = 0

    def __init__(self, interval_s: float, arcsec_per_px: float) -> None:
        # Before any data: the velocity changes by 0.012 px a frame each frame, and seeing is 0.25 px.
        self._prior = np.log([0.012**2 / interval_s**3, 0.02**2 / interval_s, 0.25**2]) + 2 * math.log(arcsec_per_px)
        self._adopt(self._prior.copy())

    def _adopt(self, model: np.ndarray) -> None:
        self.model = model
        self._step_ranges = _TREND_STEPS + _OSCILLATOR_STEPS * len(_oscillators(model))
        self._steps = [first for first, _, _ in self._step_ranges]

    def improve(self, samples: np.ndarray) -> None:
        """`samples` has rows of time, variance and value."""
        if len(samples) < 4:
            return
        self._calls += 1
        cost, misses = self.cost(self.model, samples)
        if self._calls % _RESHAPE_EVERY or len(samples) < _LEAST_SAMPLES:
            self._tune(samples, cost)
            return
        trials = self._with_new_oscillator(samples, misses) + self._without_one()
        costs = [self.cost(trial, samples)[0] for trial in trials]
        if min(costs, default=math.inf) < cost:
            self._adopt(trials[int(np.argmin(costs))])

    def _tune(self, samples: np.ndarray, cost: float) -> None:
        """Try a step in a few terms. One that helps is kept and grows; one that does not turns and shrinks."""
        for _ in range(min(_WORK_PER_CALL // len(samples), _MOST_TRIALS)):
            term = self._turn = (self._turn + 1) % len(self.model)
            trial, step, (_, least, largest) = self.model.copy(), self._steps[term], self._step_ranges[term]
            trial[term] += step
            trial_cost = self.cost(trial, samples)[0]
            if trial_cost < cost:
                self.model, cost = trial, trial_cost
                self._steps[term] = math.copysign(min(abs(step) * 1.6, largest), step)
            else:
                self._steps[term] = -math.copysign(max(abs(step) * 0.7, least), step)

    def _with_new_oscillator(self, samples: np.ndarray, misses: np.ndarray) -> list[np.ndarray]:
        """Models that add the strongest period in what the present one fails to predict."""
        times_s = np.linspace(samples[0, 0], samples[-1, 0], len(samples))
        span_s, taper = times_s[-1] - times_s[0], np.hanning(len(samples)) ** 0.5
        frequencies = 2 * np.pi * np.fft.rfftfreq(4 * len(samples), times_s[1] - times_s[0])
        spectrum = np.abs(np.fft.rfft(taper * np.interp(times_s, samples[:, 0], misses), 4 * len(samples)))
        spectrum *= (frequencies > 6 / span_s) & (frequencies < 0.6 * frequencies[-1])
        # Turns alternate, because the filter follows slow periods so closely that they hardly show in its misses.
        if self._calls // _RESHAPE_EVERY % 2:
            spectrum /= frequencies + 1e-9
        frequency = frequencies[spectrum.argmax()]
        if not frequency:
            return []
        slopes = np.gradient(np.interp(times_s, samples[:, 0], samples[:, 2]), times_s)
        amplitude = (
            2 * abs((taper * (slopes - slopes.mean())) @ np.exp(1j * frequency * times_s)) / taper.sum() / frequency
        )
        new = np.log([frequency, _USUAL_DAMPING * frequency, amplitude**2 / 2 + 1e-6])
        kept = _oscillators(self.model)
        if 2 + 2 * len(kept) == kalman.MOST_STATES:
            kept = np.delete(kept, self._calls // _RESHAPE_EVERY % len(kept), axis=0)
        # The trend had been standing in for the oscillator, and can now be calmer.
        calmer = ((0, 0, 0), (1.5, 1.5, 0), (4, 3, 0))
        return [np.concatenate([self.model[:TREND_TERMS] - by, kept.ravel(), new]) for by in calmer]

    def _without_one(self) -> list[np.ndarray]:
        oscillators = _oscillators(self.model)
        if not len(oscillators):
            return []
        kept = np.delete(oscillators, self._calls // _RESHAPE_EVERY % len(oscillators), axis=0)
        return [np.concatenate([self.model[:TREND_TERMS], kept.ravel()])]

    def cost(self, model: np.ndarray, samples: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative logarithm of likelihood times prior, and the misses in standard deviations."""
        cost, misses = kalman.afresh(model, samples, kalman.JUMP_SIGMAS)
        terms = model.tolist()
        cost += 0.5 * float((((model[:TREND_TERMS] - self._prior) / _PRIOR_SPREAD) ** 2).sum())
        for first in range(TREND_TERMS, len(terms), OSCILLATOR_TERMS):
            unusual = terms[first + kalman.DAMPING] - terms[first + kalman.FREQUENCY] - math.log(_USUAL_DAMPING)
            cost += _OSCILLATOR_PRICE + 0.5 * (unusual / 3) ** 2
        return cost, misses[:, 1]


def _oscillators(model: np.ndarray) -> np.ndarray:
    return model[TREND_TERMS:].reshape(-1, OSCILLATOR_TERMS)
