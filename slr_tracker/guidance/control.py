"""Predictive control: take our own moves out of the picture, and command where the target will be."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from slr_tracker.guidance.offsets import MountModel, OffsetHistory
from slr_tracker.guidance.optics import Scale
from slr_tracker.guidance.orbits.ephemeris import Look
from slr_tracker.guidance.probe import UNTRIED_PX, Probe, frames_to_show
from slr_tracker.guidance.response import ResponseEstimate
from slr_tracker.guidance.trust import Trust
from slr_tracker.messages import InhibitReason, Reason, State
from slr_tracker.tracking.view import Estimate
from slr_tracker.wire.packing import Given

_TIMING_DOUBT_S = 0.01
_HURRY = 0.5
"""The share of the mount's foreseen shortfall that is added to a command, to make up for its lag."""
_EXTEND_DOUBT_PX = 3.0
"""While coasting, the trend is extended only as far as it is known this well."""
_RESTING_SAMPLES = 4
"""Before a probe, so that the target's own motion is known."""


class Sighting(NamedTuple):
    """The circumstances of one frame."""

    time_s: float
    exposure_s: float
    interval_s: float
    scale: Scale | None
    aim_px: complex
    shift_arcsec: complex
    """How far point-ahead and nudges have moved the aim from the beam's axis."""
    look: Look | None
    manual_arcsec: complex


