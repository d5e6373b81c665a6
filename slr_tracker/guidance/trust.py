"""How far the mount is trusted. Every test here is one of the response estimate.

The frames of ordinary guiding can only raise a doubt, since our moves there follow the noise. A doubt begins a probe,
and only the probe's deliberate moves can stop the steering.
"""

import math
from dataclasses import dataclass

from slr_tracker.guidance.mount_trials import MOST_PLAY_ARCSEC
from slr_tracker.guidance.offsets import MountModel, OffsetHistory
from slr_tracker.guidance.optics import Scale
from slr_tracker.guidance.probe import Probe
from slr_tracker.guidance.response import SOUND, Gain, ResponseEstimate
from slr_tracker.messages import InhibitReason, Reason
from slr_tracker.wire.packing import Given

FALSE_STOP_CHANCE = 1e-6
"""For each probe. By Ville's inequality, a Bayes factor so seldom reaches its reciprocal if the model is right."""
_FLIPPED = Scale(-1 + 0j, -1j)
_USABLE = 0.4
"""How far the gain may be from 1: a scale that is 40% wrong, or a turn of 23 degrees."""
_OTHER_MOUNT = 5.0
"""In log-likelihood: how much better a mount unlike the settings must explain a probe."""
_DOUBT_SIGMAS, _DOUBT_FRAMES = 3.0, (5, 14, 50)
_REPORTED_ARCSEC = 3.0
_STEP_SIGMAS, _LEARNING_S, _LEARNING_SAMPLES = 6.0, 3.0, 12


@dataclass
class Trust:
    _offsets: Given[OffsetHistory]
    proven: bool = False
    """The picture has been seen to follow in this pass."""
    fault: InhibitReason | None = None
    """A wrong calibration. It stands for the pass, or each arming would add to the miss."""
    timing_known: bool = False
    flipped: bool = False
    """The picture is upside down, as after a meridian flip."""
    most_play_arcsec: complex = MOST_PLAY_ARCSEC * (1 + 1j)
    _following: tuple[float, complex] | None = None
    """When the station's reports last showed the mount to follow, and where it then was."""

    def begin_pass(self) -> None:
        self.proven, self.fault = False, None

    def note_following(self, applied_arcsec: complex, is_setpoint: bool, time_s: float) -> bool:
        """False once the reported offset has been beyond all doubt for a second, and has come no nearer."""
        offsets, (since_s, then_arcsec) = self._offsets, self._following or (time_s, applied_arcsec)
        settled, sent = offsets.motor_arcsec(time_s - offsets.model.settling_s), offsets.sent_arcsec
        doubt_arcsec = _REPORTED_ARCSEC + abs(sent - settled) + abs(self.most_play_arcsec) / 2 * (not is_setpoint)
        closing_in = abs(then_arcsec - sent) - abs(applied_arcsec - sent) > 0.3
        if not self._following or closing_in or abs(applied_arcsec - settled) < doubt_arcsec:
            self._following = since_s, _ = time_s, applied_arcsec
        return time_s - since_s < 1 + offsets.model.settling_s

    def doubt_arcsec(self, own_arcsec: complex) -> float:
        """How far from its model a sound mount may be after such a move of ours."""
        play = self.most_play_arcsec - self._offsets.model.play_arcsec
        taken_up = complex(min(abs(own_arcsec.real), max(play.real, 0)), min(abs(own_arcsec.imag), max(play.imag, 0)))
        return abs(taken_up) + (0.3 if self.timing_known else 1) * abs(own_arcsec)

    def step_arcsec(
        self, response: ResponseEstimate, time_s: float, disturbance_arcsec: complex, variance: float
    ) -> float:
        """The size of a move that neither the forecast of a second ago nor our own moves explain, or 0."""
        if (
            len(response) < _LEARNING_SAMPLES
            or time_s - response.times_s[0] < _LEARNING_S
            or response.earlier.time_s > time_s
        ):
            return 0.0
        expected_arcsec, doubt_arcsec2 = response.earlier.at(time_s)
        own_arcsec = self._offsets.held_arcsec - response.tube_arcsec(response.earlier.time_s)
        missed_arcsec = abs(disturbance_arcsec - expected_arcsec) - self.doubt_arcsec(own_arcsec)
        return missed_arcsec if missed_arcsec > _STEP_SIGMAS * math.sqrt(doubt_arcsec2 + variance) else 0.0

    def has_doubt(self, response: ResponseEstimate) -> bool:
        gains = (response.weigh_gain(frames=frames) for frames in _DOUBT_FRAMES if len(response) > frames / 2 + 8)
        return any(apart - _DOUBT_SIGMAS * sigma > _USABLE for gain in gains for apart, sigma in gain.distances())

    def review(
        self, response: ResponseEstimate, probe: Probe, expected: MountModel, may_flip: bool
    ) -> InhibitReason | None:
        """What a probe has shown so far. It sets `proven`, or `flipped`, or returns why the steering must stop."""
        # Only a step back shows the play.
        gain, has_reversed = response.settled_gain(), probe.steps.count > (2 if self.timing_known else 4)
        if not _agrees(gain, SOUND) and probe.steps.count > max(probe.reviewed, 2):
            probe.reviewed = probe.steps.count
            best = response.search_mount(expected, self.most_play_arcsec, not self.timing_known)
            best_cost, sound_cost, on_best = (
                response.refitted_cost(best),
                response.refitted_cost(),
                response.settled_gain(best),
            )
            free = response.search_mount(expected, self.most_play_arcsec, False, spread=1.0)
            gain = response.settled_gain(free)
            free_cost = response.refitted_cost(free, gain.matrix) + sum(math.log(1 + 1 / s**2) for s in gain.sigmas)
            is_unsound = min(best_cost, sound_cost) - free_cost > -math.log(FALSE_STOP_CHANCE)
            if best_cost < min(free_cost, sound_cost - _OTHER_MOUNT) and _agrees(on_best, SOUND):
                response.adopt(best)
                probe.adopted = probe.steps.count
            elif is_unsound and may_flip and _agrees(gain, _FLIPPED):
                self.flipped = not self.flipped
            elif is_unsound and probe.is_beyond(self.most_play_arcsec):
                return _fault(gain, probe.steps.count, may_flip)
            return None
        self.proven = has_reversed and probe.steps.count > probe.adopted + 1 and _agrees(gain, SOUND)
        return None


def _agrees(gain: Gain, other: Scale) -> bool:
    return all(
        sigma < 0.3 and apart < max(0.2 + 1.5 * sigma, _USABLE - sigma) for apart, sigma in gain.distances(other)
    )


def _fault(gain: Gain, steps: int, may_flip: bool) -> InhibitReason | None:
    """None while it could still be usable. A shake that has not yet been learnt can mimic part of a few steps."""
    for usable in (SOUND, _FLIPPED) if may_flip else (SOUND,):
        if all(apart - 2 * sigma - 1.5 / steps < _USABLE for apart, sigma in gain.distances(usable)):
            return None
    for axis, (size, sigma) in enumerate(gain.distances(Scale(0j, 0j)), 1):
        if size < 0.25 + sigma:
            return InhibitReason(
                Reason.NOT_FOLLOWING, f"the picture does not follow axis{axis}; is the mount applying the offsets?"
            )
    scale = gain.matrix
    how = (
        "mirrored"
        if scale.determinant < 0
        else f"turned by {scale.angle_deg:.0f} degrees and scaled by {scale.arcsec_per_px:.1f}"
    )
    return InhibitReason(Reason.RUNAWAY, f"the picture's answer to the mount is {how}; calibrate again")
