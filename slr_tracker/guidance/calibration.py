"""Measure scale, angle, mirroring, delay and lag: the response estimate, with a free gain and larger moves."""

import math
from dataclasses import dataclass

import numpy as np

from slr_tracker.guidance.mount_trials import MOST_PLAY_ARCSEC
from slr_tracker.guidance.offsets import MountModel
from slr_tracker.guidance.optics import Scale
from slr_tracker.guidance.probe import Steps, uneven
from slr_tracker.guidance.response import SOUND, ResponseEstimate
from slr_tracker.messages import Json

BLIND_STEP_PX = 8.0
"""The largest that the lock follows without knowing which way it will go."""
_FULL_STEP_PX = 36.0
"""Once a rough scale tells the lock where to look. The longer the step, the less the disturbance matters."""
_FIRST_STEP_ARCSEC, _LARGEST_STEP_ARCSEC = 1.2, 200.0
_DURATION_S, _LEAST_FULL_STEPS, _MOST_BLIND_STEPS, _STEPS_PER_ROUND = 26.5, 12, 60, 4
_ANY_GAIN, _ANY_PLAY = 30.0, MOST_PLAY_ARCSEC * (1 + 1j)
_ROUGH_ERROR, _WORST_ERROR, _GOOD_ERROR = 0.1, 0.02, 0.01