@dataclass
class Controller:
    _offsets: Given[OffsetHistory]
    _mount_follows: bool
    trust: Trust
    response: ResponseEstimate | None = None
    """While there is a target."""
    probe: Probe | None = None
    mount_px: complex = 0j
    """From pixels to mount-compensated coordinates."""
    needed_arcsec: complex = 0j
    """The total offset, the paddle's included, that would have centred the target in the newest frame."""
    ready: bool = False
    """Whether the newest frame can be steered on."""
    sighting: Sighting | None = None
    _estimate: Estimate = Estimate(State.NO_FRAMES)
    _origin_px: complex = 0j
    _known_arcsec: complex = 0j
    """The moves of the picture that are neither ours nor the disturbance's."""
    _timing_doubt_arcsec: float = 0.0
    _unseen_arcsec: float = 0.0
    """How far the motors have gone since the target was last seen."""
    _seen_from_arcsec: complex = 0j
    _extend_until_s: float = -math.inf

    def forget_target(self) -> None:
        """Or the scale or the offset has been found to be otherwise than believed."""
        self.response, self.probe, self.sighting, self.ready = None, None, None, False

    def locate_mount(self, sighting: Sighting) -> tuple[complex, float, float]:
        """Before the tracker sees the frame. Returns the View's three figures of the mount."""
        before, self.sighting, scale, offsets, moved = self.sighting, sighting, sighting.scale, self._offsets, 0j
        if self._mount_follows:
            tube, late = (offsets.tube_arcsec(sighting.time_s - s, sighting.exposure_s) for s in (0, _TIMING_DOUBT_S))
            moved, offsets.held_arcsec, self._timing_doubt_arcsec = tube - offsets.held_arcsec, tube, abs(late - tube)
        else:
            offsets.held_arcsec = 0j
        if not (scale and before):
            return self.mount_px, 0.0, 0.0
        self._unseen_arcsec += (
            abs(offsets.motor_arcsec(sighting.time_s) - offsets.motor_arcsec(before.time_s)) * self._mount_follows
        )
        # A time bias swings round with the axes near the zenith. That is known, so the filter is spared it.
        error = self.needed_arcsec - before.shift_arcsec * self.ready
        swing = before.look.carry(error, sighting.look) - error if before.look and sighting.look else 0j
        known = sighting.manual_arcsec - before.manual_arcsec - swing
        self.mount_px += scale.to_px(known + (self.response.gain.to_sky(moved) if self.response else moved))
        self._known_arcsec += known
        untried = 0.0
        if self.probe and not self._has_stayed(self.probe):
            untried = 2 * max(
                abs(offsets.sent_arcsec - offsets.motor_arcsec(sighting.time_s - ago_s)) for ago_s in (0.3, 0.7, 1.2)
            )
        size = scale.arcsec_per_px
        return self.mount_px, self._timing_doubt_arcsec / size, min(untried / size, UNTRIED_PX)

    def _has_stayed(self, probe: Probe) -> bool:
        """Then the tracker is to take our moves for real, and the spot for a part of the sensor."""
        return not self._estimate.on_sky and probe.steps.count > 6 and probe.is_beyond(self.trust.most_play_arcsec)

    def observe(self, estimate: Estimate, guiding: bool, largest_step_arcsec: float) -> InhibitReason | None:
        """After the tracker has seen the frame. Returns a reason to hold, if there is one."""
        assert self.sighting is not None
        (time_s, exposure_s, interval_s, scale, aim_px, *_), offsets = self.sighting, self._offsets
        before, self._estimate, target, measured = self._estimate, estimate, estimate.target, estimate.measurement
        self.probe = self.probe if guiding and estimate.track == before.track else None
        if not (target and scale):
            # Anything may happen to the mount while nothing is seen, such as a meridian flip.
            self.response, self.ready, self.trust.proven = None, False, False
            return None
        size = scale.arcsec_per_px
        self.needed_arcsec = offsets.held_arcsec + self.sighting.manual_arcsec + scale.to_sky(target.place_px - aim_px)
        if self.response is None or estimate.track != before.track:
            self.response, self._origin_px = ResponseEstimate(offsets, interval_s, size, time_s), aim_px
            # It starts from what the tracker has learnt, which for a faint target is far more than one frame says.
            for age_s in (interval_s * frames_to_show(estimate), interval_s):
                then, now = (offsets.tube_arcsec(time_s - each_s, exposure_s) for each_s in (age_s, 0))
                moved = (now - then) * self._mount_follows
                place = self._place_arcsec(target.place_px - estimate.velocity_px_s * age_s) + moved
                self.response.add(time_s - age_s, exposure_s, place, 2 * (target.sigma_px * size) ** 2, moved)
        place, variance, stepped = 0j, -1.0, estimate.jump_px * size - 2 * self._unseen_arcsec
        if measured:
            self._unseen_arcsec, self._seen_from_arcsec = 0.0, offsets.motor_arcsec(time_s)
            place, variance = self._place_arcsec(measured.place_px), measured.variance_px2 * size**2
            variance += self._timing_doubt_arcsec**2 * self.trust.proven
            if self.trust.proven and guiding:
                stepped = max(
                    stepped, self.trust.step_arcsec(self.response, time_s, place + offsets.held_arcsec, variance)
                )
        self.response.add(time_s, exposure_s, place, variance)
        if measured or (len(self.response) and self.response.forecast.at(time_s)[1] < (_EXTEND_DOUBT_PX * size) ** 2):
            self._extend_until_s = time_s
        self.ready = bool(len(self.response))
        if guiding and self._mount_follows and stepped > largest_step_arcsec:
            self.trust.proven = False
            return InhibitReason(
                Reason.STEP, f"the target moved by {stepped:.0f} arcseconds that we did not command; resume"
            )
        return None

    def _place_arcsec(self, place_px: complex) -> complex:
        assert self.sighting and self.sighting.scale
        return self.sighting.scale.to_sky(place_px - self._origin_px) + self._known_arcsec

    def target_px(self) -> complex:
        """In the newest frame, without its seeing."""
        assert self.sighting and self.sighting.scale and self.response
        disturbance = self.response.forecast.at(self.sighting.time_s)[0]
        return self._origin_px + self.sighting.scale.to_px(disturbance - self._offsets.held_arcsec - self._known_arcsec)

    @property
    def error_arcsec(self) -> complex:
        """In the newest frame."""
        return self.needed_arcsec - self._offsets.held_arcsec - (self.sighting.manual_arcsec if self.sighting else 0)

    @property
    def is_proven(self) -> bool:
        """Whether the picture has been seen to follow the mount, and the target to be on the sky."""
        return not self._mount_follows or (self.trust.proven and self._estimate.on_sky)

    def lead_s(self, interval_s: float) -> float:
        """How far ahead a command aims: past delay and lag, to the middle of the time that it will be in force."""
        return self._offsets.model.delay_s + self._offsets.model.lag_s + interval_s / 2

    def advance_arcsec(self, now_s: float, interval_s: float, look_then: Look | None, rate_arcsec_s: float) -> complex:
        """The offset to send now. `look_then` is for `lead_s` from now."""
        sighting, offsets, response = self.sighting, self._offsets, self.response
        assert sighting and sighting.scale and response
        if not self.is_proven:
            if not self.probe and len(response) >= _RESTING_SAMPLES and self._estimate.measurement:
                wait_s = (
                    offsets.model.settling_s
                    + sighting.exposure_s
                    + (frames_to_show(self._estimate) - 0.5) * sighting.interval_s
                )
                # Whatever led to the probe, such as a jump, is no evidence in it.
                response.keep_newest(2 * _RESTING_SAMPLES)
                self.probe = Probe(
                    self._estimate, sighting.scale, self.error_arcsec, offsets.sent_arcsec, now_s, wait_s
                )
            if not self.probe:
                # A search may be carrying it out of the frame again.
                return offsets.sent_arcsec if self._estimate.measurement else self._seen_from_arcsec
            corner = complex(*self.probe.steps.corner_arcsec)
            if self._estimate.measurement:
                corner = self.probe.advance_arcsec(
                    now_s, self.trust.most_play_arcsec, rate_arcsec_s, self.trust.timing_known
                )
            return offsets.through_play(response.tube_arcsec(self.probe.steps.began_s) + corner)
        self.probe = None

        def needed(ahead_s: float) -> complex:
            disturbance = response.forecast.at(self._extend_until_s + now_s + ahead_s - sighting.time_s)[0]
            return disturbance - self._place_arcsec(sighting.aim_px)

        lead_s, (delay_s, lag_s, *_) = self.lead_s(interval_s), offsets.model
        wanted = needed(lead_s)
        carried = sighting.look.carry(wanted, look_then) - wanted if sighting.look and look_then else 0j
        if not self._mount_follows:
            return wanted + carried
        share = (now_s + delay_s - sighting.time_s) / (now_s + lead_s - sighting.time_s)
        shortfall = needed(delay_s) + share * carried - offsets.tube_arcsec(now_s + delay_s)
        # Large moves are left unhurried, so that a slow mount does not overshoot.
        shortfall /= max(abs(shortfall) / (4 * sighting.scale.arcsec_per_px), 1) ** 2
        return offsets.through_play(wanted + carried + _HURRY * min(lag_s / interval_s, 1) * shortfall)

    def learn(self, guiding: bool, limited: str | None, expected: MountModel, may_flip: bool) -> InhibitReason | None:
        """Too slow for the path to the mount. Returns a reason to disarm, if there is one."""
        response, trust, fault, gain = self.response, self.trust, None, None
        if not (response and self.sighting and self._estimate.measurement):
            return None
        if self.probe and self.probe.steps.count:
            self.probe.note(gain := response.settled_gain())
        if self.probe and self.probe.steps.count and self._estimate.on_sky and not trust.proven:
            was_flipped, fault = trust.flipped, trust.review(response, self.probe, expected, may_flip)
            if fault:
                trust.fault = fault if fault.code is Reason.RUNAWAY else None
            if fault or trust.flipped != was_flipped:
                self.forget_target()
                return fault
        elif guiding and self._mount_follows and self.is_proven and len(response) > 8:
            trust.most_play_arcsec = response.learn_mount(expected, trust.most_play_arcsec)
            trust.timing_known |= self.sighting.time_s - response.times_s[0] > 3
            trust.note_guiding(response, self.error_arcsec, limited, self.sighting.time_s)
            if not trust.proven:
                self.ready = False
                response.forget(self.sighting.time_s)
        response.learn_disturbance(gain.matrix if gain and not trust.proven else None)
        return None
