"""Predictive control: take our own moves out of the picture, and command where the target will be."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from slr_tracker.guidance.disturbance import DisturbanceFilter
from slr_tracker.guidance.mount_fit import MountFit
from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.guidance.optics import Scale
from slr_tracker.guidance.orbits.ephemeris import Look
from slr_tracker.guidance.probe import Probe, frames_to_show, size_arcsec
from slr_tracker.guidance.response import ResponseEstimate
from slr_tracker.guidance.watch import GrowthWatch, StepWatch, StuckWatch
from slr_tracker.messages import InhibitReason, Reason, State
from slr_tracker.tracking.view import Estimate, Measurement
from slr_tracker.wire.packing import Given

_TIMING_DOUBT_S = 0.01
_HURRY = 0.5
"""The share of the mount's foreseen shortfall that is added to a command, to make up for its lag."""
_EXTEND_DOUBT_PX = 3.0
"""While coasting, the trend is extended only as far as it is known this well."""


class Sighting(NamedTuple):
    """The circumstances of one frame."""

    time_s: float
    exposure_s: float
    scale: Scale | None
    aim_px: complex
    shift_arcsec: complex
    """How far point-ahead and nudges have moved the aim from the beam's axis."""
    look: Look | None
    following_error_arcsec: complex
    """What the mount held beyond our model of it, by the station's reports."""