@dataclass(kw_only=True)
class Calibration:
    start_arcsec: complex
    _steps: Steps
    _interval_s: float
    _seen_s: float
    _room_px: float
    _expected: MountModel
    scale: Scale = SOUND
    """As far as it is known, at azimuth and elevation 0."""
    is_rough: bool = False
    failure: str | None = None
    chose_its_spot: bool = False
    """Then that choice ends with the calibration; an operator's goes on."""
    _size_arcsec: float = _FIRST_STEP_ARCSEC
    _full_steps: int = 0
    _weighed_at: int = 0
    _error: float = 1.0

    def __init__(
        self, start_arcsec: complex, now_s: float, interval_s: float, room_px: float, expected: MountModel
    ) -> None:
        """`room_px` is from the spot to the nearest edge of the frame."""
        self.start_arcsec, self._interval_s, self._seen_s, self._room_px = start_arcsec, interval_s, now_s, room_px
        self._steps, self._expected = Steps(now_s, [now_s + 3 * interval_s] * 2), expected

    @property
    def untried_px(self) -> float:
        return BLIND_STEP_PX * (self._full_steps < 3 * _STEPS_PER_ROUND)

    @property
    def _longest_s(self) -> float:
        return _DURATION_S if self._error < _GOOD_ERROR else 2.2 * _DURATION_S

    def progress(self, now_s: float) -> Json:
        elapsed_s = now_s - self._steps.began_s
        return {
            "stage": "measuring" if self.is_rough else "finding the scale",
            "steps": self._steps.count,
            "elapsed_s": round(elapsed_s, 1),
            "expected_s": round(max(elapsed_s, _DURATION_S if elapsed_s < _DURATION_S else self._longest_s), 1),
        }

    def advance_arcsec(self, now_s: float, model: MountModel, rate_arcsec_s: float) -> complex | None:
        """None once it is over, whether it worked or not."""
        steps = self._steps
        if now_s - self._seen_s > max(3.0, 4 * self._interval_s):
            self.failure = "the spot was lost; choose a brighter star or satellite, clear of others"
        if (axis := steps.due_axis(now_s)) is not None:
            done = now_s - steps.began_s >= self._longest_s and self._full_steps >= _LEAST_FULL_STEPS
            if done or steps.count - self._full_steps >= _MOST_BLIND_STEPS:
                return None
            size_arcsec = self._size_arcsec * (1 - 0.5 * uneven(steps.count // 2) * self.is_rough)
            least_s = max(
                0.15 if self.is_rough else 0.5 + 0.03 * steps.count,
                min(2 * model.lag_s, 1),
                2.5 * self._interval_s,
                size_arcsec / min(rate_arcsec_s, model.fastest_arcsec_s),
            )
            wait_s = least_s * (1 + (4 if self.is_rough else 1) * uneven(steps.count) ** 2)
            steps.step(axis, math.copysign(size_arcsec / 2, -steps.corner_arcsec[axis]), now_s + wait_s)
            self._full_steps += self.is_rough
            if not self.is_rough:
                steps.due_s[1 - axis] = now_s + wait_s / 2
        return None if self.failure else self.start_arcsec + complex(*steps.corner_arcsec)

    def learn(self, response: ResponseEstimate, time_s: float) -> bool:
        """After a frame that showed the spot. True if `scale` has changed, and the estimate must begin again."""
        self._seen_s = time_s
        if not (self.is_rough or self._weighed_at):
            response.gain = Scale(0j, 0j)
        response.learn_disturbance()
        if self._steps.count < self._weighed_at + _STEPS_PER_ROUND or len(response) < 12:
            return False
        self._weighed_at, (gain, error) = self._steps.count, self._weigh(response, self._full_steps < 16)
        most_px_per_arcsec = (
            float(np.linalg.norm(gain.matrix, 2)) * (1 + min(error, 1e3)) / self.scale.arcsec_per_px + 1e-6
        )
        if self._size_arcsec >= _LARGEST_STEP_ARCSEC and error > 0.3:
            self.failure = "the picture did not move; is the mount applying the messages?"
        if not self.is_rough and error > _ROUGH_ERROR:
            self._size_arcsec = min(BLIND_STEP_PX / most_px_per_arcsec, 2.2 * self._size_arcsec, _LARGEST_STEP_ARCSEC)
            return False
        step_px = min(max(self._room_px - 2 * BLIND_STEP_PX, BLIND_STEP_PX), _FULL_STEP_PX)
        self._size_arcsec = min(step_px / most_px_per_arcsec, 2 * self._size_arcsec, _LARGEST_STEP_ARCSEC)
        was_rough, self.scale, self.is_rough = (
            self.is_rough,
            self.scale if self.is_rough else self.scale.over(gain),
            True,
        )
        return not was_rough

    def _weigh(self, response: ResponseEstimate, widely: bool) -> tuple[Scale, float]:
        """The gain, and its relative error."""
        response.adopt(response.search_mount(self._expected, _ANY_PLAY * self.is_rough, widely, _ANY_GAIN))
        gain = response.weigh_gain(_ANY_GAIN)
        self._error = error = max(gain.sigmas) / max(float(np.linalg.svd(gain.matrix.matrix)[1][-1]), 1e-9)
        response.regain(gain.matrix if error < 0.3 else response.gain)
        return gain.matrix, error

    def finish(self, response: ResponseEstimate | None) -> Json:
        """What was measured, or why nothing was."""
        if self.failure or not response or len(response) < 24:
            return {"state": "failed", "cause": self.failure or "too few frames showed the spot"}
        gain, error = [self._weigh(response, widely=False) for _ in range(3)][-1]
        if error > _WORST_ERROR or not self.is_rough:
            cause = (
                "the picture did not follow both axes clearly; is the mount applying the messages, and the spot steady?"
            )
            return {"state": "failed", "cause": cause}
        self.scale = self.scale.over(gain)
        residuals_px = response.residuals_arcsec() / self.scale.arcsec_per_px
        return {
            "state": "done",
            "scale_arcsec_px": round(self.scale.arcsec_per_px, 5),
            "angle_deg": round(self.scale.angle_deg, 3),
            "mirrored": self.scale.determinant < 0,
            "error_percent": round(100 * error, 3),
            "residual_rms_px": residuals_px.std(axis=1).round(3).tolist(),
            "residual_largest_px": round(float(np.abs(residuals_px).max()), 3),
            "frames": len(response),
        }
