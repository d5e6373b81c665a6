"""Trust the calibration only once the picture has been seen to follow the mount.

Until then each axis moves by at most half its error, and waits to see what that did.
"""

import math
from dataclasses import dataclass, field

from slr_tracker.guidance.disturbance import DisturbanceFilter, Forecast
from slr_tracker.guidance.optics import Scale
from slr_tracker.tracking.view import Measurement

_LARGEST_STEP_PX = 4.0
"""Small enough for the lock to hold if the picture goes the wrong way."""
_LEAST_SAMPLES = 5
_MOST_LOOKS = 4
SLOW_MOUNT_S = 0.6
"""How much longer a step that has only partly shown is waited for."""
_SETTLED_STEPS, _SETTLED_PX = 6, 1.5
_FOLLOWS, _WRONG_WAY = 0.8, 1.05
_AXES = (1 + 0j, 1j)


@dataclass
class _Shortfall:
    """The share of our steps that the picture lacks: 0 if it follows, 1 if not, 2 if it goes the wrong way."""

    weight: float = 1e-9
    total: complex = 0j
    steps: list[float] = field(default_factory=list)
    """The sizes of the last few."""

    def add(self, step: complex, missed: complex, variance: float) -> None:
        self.weight = 0.99 * self.weight + abs(step) ** 2 / variance
        self.total = 0.99 * self.total + missed * step.conjugate() / variance
        self.steps = [*self.steps[1 - _SETTLED_STEPS :], abs(step)]

    @property
    def share(self) -> complex:
        return self.total / self.weight

    @property
    def error(self) -> float:
        return 1 / math.sqrt(self.weight)


@dataclass
class _Trial:
    step_arcsec: complex
    goal_arcsec: complex
    settled_s: float
    forecast: Forecast
    """From before the step."""
    misses: list[tuple[complex, float]] = field(default_factory=list)


@dataclass(kw_only=True)
class ResponseEstimate:
    proven: list[bool]
    _shortfalls: tuple[_Shortfall, _Shortfall]
    _overall: _Shortfall
    _trial: _Trial | None = None
    _start_arcsec: complex | None = None

    def __init__(self, trusted: bool = False) -> None:
        self.proven = [trusted, trusted]
        self._shortfalls, self._overall = (_Shortfall(), _Shortfall()), _Shortfall()

    @property
    def slack_arcsec(self) -> float:
        """How far the picture may be from where the calibration puts it."""
        return 2.2 * abs(self._trial.step_arcsec) if self._trial else 0.0

    @property
    def suspect(self) -> bool:
        return any(not done and s.share.real > 1 for done, s in zip(self.proven, self._shortfalls, strict=True))

    @property
    def wrong_axis(self) -> int | None:
        """1 or 2, if steps along that axis make the error grow."""
        return next((n for n, s in enumerate(self._shortfalls, 1) if s.share.real - 2.5 * s.error > _WRONG_WAY), None)

    def interrupt(self) -> None:
        """Something else has moved the mount or the target, so the step under way proves nothing."""
        self._trial = self._start_arcsec = None

    def restrain(
        self,
        wanted: complex,
        held: complex,
        error: complex,
        motion: DisturbanceFilter | None,
        scale: Scale,
        settled_s: float,
    ) -> complex:
        """All in arcseconds. A step begun now can be judged from `settled_s` on. No `motion`, no step."""
        if all(self.proven):
            return wanted
        if self._trial is None and motion is not None and len(motion) >= _LEAST_SAMPLES:
            self._start_arcsec = held if self._start_arcsec is None else self._start_arcsec
            step, most = 0j, _LARGEST_STEP_PX * scale.arcsec_per_px
            for axis, done, shortfall in zip(_AXES, self.proven, self._shortfalls, strict=True):
                half = (error / axis).real / 2
                if shortfall.share.real - 2 * shortfall.error > 0.5:
                    # Nothing has come of the earlier steps, so they count toward the half.
                    half -= ((held - self._start_arcsec) / axis).real
                step += 0 if done else axis * min(max(half, -most), most)
            self._trial = _Trial(step, held + step, settled_s, motion.forecast)
        careful = self._trial.goal_arcsec if self._trial else held
        return complex((wanted if self.proven[0] else careful).real, (wanted if self.proven[1] else careful).imag)

    def observe(
        self, measured: Measurement | None, scale: Scale, time_s: float, held_arcsec: complex, settling_s: float
    ) -> None:
        """The variance of `measured` includes the seeing."""
        trial = self._trial
        if trial is None:
            return
        pending = trial.goal_arcsec - held_arcsec
        if any(not done and abs((pending / axis).real) > 1e-3 for axis, done in zip(_AXES, self.proven, strict=True)):
            # A limit is holding the step back.
            trial.settled_s = time_s + settling_s
            self._trial = trial if time_s - trial.forecast.time_s < 5 + settling_s else None
        if time_s < trial.settled_s or not measured:
            return
        expected_px, doubt_px2 = trial.forecast.at(time_s)
        missed = scale.to_sky(measured.place_px - expected_px)
        variance_px2, size = measured.variance_px2, scale.arcsec_per_px
        if time_s < trial.settled_s + SLOW_MOUNT_S and trial.step_arcsec and not trial.misses:
            short, doubt = (
                (missed / trial.step_arcsec).real,
                math.sqrt(doubt_px2 + variance_px2) * size / abs(trial.step_arcsec),
            )
            opposed = any(
                (missed / axis).real * (own := (trial.step_arcsec / axis).real) > 1.5 * own**2 + size**2
                for axis in _AXES
            )
            if max(0.25, 2 * doubt) < short and not opposed:
                return
        trial.misses.append((missed, variance_px2))
        count = len(trial.misses)
        noise_px2 = sum(variance for _, variance in trial.misses) / count**2
        if count < _MOST_LOOKS and noise_px2 > max(doubt_px2, (0.2 * abs(trial.step_arcsec) / size) ** 2):
            return
        self._weigh(
            trial.step_arcsec,
            sum(missed for missed, _ in trial.misses) / count,
            (doubt_px2 + noise_px2) * size**2,
            size,
        )
        self._trial = None

    def _weigh(self, step: complex, missed: complex, variance: float, arcsec_per_px: float) -> None:
        # Backlash and a slightly wrong scale make no step exact.
        self._overall.add(step, missed, variance + abs(0.2 * step) ** 2)
        for n, (axis, shortfall) in enumerate(zip(_AXES, self._shortfalls, strict=True)):
            own = (step / axis).real
            shortfall.add(own, (missed / axis).real, variance + (0.2 * own) ** 2 + abs(0.05 * step) ** 2)
            # The steps together also show a picture that is turned, which one axis alone does not.
            straight = abs(self._overall.share.imag) < 0.4 + self._overall.error
            shown = shortfall.error < 0.5 and abs(shortfall.share) + 1.3 * shortfall.error < _FOLLOWS
            # Steps too small to show still prove the sign by staying small: the wrong way, they would grow.
            small = len(shortfall.steps) == _SETTLED_STEPS and max(shortfall.steps) < _SETTLED_PX * arcsec_per_px
            self.proven[n] |= straight and (shown or (small and shortfall.error < 1 and shortfall.share.real < 0.6))