@dataclass
class Controller:
    _offsets: Given[OffsetHistory]
    _mount_follows: bool
    response: ResponseEstimate
    _mount_fit: MountFit = field(default_factory=MountFit)
    mount_px: complex = 0j
    """From pixels to mount-compensated coordinates."""
    needed_arcsec: complex = 0j
    """The total offset, the paddle's included, that would have centred the target in the newest frame."""
    _sighting: Sighting | None = None
    _applied_arcsec: complex = 0j
    _mount_sigma_px: float = 0.0
    _estimate: Estimate = Estimate(State.NO_FRAMES)
    motion: DisturbanceFilter | None = None
    """Of the target, while there is one."""
    _extend_until_s: float = -math.inf
    ready: bool = False
    """Whether the newest frame can be steered on."""
    _steps: StepWatch = field(default_factory=StepWatch)
    _growth: GrowthWatch = field(default_factory=GrowthWatch)
    _stuck: StuckWatch = field(default_factory=StuckWatch)
    _probe: Probe | None = None

    def forget_frame(self) -> None:
        """The aim or the target has changed since the newest frame."""
        self.ready = False
        self.forgive()

    def rebase(self) -> None:
        """The mount has been found to be elsewhere than believed. It has not moved, so neither must the picture."""
        self._sighting = None
        self.forget_frame()

    def forgive(self) -> None:
        """The operator has acted: what came before says nothing about what follows."""
        self._steps, self._growth, self._stuck = StepWatch(), GrowthWatch(), StuckWatch()
        self._probe = None
        self.response.interrupt()

    def locate_mount(self, sighting: Sighting) -> tuple[complex, float, float]:
        """Call before the tracker sees the frame. Returns the View's three figures of the mount."""
        before, self._sighting, scale = self._sighting, sighting, sighting.scale
        applied, doubt_px, slack_px = sighting.following_error_arcsec, 0.0, 0.0
        if self._mount_follows:
            modelled = self._offsets.mean_arcsec(sighting.time_s, sighting.exposure_s)
            applied += modelled
            if scale:
                late = self._offsets.mean_arcsec(sighting.time_s - _TIMING_DOUBT_S, sighting.exposure_s)
                doubt_px = abs(late - modelled) / scale.arcsec_per_px
                slack_px = self.response.slack_arcsec + (
                    self._probe.untried_arcsec(sighting.time_s) if self._probe else 0
                )
                slack_px /= scale.arcsec_per_px
        if scale and before:
            # A time bias swings round with the axes near the zenith. That is known, so the filter is spared it.
            carried = error = self.needed_arcsec - before.shift_arcsec * self.ready
            if before.look and sighting.look:
                carried = before.look.carry(error, sighting.look)
            self.mount_px += scale.to_px(applied - self._applied_arcsec - (carried - error))
        self._applied_arcsec = self.needed_arcsec = applied
        self._mount_sigma_px = doubt_px
        return self.mount_px, doubt_px, slack_px

    @property
    def is_proven(self) -> bool:
        """Whether the picture has been seen to follow the mount, and the target to be on the sky."""
        return all(self.response.proven) and self._probe is None

    def abandoned_arcsec(self, estimate: Estimate) -> complex | None:
        """Where to go back to, if this estimate says that the spot being probed is no longer the target."""
        return self._probe.start_arcsec if self._probe and estimate.track != self._estimate.track else None

    def _learn_motion(self, estimate: Estimate, interval_s: float) -> Measurement | None:
        """Returns the frame's measurement, mount-compensated."""
        assert self._sighting is not None
        time_s, scale, before, self._estimate = self._sighting.time_s, self._sighting.scale, self._estimate, estimate
        if not (estimate.target and scale):
            self.motion = None
            return None
        if self.motion is None or estimate.track != before.track:
            # It starts from what the tracker has learnt, which for a faint target is far more than one frame says.
            self._steps = StepWatch()
            self.motion, self._probe = DisturbanceFilter(interval_s, scale.to_px(1 + 0j)), None
            place_px = estimate.target.place_px + self.mount_px
            for age_s in (interval_s * frames_to_show(estimate), interval_s):
                self.motion.add(
                    time_s - age_s, place_px - estimate.velocity_px_s * age_s, 2 * estimate.target.sigma_px**2
                )
        if not estimate.measurement:
            return None
        place_px, variance_px2 = estimate.measurement.place_px + self.mount_px, estimate.measurement.variance_px2
        self.motion.add(time_s, place_px, variance_px2 + self._mount_sigma_px**2)
        return Measurement(place_px, variance_px2)

    def observe(
        self, estimate: Estimate, interval_s: float, steering: bool, limited: bool, largest_step_arcsec: float
    ) -> InhibitReason | None:
        """Call after the tracker has seen the frame. Returns a reason to hold or to disarm, if there is one."""
        assert self._sighting is not None
        time_s, scale = self._sighting.time_s, self._sighting.scale
        measured, target = self._learn_motion(estimate, interval_s), estimate.target
        self.ready, motion = True, self.motion
        if not (motion and target and scale):
            self.forget_frame()
            return None
        error = scale.to_sky(target.place_px - self._sighting.aim_px)
        self.needed_arcsec = self._applied_arcsec + error
        if measured or motion.forecast.at(time_s)[1] < _EXTEND_DOUBT_PX**2:
            self._extend_until_s = time_s
        if not (steering and self._mount_follows):
            self.forgive()
            return None
        if not estimate.on_sky:
            return None
        if self._probe and not all(self.response.proven):
            # The picture may have gone the wrong way, which the filter has taken for the target's own motion.
            if time_s > self._probe.settled_s:
                self._probe, self._estimate = None, estimate._replace(track=0)
            return None
        self._probe = None

        size, response = scale.arcsec_per_px, self.response
        own_step_px = response.slack_arcsec / size
        # A frame in which the target is dim would only echo the prediction.
        clear = measured if target.snr >= 0.6 * estimate.usual_snr else None
        clear = clear and clear._replace(variance_px2=clear.variance_px2 + motion.seeing_px2)
        response.observe(clear, scale, time_s, self._offsets.commanded_arcsec, self._offsets.settling_s)
        if axis := response.wrong_axis:
            return InhibitReason(Reason.RUNAWAY, f"corrections along axis{axis} make the error grow; calibrate again")
        proven = all(response.proven)
        moved_px = self._steps.update(motion, measured, time_s, self.mount_px, 0.3 if proven else 1.0)
        moved_arcsec = (max(moved_px, estimate.jump_px) - own_step_px) * size
        if moved_arcsec > largest_step_arcsec:
            return InhibitReason(
                Reason.STEP, f"the target moved by {moved_arcsec:.0f} arcseconds that we did not command; resume"
            )
        held, wait_s = self._offsets.commanded_arcsec, 0.5 + 3 * self._offsets.settling_s
        trusted_error = complex(error.real * response.proven[0], error.imag * response.proven[1]) * (not limited)
        if measured and self._stuck.update(trusted_error, held, time_s, max(size, 2 * target.sigma_px * size), wait_s):
            return InhibitReason(
                Reason.NOT_FOLLOWING, "corrections do not reduce the error; is the mount applying them?"
            )
        if limited or not measured or not (any(response.proven) or response.suspect):
            self._growth = GrowthWatch()
        elif self._growth.update(abs(error), time_s, size, math.sqrt(motion.seeing_px2) * size):
            return InhibitReason(
                Reason.RUNAWAY,
                f"the error has grown to {abs(error):.0f} arcseconds under our corrections; calibrate again",
            )
        return None

    def lead_s(self, interval_s: float) -> float:
        """How far ahead a command aims: past delay and lag, to the middle of the time that it will be in force."""
        return self._offsets.model.delay_s + self._offsets.model.lag_s + interval_s / 2

    def advance_arcsec(
        self, now_s: float, interval_s: float, look_then: Look | None, following_error_arcsec: complex
    ) -> complex:
        """The offset to command now. `look_then` is for `lead_s` from now."""
        sighting, offsets = self._sighting, self._offsets
        assert sighting is not None and sighting.scale is not None and self.motion is not None
        scale, motion, error = sighting.scale, self.motion, self.needed_arcsec - self._applied_arcsec
        if self._mount_follows and (self._probe or not self._estimate.on_sky):
            if not self._probe and abs(error) < size_arcsec(self._estimate, scale) / 3:
                # So near the aim point there is nothing to follow, and a probe would only take the beam off.
                return offsets.commanded_arcsec
            self._probe = self._probe or Probe(self._estimate, scale, offsets.commanded_arcsec, error)
            shows = self._estimate.measurement is not None
            return self._probe.advance_arcsec(now_s, offsets.settling_s + sighting.exposure_s, interval_s, shows)

        def needed(ahead_s: float) -> complex:
            place_px = motion.forecast.at(self._extend_until_s + now_s + ahead_s - sighting.time_s)[0]
            return self._applied_arcsec + scale.to_sky(place_px - self.mount_px - sighting.aim_px)

        lead_s = self.lead_s(interval_s)
        wanted = needed(lead_s)
        carried = sighting.look.carry(wanted, look_then) - wanted if sighting.look and look_then else 0j
        wanted += carried - following_error_arcsec
        if self._mount_follows:
            share = (now_s + offsets.model.delay_s - sighting.time_s) / (now_s + lead_s - sighting.time_s)
            at_start = needed(offsets.model.delay_s) + share * carried - following_error_arcsec
            shortfall = at_start - offsets.mean_arcsec(now_s + offsets.model.delay_s)
            # Large moves are left unhurried, so that a slow mount does not overshoot.
            shortfall /= max(abs(shortfall) / (4 * scale.arcsec_per_px), 1) ** 2
            wanted += _HURRY * min(offsets.model.lag_s / interval_s, 1) * shortfall
        settled_s = now_s + offsets.settling_s + sighting.exposure_s / 2
        shown = motion if self._estimate.measurement and self._estimate.track else None
        return self.response.restrain(wanted, offsets.commanded_arcsec, error, shown, scale, settled_s)

    def learn(self, mount_too: bool, configured_delay_s: float) -> None:
        """Too slow for the path to the mount."""
        sighting, motion = self._sighting, self.motion
        if not (motion and sighting and sighting.scale and self._estimate.measurement):
            return
        motion.learn()
        mount_too &= self._mount_follows and any(self.response.proven)
        if mount_too and self._mount_fit.improve(
            self._offsets, motion, sighting.scale, sighting.exposure_s, configured_delay_s
        ):
            self._steps.forget()
