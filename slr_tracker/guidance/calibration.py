"""Step the mount round the corners of a small square, and note what the picture does."""

import math
from dataclasses import dataclass

import numpy as np

from slr_tracker.guidance.calibration_fit import Response, fit_response
from slr_tracker.guidance.offsets import MountModel, OffsetHistory

BLIND_STEP_PX = 8.0
"""The largest that the lock follows without knowing which way it will go."""
_FULL_STEP_PX = 36.0
"""Once a rough fit tells the lock where to look. The longer the step, the less the target's own disturbance matters."""
_FIRST_STEP_ARCSEC, _LARGEST_STEP_ARCSEC = 1.2, 200.0
_DURATION_S, _LEAST_FULL_STEPS, _MOST_BLIND_STEPS = 26.5, 12, 48
_STEPS_PER_RESIZE = 4
_SAMPLE_EVERY_S = 0.02
_WORST_ERROR = 0.02


@dataclass(kw_only=True)
class Calibration:
    start_arcsec: complex
    _began_s: float
    _interval_s: float
    _shape: tuple[int, ...]
    _corner: list[float]
    _due_s: list[float]
    """When each axis steps next."""
    _seen: list[tuple[float, float, float, float, float]]
    _sent: OffsetHistory
    """From the start, so that a turning field does not swing the offset held before."""
    failure: str | None = None
    chose_its_spot: bool = False
    """Then that choice ends with the calibration; an operator's goes on."""
    _size_arcsec: float = _FIRST_STEP_ARCSEC
    _rough: Response | None = None
    _rough_from_px: complex = 0j
    _steps: int = 0
    _full_steps: int = 0
    _resized_at: int = 0

    def __init__(self, start_arcsec: complex, now_s: float, interval_s: float, shape: tuple[int, ...]) -> None:
        self.start_arcsec, self._began_s, self._interval_s = start_arcsec, now_s, interval_s
        self._shape, self._corner, self._due_s, self._seen = shape, [0.0, 0.0], [now_s + 3 * interval_s] * 2, []
        self._sent = OffsetHistory(MountModel(0.0, 0.0))

    def advance_arcsec(self, now_s: float, rate_arcsec_s: float) -> complex | None:
        """None once it is over, whether it worked or not."""
        seen_s = self._seen[-1][0] if self._seen else self._began_s
        if now_s - seen_s > max(3.0, 4 * self._interval_s):
            self.failure = "the spot was lost; choose a brighter star or satellite, clear of others"
        if now_s >= min(self._due_s):
            if now_s - self._began_s >= _DURATION_S and self._full_steps >= _LEAST_FULL_STEPS:
                return None
            if self._steps - self._full_steps >= _MOST_BLIND_STEPS:
                return None
            axis = int(np.argmin(self._due_s))
            self._corner[axis] = math.copysign(self._size_arcsec / 2, -self._corner[axis])
            self._steps, self._full_steps = self._steps + 1, self._full_steps + bool(self._rough)
            # Uneven waits spread the steps over all periods, so that no shake of the mount can mimic them.
            uneven, moving_s = self._steps * 0.618034 % 1, self._size_arcsec / rate_arcsec_s
            if self._rough:
                self._due_s[axis] = now_s + max(0.15, 3 * self._rough.lag_s, 2.5 * self._interval_s) * (
                    1 + 4 * uneven**2
                )
                self._due_s[axis] = max(self._due_s[axis], now_s + moving_s * (1 + uneven))
            else:
                wait_s = max(0.3, moving_s, 2.5 * self._interval_s) * (1 + uneven)
                self._due_s[1 - axis], self._due_s[axis] = now_s + wait_s, now_s + 2 * wait_s
        return None if self.failure else self.start_arcsec + complex(*self._corner)

    def sent(self, now_s: float, offset_arcsec: complex) -> None:
        self._sent.command(now_s, offset_arcsec - self.start_arcsec)

    def see(self, time_s: float, exposure_s: float, place_px: complex, turn_deg: float) -> None:
        if not self._seen or time_s - self._seen[-1][0] >= _SAMPLE_EVERY_S:
            self._seen.append((time_s, exposure_s, place_px.real, place_px.imag, turn_deg))

    def expected_px(self, time_s: float, exposure_s: float) -> complex:
        """How far our steps have moved the picture back, as far as that is known."""
        if self._rough is None:
            return 0j
        applied = self._sent.mean_arcsec(time_s, exposure_s)
        return self._rough.scale.turned(self._seen[-1][4]).to_px(applied) - self._rough_from_px

    def resize(self) -> None:
        """Grow the steps until a rough fit is possible, then to full size. Too slow for the path to the mount."""
        if self._rough or self._steps < self._resized_at + _STEPS_PER_RESIZE or len(self._seen) < 12:
            return
        self._resized_at, response = self._steps, self._fit(refine=False)
        most_px_per_arcsec = np.linalg.norm(response.px_per_arcsec, 2) + response.error_px_per_arcsec
        fitting_arcsec = BLIND_STEP_PX / max(float(most_px_per_arcsec), 1e-6)
        if self._size_arcsec >= _LARGEST_STEP_ARCSEC and response.relative_error > 0.3:
            self.failure = "the picture did not move; is the mount applying the messages?"
        if fitting_arcsec > 1.5 * self._size_arcsec or response.relative_error > 0.1:
            self._size_arcsec = min(fitting_arcsec, 3 * self._size_arcsec, _LARGEST_STEP_ARCSEC)
            return
        self._rough = self._fit(refine=True)
        self._sent.remodel(MountModel(self._rough.delay_s, self._rough.lag_s))
        time_s, exposure_s, x, y, _ = self._seen[-1]
        self._rough_from_px = self.expected_px(time_s, exposure_s)
        room_px = min(x, y, self._shape[1] - x, self._shape[0] - y) - 2 * BLIND_STEP_PX
        step_px = min(max(room_px, BLIND_STEP_PX), _FULL_STEP_PX)
        self._size_arcsec = min(fitting_arcsec * step_px / BLIND_STEP_PX, _LARGEST_STEP_ARCSEC)

    def result(self) -> Response | str:
        """What was measured, or why nothing was."""
        if self.failure or len(self._seen) < 24:
            return self.failure or "too few frames showed the spot"
        response = self._fit(refine=True)
        if response.relative_error > _WORST_ERROR:
            return (
                "the picture did not follow both axes clearly; is the mount applying the messages, and the spot steady?"
            )
        return response

    def _fit(self, refine: bool) -> Response:
        return fit_response(self._sent, np.array(self._seen), refine)
