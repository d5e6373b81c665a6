"""Step the mount round the corners of a small square, and note what the picture does."""

import math

import numpy as np

from slr_tracker.guidance.calibration_fit import Response, fit_response
from slr_tracker.guidance.offsets import MountModel, OffsetHistory

STEP_PX = 8.0
"""The largest that the lock follows without knowing which way it will go."""
_FIRST_STEP_ARCSEC, _LARGEST_STEP_ARCSEC = 1.2, 200.0
_DURATION_S, _LEAST_FULL_STEPS, _MOST_STEPS = 24.0, 12, 100
_STEPS_PER_RESIZE = 4
_SAMPLE_EVERY_S = 0.02
_WORST_ERROR = 0.03


class Calibration:
    def __init__(self, start_arcsec: complex, now_s: float, interval_s: float) -> None:
        self.start_arcsec, self._began_s, self._interval_s = start_arcsec, now_s, interval_s
        self.failure: str | None = None
        self._size_arcsec, self._sized = _FIRST_STEP_ARCSEC, False
        self._corner = [0.0, 0.0]
        self._steps = self._full_steps = self._resized_at = 0
        self._next_s = now_s + 3 * interval_s
        self._seen: list[tuple[float, float, float, float, float]] = []
        self._sent = OffsetHistory(MountModel(0.0, 0.0))
        """From the start, so that a turning field does not swing the offset held before."""

    def wanted_arcsec(self, now_s: float) -> complex | None:
        """None once it is over, whether it worked or not."""
        seen_s = self._seen[-1][0] if self._seen else self._began_s
        if now_s - seen_s > max(3.0, 4 * self._interval_s):
            self.failure = "the spot was lost; choose a brighter star or satellite, clear of others"
        if now_s >= self._next_s:
            if now_s - self._began_s >= _DURATION_S and self._full_steps >= _LEAST_FULL_STEPS:
                return None
            if self._steps >= _MOST_STEPS:
                return None
            axis = self._steps % 2
            self._corner[axis] = math.copysign(self._size_arcsec / 2, -self._corner[axis])
            self._steps, self._full_steps = self._steps + 1, self._full_steps + self._sized
            # Uneven waits keep the steps out of tune with the frames and with any shake of the mount.
            self._next_s = now_s + max(0.35, 3 * self._interval_s) * (1 + self._steps * 0.618034 % 1)
        return None if self.failure else self.start_arcsec + complex(*self._corner)

    def sent(self, now_s: float, offset_arcsec: complex) -> None:
        self._sent.command(now_s, offset_arcsec - self.start_arcsec)

    def see(self, time_s: float, exposure_s: float, place_px: complex, turn_deg: float) -> None:
        if not self._seen or time_s - self._seen[-1][0] >= _SAMPLE_EVERY_S:
            self._seen.append((time_s, exposure_s, place_px.real, place_px.imag, turn_deg))

    def resize(self) -> None:
        """Grow the steps until they are `STEP_PX` long. Too slow for the path to the mount."""
        if self._sized or self._steps < self._resized_at + _STEPS_PER_RESIZE or len(self._seen) < 12:
            return
        self._resized_at, response = self._steps, self._fit(refine=False)
        most_px_per_arcsec = np.linalg.norm(response.px_per_arcsec, 2) + response.error_px_per_arcsec
        fitting_arcsec = STEP_PX / max(float(most_px_per_arcsec), 1e-6)
        if self._size_arcsec >= _LARGEST_STEP_ARCSEC and response.relative_error > 0.3:
            self.failure = "the picture did not move; is the mount applying the messages?"
        self._sized = fitting_arcsec < 1.5 * self._size_arcsec and response.relative_error < 0.15
        self._size_arcsec = min(fitting_arcsec, 3 * self._size_arcsec, _LARGEST_STEP_ARCSEC)

    def result(self) -> Response | str:
        """What was measured, or why nothing was."""
        if self.failure or len(self._seen) < 24:
            return self.failure or "too few frames showed the spot"
        response = self._fit(refine=True)
        if response.relative_error > _WORST_ERROR:
            return "the picture did not follow both axes clearly; is the mount applying the messages, and the spot steady?"
        return response

    def _fit(self, refine: bool) -> Response:
        return fit_response(self._sent, np.array(self._seen), refine)
