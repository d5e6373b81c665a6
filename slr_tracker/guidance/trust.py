"""How far the mount is trusted. Every test here is one of the response estimate.

The frames of ordinary guiding can only raise a doubt, since our moves there follow the noise. A doubt begins a probe,
and only the probe's deliberate moves can stop the steering.
"""

import math
from dataclasses import dataclass, field

from slr_tracker.guidance.lasting import Chase, Lasting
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
_MOST_STEPS = 24
"""Then other mounts are no excuse: one of enough play and slowness would explain any lack of an answer."""
_DOUBT_SIGMAS, _DOUBT_FRAMES = 3.5, (5, 14, 50)
_ON_ARCSEC, _OFF_ARCSEC, _CHASED_ARCSEC = 2.0, 3.0, 12.0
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
    _unfollowed: Lasting = field(default_factory=Lasting)
    _behind_from_arcsec: complex = 0j
    _uncorrected: Lasting = field(default_factory=Lasting)
    _chases: list[Chase] = field(default_factory=lambda: [Chase(), Chase()])

    def begin_pass(self) -> None:
        self.proven, self.fault = False, None

    def note_following(self, applied_arcsec: complex, is_setpoint: bool, time_s: float) -> bool:
        """False once the reported offset has been beyond all doubt for a second, and has come no nearer."""
        offsets, settling_s = self._offsets, self._offsets.model.settling_s
        settled = offsets.motor_arcsec(time_s - settling_s)
        play_arcsec = abs(self.most_play_arcsec) / 2 * (not is_setpoint)
        doubt_arcsec = _OFF_ARCSEC + abs(offsets.sent_arcsec - settled) + play_arcsec
        lasted_s = self._unfollowed.note(time_s, applied_arcsec - settled, doubt_arcsec, 0.3)
        if not lasted_s:
            self._behind_from_arcsec = applied_arcsec
        elif lasted_s > 0.25 and not is_setpoint:
            moved, behind = applied_arcsec - self._behind_from_arcsec, settled - applied_arcsec
            speed_arcsec_s = max(abs(moved.real), abs(moved.imag)) / lasted_s
            if (moved * behind.conjugate()).real > 0 and 2 < speed_arcsec_s < 0.9 * offsets.model.fastest_arcsec_s:
                # It follows, but no faster than this.
                offsets.remodel(offsets.model._replace(fastest_arcsec_s=speed_arcsec_s), self._unfollowed.since_s)
                self._unfollowed = Lasting()
        return lasted_s < 1 + settling_s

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

    def note_guiding(
        self, response: ResponseEstimate, error_arcsec: complex, limited: str | None, time_s: float
    ) -> None:
        seeing_arcsec, settling_s = math.sqrt(response.forecast.seeing_arcsec2), self._offsets.model.settling_s
        # A stuck axis under a steady drift shows only as an error that will not shrink.
        lasted_s = self._uncorrected.note(
            time_s, error_arcsec * (not limited), _OFF_ARCSEC + 2 * seeing_arcsec, 0.5 + seeing_arcsec
        )
        gains = (response.weigh_gain(frames=frames) for frames in _DOUBT_FRAMES if len(response) > frames / 2 + 8)
        is_odd = (apart - _DOUBT_SIGMAS * sigma > _USABLE for gain in gains for apart, sigma in gain.distances())
        is_off, held_arcsec = abs(error_arcsec) > _ON_ARCSEC and limited != "total", self._offsets.held_arcsec
        chased_arcsec = max(
            chase.note((error_arcsec / axis).real, (held_arcsec / axis).real) - 2 * abs(error_arcsec)
            for chase, axis in zip(self._chases, (1, 1j), strict=True)
        )
        self._chases = [Chase(), Chase()] if limited else self._chases
        if lasted_s > 0.5 + 2 * settling_s or chased_arcsec > _CHASED_ARCSEC or (is_off and any(is_odd)):
            self.proven, self._uncorrected, self._chases = False, Lasting(), [Chase(), Chase()]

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
            # A shake that has not yet been learnt can mimic a few steps.
            is_unsound = min(best_cost, sound_cost) - free_cost > -math.log(FALSE_STOP_CHANCE)
            is_unsound &= probe.steps.count > (3 if self.timing_known else 8)
            is_over = probe.steps.count > _MOST_STEPS and sound_cost - free_cost > -math.log(FALSE_STOP_CHANCE)
            if best_cost < min(free_cost, sound_cost - _OTHER_MOUNT) and _agrees(on_best, SOUND) and not is_over:
                response.adopt(best)
                probe.adopted = probe.steps.count
            elif is_unsound and may_flip and _agrees(gain, _FLIPPED):
                self.flipped = not self.flipped
            elif is_over or (is_unsound and probe.is_beyond(self.most_play_arcsec)):
                fault = _fault(gain, probe.steps.count, may_flip)
                self.proven = is_over and not fault and all(apart < 2 * _USABLE for apart, _ in gain.distances())
                return fault
            return None
        self.proven = has_reversed and probe.steps.count > probe.adopted + 1 and _agrees(gain, SOUND)
        return None


def _agrees(gain: Gain, other: Scale) -> bool:
    """It is near that gain, and well away from a dead axis."""
    return all(
        apart < min(max(0.2 + 1.5 * sigma, _USABLE - sigma), 1 - 3 * sigma) for apart, sigma in gain.distances(other)
    )


def _fault(gain: Gain, steps: int, may_flip: bool) -> InhibitReason | None:
    """None while it could still be usable."""
    for axis, (size, sigma) in enumerate(gain.distances(Scale(0j, 0j)), 1):
        if size < 0.2 + sigma and size + 2 * sigma < 1 - _USABLE:
            detail = f"the picture does not follow axis{axis}; is the mount applying the offsets?"
            return InhibitReason(Reason.NOT_FOLLOWING, detail)
    mimicked = max(2 / math.sqrt(steps) - 0.3, 0)
    for usable in (SOUND, _FLIPPED) if may_flip else (SOUND,):
        if all(apart - 2 * sigma - mimicked < _USABLE for apart, sigma in gain.distances(usable)):
            return None
    scale = gain.matrix
    how = (
        "mirrored"
        if scale.determinant < 0
        else f"turned by {scale.angle_deg:.0f} degrees and scaled by {scale.arcsec_per_px:.1f}"
    )
    return InhibitReason(Reason.RUNAWAY, f"the picture's answer to the mount is {how}; calibrate again")
