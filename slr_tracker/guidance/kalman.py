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
_JUMP_SIGMAS = 4.0


def _check(model: np.ndarray) -> np.ndarray:
    if len(model) not in range(TREND_TERMS, TREND_TERMS + OSCILLATOR_TERMS * MOST_STATES // 2, OSCILLATOR_TERMS):
        raise ValueError("should be a trend and up to three oscillators")
    return model


Model = Annotated[np.ndarray, Array(float, None), AfterValidator(_check)]


@kernel
def run(
    model: np.ndarray, samples: np.ndarray, state: np.ndarray, cov: np.ndarray, time_s: float
) -> tuple[float, float, float, np.ndarray]:
    """Advance `state` and `cov` in place from `time_s` through rows of (time, value, variance).

    A negative variance only predicts. A `cov` of zeros starts afresh. Returns the negative
    log-likelihood; the mean and variance that were predicted for the last row, without seeing;
    and by how many standard deviations each row was missed.
    """
    values = np.exp(model)
    blocks = 1 + (len(model) - TREND_TERMS) // OSCILLATOR_TERMS
    size = 2 * blocks
    if cov[0, 0] == 0:
        state[:] = 0
        state[0], cov[0, 0] = samples[0, 1], 1e4
        cov[1, 1] = 1e4
        for i in range(2, size):
            cov[i, i] = values[TREND_TERMS + (i // 2 - 1) * OSCILLATOR_TERMS + POWER]
    steps, gain, misses = np.empty((blocks, 7)), np.empty(size), np.zeros(len(samples))
    cost, mean, variance, step_s = 0.0, 0.0, 0.0, -1.0
    for n in range(len(samples)):
        elapsed_s, time_s = samples[n, 0] - time_s, samples[n, 0]
        if abs(elapsed_s - step_s) > 1e-3 * step_s:
            step_s = elapsed_s
            _fill_steps(values, step_s, steps)
        for p in range(blocks):
            a, b, c, d, i = steps[p, 0], steps[p, 1], steps[p, 2], steps[p, 3], 2 * p
            state[i], state[i + 1] = a * state[i] + b * state[i + 1], c * state[i] + d * state[i + 1]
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
            mean += state[2 * p]
            variance += gain[2 * p]
        if samples[n, 2] < 0:
            continue
        miss, total = samples[n, 1] - mean, variance + values[JITTER] + samples[n, 2]
        if miss**2 > _JUMP_SIGMAS**2 * total:
            # Too far for noise: the position has jumped, which says nothing of the velocity.
            cost += 0.5 * _JUMP_SIGMAS**2 - math.log(_JUMP_SIGMAS) - 0.5
            cov[0, 0] += miss**2
            gain[0] += miss**2
            total += miss**2
        misses[n] = miss / math.sqrt(total)
        cost += 0.5 * (miss**2 / total + math.log(total))
        for i in range(size):
            state[i] += gain[i] * miss / total
            for j in range(i + 1):
                cov[i, j] = cov[j, i] = cov[i, j] - gain[i] * gain[j] / total
    return cost, mean, variance, misses


@kernel
def ahead(model: np.ndarray, state: np.ndarray, cov: np.ndarray, since_s: float, time_s: float) -> tuple[float, float]:
    """The mean and variance at a later time, without seeing. Changes nothing."""
    return run(model, np.array([[time_s, 0.0, -1.0]]), state.copy(), cov.copy(), min(since_s, time_s))[1:3]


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
