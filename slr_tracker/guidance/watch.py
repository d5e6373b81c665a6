"""Signs that steering must stop: the target moves as no satellite does, or our corrections do no good."""

import math
from dataclasses import dataclass, field

from slr_tracker.guidance.disturbance import DisturbanceFilter, Forecast
from slr_tracker.tracking.view import Measurement

_LOOK_BACK_S = 1.0
_LEARNING_S, _LEARNING_SAMPLES = 3.0, 12
_GROWTH_ARCSEC, _GROWTH_PX, _GROWTH_FRAMES = 12.0, 6.0, 2
_FORGET_S = 10.0


@dataclass
class StepWatch:
    """A hand on the paddle shows as a move that the forecast of a second ago knew nothing of."""

    _forecasts: list[tuple[Forecast, complex]] = field(default_factory=list)
    _locked_s: float | None = None

    def forget(self) -> None:
        self._forecasts.clear()

    def update(
        self,
        motion: DisturbanceFilter,
        measured: Measurement | None,
        time_s: float,
        mount_px: complex,
        mount_doubt: float,
    ) -> float:
        """The size of such a move, or 0. The share `mount_doubt` of our own moves may have gone astray."""
        self._locked_s = time_s if self._locked_s is None else self._locked_s
        if not measured or time_s - self._locked_s < _LEARNING_S or len(motion) < _LEARNING_SAMPLES:
            return 0.0
        while len(self._forecasts) > 1 and time_s - self._forecasts[1][0].time_s >= _LOOK_BACK_S:
            self._forecasts.pop(0)
        if not self._forecasts or time_s - self._forecasts[-1][0].time_s >= _LOOK_BACK_S / 5:
            self._forecasts.append((motion.forecast, mount_px))
        forecast, mount_then_px = self._forecasts[0]
        expected_px, variance_px2 = forecast.at(time_s)
        missed_px = abs(measured.place_px - expected_px) - mount_doubt * abs(mount_px - mount_then_px)
        return missed_px if missed_px > 6 * math.sqrt(variance_px2 + measured.variance_px2) else 0.0


@dataclass
class GrowthWatch:
    _least_arcsec: float = math.inf
    _time_s: float = 0.0
    _frames: int = 0

    def update(self, error_arcsec: float, time_s: float, arcsec_per_px: float, doubt_arcsec: float) -> bool:
        """Whether the error is well above the least that it has lately been."""
        if error_arcsec < self._least_arcsec:
            self._least_arcsec = error_arcsec
        else:
            self._least_arcsec += (error_arcsec - self._least_arcsec) * min((time_s - self._time_s) / _FORGET_S, 0.1)
        self._time_s = time_s
        grown = error_arcsec - self._least_arcsec > max(_GROWTH_ARCSEC, _GROWTH_PX * arcsec_per_px, 5 * doubt_arcsec)
        self._frames = self._frames + 1 if grown else 0
        return self._frames >= _GROWTH_FRAMES


@dataclass
class StuckWatch:
    """Control leaves no lasting error. One that outlives corrections many times its size shows a stuck mount."""

    _since: tuple[float, complex, complex] | None = None

    def update(
        self, error_arcsec: complex, held_arcsec: complex, time_s: float, least_arcsec: float, wait_s: float
    ) -> bool:
        if self._since is None or abs(self._since[1]) < least_arcsec or (error_arcsec / self._since[1]).real < 0.6:
            self._since = time_s, error_arcsec, held_arcsec
            return False
        since_s, error_then, held_then = self._since
        pushed_arcsec = ((held_arcsec - held_then) / error_then).real * abs(error_then)
        if time_s - since_s > wait_s and pushed_arcsec > 4 * abs(error_arcsec) + _GROWTH_ARCSEC:
            return True
        # A mount at rest may have been learnt as a very slow one, which is not pushed so hard.
        return time_s - since_s > 8 * wait_s and abs(error_arcsec) > max(abs(error_then), 4 * least_arcsec)
