"""One estimate of how the picture answers the mount, beside the filter of the disturbance.

In each frame, in arcseconds:  the target's place = disturbance - gain x the tube's offset + noise.
The tube's offset follows from what was sent and a `MountModel`. The gain is 2 x 2, and 1 on a sound station.
All of them are weighed by one likelihood: how well the filter then predicts each frame from those before it.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from slr_tracker.guidance import kalman, mount_trials
from slr_tracker.guidance.disturbance import Forecast
from slr_tracker.guidance.model_fit import ModelFit
from slr_tracker.guidance.mount_trials import Trial
from slr_tracker.guidance.offsets import MountModel, OffsetHistory
from slr_tracker.guidance.optics import Scale
from slr_tracker.wire.packing import Array, Given

SOUND = Scale(1 + 0j, 1j)
_MEMORY_SAMPLES, _WEIGHED_SAMPLES, _RECENT_SAMPLES = 800, 400, 100
_NEWEST_SAMPLES, _FIRST_SAMPLES = 12, 50
_LOOK_BACK_S = 1.0
_TIME, _VARIANCE, _PLACE, _TUBE = range(4)


class Gain(NamedTuple):
    matrix: Scale
    """What the picture does for one arcsecond along each axis."""
    sigmas: tuple[float, float]
    """Of each of the two."""
    cost: float
    """The negative log-likelihood of the frames, at the likeliest level of the noise."""

    def distances(self, other: Scale = SOUND) -> list[tuple[float, float]]:
        """For each axis, from another gain, with the standard deviation."""
        return [
            (abs(ours - theirs), sigma) for ours, theirs, sigma in zip(self.matrix, other, self.sigmas, strict=True)
        ]


@dataclass(kw_only=True)
class ResponseEstimate:
    """For one target. What it learns of the mount stays in the history's model."""

    _offsets: Given[OffsetHistory]
    _fits: tuple[ModelFit, ModelFit]
    forecast: Forecast
    earlier: Forecast
    """From a second ago."""
    _rows: Annotated[np.ndarray, Array(complex, None, 4)]
    """Time, variance (negative if the target was not seen), its place, and the tube's offset."""
    _slack: complex
    gain: Scale = SOUND
    _exposure_s: float = 0.0
    _turn: int = 0
    _learnt_from: int = 0

    def __init__(self, offsets: OffsetHistory, interval_s: float, arcsec_per_px: float, time_s: float) -> None:
        self._offsets, self._fits = offsets, (ModelFit(interval_s, arcsec_per_px), ModelFit(interval_s, arcsec_per_px))
        self.forget(time_s)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def times_s(self) -> np.ndarray:
        return self._rows[:, _TIME].real

    def forget(self, time_s: float) -> None:
        """The frames up to this one, but not what kind of disturbance they showed."""
        self._rows, self._slack = np.zeros((0, 4), complex), self._slack_at(time_s, self._offsets.held_arcsec)
        self._filter_again()

    def keep_newest(self, count: int) -> None:
        if len(self) > count:
            self._rows = self._rows[-count:]
            self._slack = self._slack_at(self.times_s[0], self._rows[0, _TUBE])

    def add(
        self,
        time_s: float,
        exposure_s: float,
        place_arcsec: complex,
        variance_arcsec2: float,
        moved_arcsec: complex = 0j,
    ) -> None:
        """`moved_arcsec` is how far the tube has gone between that time and the newest frame."""
        tube_arcsec, self._exposure_s = self._offsets.held_arcsec - moved_arcsec, exposure_s
        if not len(self) and variance_arcsec2 < 0:
            return
        if len(self) == _MEMORY_SAMPLES:
            self.keep_newest(_MEMORY_SAMPLES * 15 // 16)
        self._rows = np.concatenate([self._rows, [[time_s, variance_arcsec2, place_arcsec, tube_arcsec]]])
        if variance_arcsec2 >= 0:
            self.forecast = self.forecast.after(self._samples(self._rows[-1:]))

    def tube_arcsec(self, time_s: float) -> complex:
        """In the last frame up to that time."""
        return complex(self._rows[max(int(self.times_s.searchsorted(time_s, "right")) - 1, 0), _TUBE])

    def learn_disturbance(self, gain: Scale | None = None) -> None:
        """Not from the newest frames, or a mount that has just failed would pass for a rising wind."""
        settled = self._rows[: max(len(self) - _NEWEST_SAMPLES, _FIRST_SAMPLES)]
        # After `forget`, a few new frames must not undo what many have taught.
        if len(self) >= min(self._learnt_from, _FIRST_SAMPLES):
            self._learnt_from = len(self)
            for fit, samples in zip(self._fits, self._samples(settled, gain), strict=True):
                fit.improve(samples[samples[:, 1] >= 0])
        self._filter_again()

    def learn_mount(self, expected: MountModel, most_play_arcsec: complex) -> complex:
        """Try a few models near the present one. Returns the most play that the frames still allow."""
        self._turn, present = self._turn + 1, Trial(self._offsets.model, self._slack)
        speeds = np.diff(self._rows[-_RECENT_SAMPLES:, _TUBE]) / np.diff(self.times_s[-_RECENT_SAMPLES:])
        trials = mount_trials.nearby(
            self._turn, present, expected, float(np.abs(speeds.view(float)).max()), most_play_arcsec
        )
        costs = [
            trial.price + sum(cost for cost, _ in self._filtered(self._rows_on(trial)[-_WEIGHED_SAMPLES:]))
            for trial in trials
        ]
        self._adopt(trials[int(np.argmin(costs))])
        return mount_trials.most_play(trials, costs, most_play_arcsec)

    def search_mount(
        self, expected: MountModel, most_play_arcsec: complex, timing_too: bool, spread: float = 0.0
    ) -> Trial:
        """The likeliest of all mounts: at the present gain or, with a `spread`, at any."""

        def cost(trial: Trial) -> float:
            rows = self._rows_on(trial)
            # Without jumps, which would make all poor trials look alike, and whatever the level of the noise.
            fit = self._regress(rows, spread or 1e-3, 0, kalman.NO_JUMPS)
            return fit.cost + mount_trials.prior_price(trial.model, expected)

        found = []
        for best, families in mount_trials.routes(
            Trial(self._offsets.model, self._slack), expected, most_play_arcsec, timing_too
        ):
            for family in families:
                best = min([best, *family(best)], key=cost)
            found.append(best._replace(price=mount_trials.prior_price(best.model, expected)))
        return min(found, key=cost)

    def weigh_gain(self, spread: float = 1.0, frames: int | None = None) -> Gain:
        """`spread` is the prior's. With `frames`, it is the gain since so many frames ago."""
        rows = self._rows if frames is None else self._rows[-frames - _RECENT_SAMPLES // 2 :]
        return self._regress(rows, spread, max(len(rows) - (frames or len(rows)), 0), kalman.JUMP_SIGMAS)

    def settled_gain(self, on: Trial | None = None) -> Gain:
        """From where the picture comes to rest after each move, so that a wrong delay cannot shrink it."""
        trial = on or Trial(self._offsets.model, self._slack)
        rows, (delay_s, lag_s, *_) = self._rows_on(trial), trial.model
        early, late = (self._rows_on(trial.but(0, delay_s=delay_s * s, lag_s=lag_s * s))[:, _TUBE] for s in (0.6, 1.5))
        rows[:, _VARIANCE] += np.abs(early - late) ** 2 / 4 * (rows[:, _VARIANCE].real >= 0)
        return self._regress(rows, 1.0, 0, 2 * kalman.JUMP_SIGMAS)

    def refitted_cost(self, trial: Trial | None = None, gain: Scale = SOUND) -> float:
        """With the disturbance that suits that mount and gain best, so that two of them are compared fairly."""
        rows, cost = self._rows_on(trial) if trial else self._rows, trial.price if trial else 0.0
        for fit, samples in zip(
            deepcopy(self._fits), self._samples(rows[rows[:, _VARIANCE].real >= 0], gain), strict=True
        ):
            for _ in range(4):
                fit.improve(samples)
            cost += fit.cost(fit.model, samples)[0]
        return cost

    def residuals_arcsec(self) -> np.ndarray:
        """(2, frames): what the filter failed to predict, after its first frames."""
        return np.array([misses[:, 0] * misses[:, 1] for _, misses in self._filtered(self._rows)])[:, 8:]

    def regain(self, gain: Scale) -> None:
        self.gain = gain
        self._filter_again()

    def adopt(self, trial: Trial) -> None:
        self._adopt(trial)
        self._filter_again()

    def _adopt(self, trial: Trial) -> None:
        if trial[:2] != (self._offsets.model, self._slack):
            self._rows, self._slack = self._rows_on(trial), trial.slack
            self._offsets.remodel(trial.model, self.times_s[0] - self._exposure_s)
            self._offsets.held_arcsec = complex(self._rows[-1, _TUBE])

    def _rows_on(self, trial: Trial) -> np.ndarray:
        rows = self._rows.copy()
        rows[:, _TUBE] = self._offsets.path_arcsec(self.times_s, self._exposure_s, trial.model, trial.slack)
        return rows

    def _filtered(self, rows: np.ndarray) -> list[tuple[float, np.ndarray]]:
        return [
            kalman.afresh(*axis, kalman.JUMP_SIGMAS)
            for axis in zip(self.forecast.models, self._samples(rows), strict=True)
        ]

    def _regress(self, rows: np.ndarray, spread: float, first: int, jump_sigmas: float) -> Gain:
        moved = rows[:, _TUBE] - rows[first, _TUBE]
        moved[:first] = 0
        samples = np.concatenate(
            [self._samples(rows), np.broadcast_to(moved.view(float).reshape(-1, 2), (2, len(rows), 2))], 2
        )
        one, two = (kalman.regress(self.forecast.models[k], samples[k], first, spread, jump_sigmas) for k in (0, 1))
        columns = (self.gain[j] + complex(one[0][j], two[0][j]) for j in (0, 1))
        sigmas = np.sqrt((one[1] + two[1]) / 2).tolist()
        return Gain(Scale(*columns), (sigmas[0], sigmas[1]), one[2] + two[2])

    def _samples(self, rows: np.ndarray, gain: Scale | None = None) -> np.ndarray:
        """For each axis, rows of time, variance and disturbance."""
        samples, disturbance = np.empty((2, len(rows), 3)), rows[:, _PLACE] + (gain or self.gain).to_sky(rows[:, _TUBE])
        samples[:, :, :2], samples[0, :, 2], samples[1, :, 2] = rows[:, :2].real, disturbance.real, disturbance.imag
        return samples

    def _filter_again(self) -> None:
        samples = self._samples(self._rows[self._rows[:, _VARIANCE].real >= 0])
        then = samples[0, :, 0].searchsorted(samples[0, -1:, 0].sum() - _LOOK_BACK_S, "right")
        self.earlier = Forecast((self._fits[0].model, self._fits[1].model)).after(samples[:, :then])
        self.forecast = self.earlier.after(samples[:, then:])

    def _slack_at(self, time_s: float, tube_arcsec: complex) -> complex:
        apart, play = (
            tube_arcsec - self._offsets.motor_arcsec(time_s, self._exposure_s),
            self._offsets.model.play_arcsec,
        )
        return 2 * complex(apart.real / (play.real + 1e-9), apart.imag / (play.imag + 1e-9))
