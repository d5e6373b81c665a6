"""The Kalman filter of one axis: a drifting trend plus up to three damped oscillators.

The state is position and velocity of the trend, then two numbers for each oscillator.
A model is a vector of logarithms, laid out as the names below say.
"""

import math
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from slr_tracker.detection.kernel import kernel
from slr_tracker.wire.packing import Array

DRIFT, WALK, JITTER = 0, 1, 2
"""Variance that the velocity gains in a second; that the position gains; and that seeing adds to each frame."""
TREND_TERMS = 3
FREQUENCY, DAMPING, POWER = 0, 1, 2
"""Of each oscillator: radians a second, 1/s and variance."""
OSCILLATOR_TERMS = 3
MOST_STATES = 8
JUMP_SIGMAS = 4.0
NO_JUMPS = 1e9


def _check(model: np.ndarray) -> np.ndarray:
    if len(model) not in range(TREND_TERMS, TREND_TERMS + OSCILLATOR_TERMS * MOST_STATES // 2, OSCILLATOR_TERMS):
        raise ValueError("should be a trend and up to three oscillators")
    return model


Model = Annotated[np.ndarray, Array(float, None), AfterValidator(_check)]


@kernel
def run(
    model: np.ndarray, samples: np.ndarray, states: np.ndarray, cov: np.ndarray, time_s: float, jump_sigmas: float
) -> tuple[float, float, float, np.ndarray]:
    """Advance `states` and `cov` in place from `time_s` through rows of time, variance and values.

    The first value is the measurement; any others pass through the same filter, each with its row of `states`. A
    negative variance only predicts. A `cov` of zeros starts afresh. Returns the negative log-likelihood; the mean and
    variance predicted for the last row, without seeing; and for each row a standard deviation and the misses in it.
    """
    values = np.exp(model)
    blocks = 1 + (len(model) - TREND_TERMS) // OSCILLATOR_TERMS
    size = 2 * blocks
    if cov[0, 0] == 0:
        states[:] = 0
        states[:, 0], cov[0, 0], cov[1, 1] = samples[0, 2:], 1e4, 1e4
        for i in range(2, size):
            cov[i, i] = values[TREND_TERMS + (i // 2 - 1) * OSCILLATOR_TERMS + POWER]
    steps, gain, misses = np.empty((blocks, 7)), np.empty(size), np.zeros((len(samples), 1 + len(states)))
    cost, mean, variance, step_s = 0.0, 0.0, 0.0, -1.0
    for n in range(len(samples)):
        elapsed_s, time_s = samples[n, 0] - time_s, samples[n, 0]
        if abs(elapsed_s - step_s) > 1e-3 * step_s:
            step_s = elapsed_s
            _fill_steps(values, step_s, steps)
        for p in range(blocks):
            a, b, c, d, i = steps[p, 0], steps[p, 1], steps[p, 2], steps[p, 3], 2 * p
            for k in range(len(states)):
                states[k, i], states[k, i + 1] = (
                    a * states[k, i] + b * states[k, i + 1],
                    c * states[k, i] + d * states[k, i + 1],
                )
            for j in range(size):
                cov[i, j], cov[i + 1, j] = a * cov[i, j] + b * cov[i + 1, j], c * cov[i, j] + d * cov[i + 1, j]
            for j in range(size):
                cov[j, i], cov[j, i + 1] = a * cov[j, i] + b * cov[j, i + 1], c * cov[j, i] + d * cov[j, i + 1]
            cov[i, i] += steps[p, 4]
            cov[i, i + 1] += steps[p, 5]
            cov[i + 1, i] = cov[i, i + 1]
            cov[i + 1, i + 1] += steps[p, 6]
        mean = variance = 0.0
        for j in range(size):
            gain[j] = 0.0
            for p in range(blocks):
                gain[j] += cov[j, 2 * p]
        for p in range(blocks):
            mean += states[0, 2 * p]
            variance += gain[2 * p]
        if samples[n, 1] < 0:
            continue
        miss, total = samples[n, 2] - mean, variance + values[JITTER] + samples[n, 1]
        if miss**2 > jump_sigmas**2 * total:
            # Too far for noise: the position has jumped, which says nothing of the velocity.
            cost += 0.5 * jump_sigmas**2 - math.log(jump_sigmas) - 0.5
            cov[0, 0] += miss**2
            gain[0] += miss**2
            total += miss**2
        misses[n, 0] = math.sqrt(total)
        cost += 0.5 * (miss**2 / total + math.log(total))
        for k in range(len(states)):
            miss = samples[n, 2 + k]
            for p in range(blocks):
                miss -= states[k, 2 * p]
            misses[n, 1 + k] = miss / misses[n, 0]
            for i in range(size):
                states[k, i] += gain[i] * miss / total
        for i in range(size):
            for j in range(i + 1):
                cov[i, j] = cov[j, i] = cov[i, j] - gain[i] * gain[j] / total
    return cost, mean, variance, misses


@kernel
def ahead(model: np.ndarray, state: np.ndarray, cov: np.ndarray, since_s: float, time_s: float) -> tuple[float, float]:
    """The mean and variance at a later time, without seeing. Changes nothing."""
    return run(model, np.array([[time_s, -1.0, 0.0]]), state.copy(), cov.copy(), min(since_s, time_s), NO_JUMPS)[1:3]


@kernel
def afresh(model: np.ndarray, samples: np.ndarray, jump_sigmas: float) -> tuple[float, np.ndarray]:
    states, cov = np.zeros((samples.shape[1] - 2, MOST_STATES)), np.zeros((MOST_STATES, MOST_STATES))
    cost, _, _, misses = run(model, samples, states, cov, samples[0, 0], jump_sigmas)
    return cost, misses


@kernel
def regress(
    model: np.ndarray, samples: np.ndarray, first: int, spread: float, jumps_from: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """How much of its two further values to add to the measurement, for the filter to predict it best.

    Returns the two shares, under a prior of that spread; their variances; and the negative log-likelihood. The first
    of two rounds allows no jumps, or a wrong gain would pass for some.
    """
    samples, shares = samples.copy(), np.zeros(2)
    for turn in range(1 + (jumps_from < NO_JUMPS)):
        misses = afresh(model, samples, jumps_from if turn else NO_JUMPS)[1]
        miss, one, two = misses[first:, 1], misses[first:, 2], misses[first:, 3]
        a, b, c = (one * one).sum() + spread**-2, (one * two).sum(), (two * two).sum() + spread**-2
        pull = np.array([(miss * one).sum(), (miss * two).sum()]) + shares / spread**2
        determinant = max(a * c - b * b, (a + c) / spread**2 / 2)
        step = np.array([b * pull[1] - c * pull[0], b * pull[0] - a * pull[1]]) / determinant
        shares += step
        samples[:, 2] += step[0] * samples[:, 3] + step[1] * samples[:, 4]
    # The noise may be more, or less, than the model has had time to learn.
    count = np.count_nonzero(misses[first:, 0]) + 1
    noise = (((miss + step[0] * one + step[1] * two) ** 2).sum() + 3) / count
    return shares, noise * np.array([c, a]) / determinant, count / 2 * math.log(noise)


@kernel
def _fill_steps(values: np.ndarray, step_s: float, steps: np.ndarray) -> None:
    """For each 2 x 2 block: the transition (four numbers) and the noise that it adds (three)."""
    gained = values[DRIFT] * step_s
    steps[0, 0], steps[0, 1], steps[0, 2], steps[0, 3] = 1.0, step_s, 0.0, 1.0
    steps[0, 4], steps[0, 5], steps[0, 6] = gained * step_s**2 / 3 + values[WALK] * step_s, gained * step_s / 2, gained
    for p in range(1, len(steps)):
        first = TREND_TERMS + (p - 1) * OSCILLATOR_TERMS
        frequency, damping, power = values[first + FREQUENCY], values[first + DAMPING], values[first + POWER]
        decay = math.exp(-damping * step_s)
        cosine, sine = decay * math.cos(frequency * step_s), decay * math.sin(frequency * step_s) / frequency
        a, b, d = cosine + damping * sine, math.hypot(frequency, damping) * sine, cosine - damping * sine
        steps[p, 0], steps[p, 1], steps[p, 2], steps[p, 3] = a, b, -b, d
        # The noise makes up what the damping takes, so that the variance stays `power`.
        steps[p, 4], steps[p, 5], steps[p, 6] = (
            power * (1 - a * a - b * b),
            power * b * (a - d),
            power * (1 - b * b - d * d),
        )
