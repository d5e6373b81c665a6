"""Predictive control: take our own moves out of the picture, and command where the target will be."""

import math
from typing import NamedTuple

from slr_tracker.guidance.mount_fit import MountFit
from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.guidance.optics import Scale
from slr_tracker.guidance.proof import Proof
from slr_tracker.guidance.watch import GrowthWatch, StepWatch, StuckWatch
from slr_tracker.messages import Obstacle, Reason
from slr_tracker.orbits.ephemeris import Look
from slr_tracker.tracking.lock import Lock
from slr_tracker.tracking.tracker import Track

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
    stray_arcsec: complex
    """What the mount held beyond our model of it, by the station's reports."""


class Controller:
    def __init__(self, offsets: OffsetHistory, mount_follows: bool) -> None:
        self._offsets, self._mount_follows = offsets, mount_follows
        self.proof = Proof(trusted=not mount_follows)
        self._mount_fit = MountFit(offsets)
        self.mount_px = 0j
        """From pixels to the tracker's still coordinates."""
        self.needed_arcsec = 0j
        """The total offset, the paddle's included, that would have centred the target in the newest frame."""
        self._sighting: Sighting | None = None
        self._applied_arcsec = 0j
        self._extend_until_s = -math.inf
        self.ready = False
        """Whether the newest frame can be steered on."""
        self.forgive()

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
        self.proof.interrupt()

    def locate_mount(self, sighting: Sighting) -> tuple[complex, float, float]:
        """Call before the tracker sees the frame. Returns the View's `mount_px`, its doubt and its slack."""
        before, self._sighting, scale = self._sighting, sighting, sighting.scale
        applied, doubt_px, slack_px = sighting.stray_arcsec, 0.0, 0.0
        if self._mount_follows:
            modelled = self._offsets.mean_arcsec(sighting.time_s, sighting.exposure_s)
            applied += modelled
            if scale:
                late = self._offsets.mean_arcsec(sighting.time_s - _TIMING_DOUBT_S, sighting.exposure_s)
                doubt_px = abs(late - modelled) / scale.arcsec_per_px
                slack_px = self.proof.slack_arcsec / scale.arcsec_per_px
        if scale and before:
            # A time bias swings round with the axes near the zenith. That is known, so the filter is spared it.
            carried = error = self.needed_arcsec - before.shift_arcsec * self.ready
            if before.look and sighting.look:
                carried = before.look.carry(error, sighting.look)
            self.mount_px += scale.to_px(applied - self._applied_arcsec - (carried - error))
        self._applied_arcsec = self.needed_arcsec = applied
        return self.mount_px, doubt_px, slack_px

    def observe(
        self, track: Track, lock: Lock | None, steering: bool, limited: bool, largest_step_arcsec: float
    ) -> Obstacle | None:
        """Call after the tracker has seen the frame. Returns a reason to hold or to disarm, if there is one."""
        assert self._sighting is not None
        time_s, scale = self._sighting.time_s, self._sighting.scale
        self.ready = True
        if not (lock and track.target and scale):
            self.forget_frame()
            return None
        error = scale.to_sky(complex(track.target.x, track.target.y) - self._sighting.aim_px)
        self.needed_arcsec = self._applied_arcsec + error
        if lock.seen or track.target.sigma_px < _EXTEND_DOUBT_PX:
            self._extend_until_s = time_s
        if not (steering and self._mount_follows):
            self.forgive()
            return None

        size, proof = scale.arcsec_per_px, self.proof
        own_step_px = proof.slack_arcsec / size
        proof.observe(lock, track.target.snr, scale, time_s, self._offsets.commanded_arcsec, self._offsets.settling_s)
        if axis := proof.wrong_axis:
            return Obstacle(Reason.RUNAWAY, f"corrections along axis{axis} make the error grow; calibrate again")
        proven = all(proof.proven)
        moved_px = self._steps.unexplained_px(lock, time_s, self.mount_px, 0.3 if proven else 1.0)
        moved_arcsec = (max(moved_px, track.jump_px) - own_step_px) * size
        if moved_arcsec > largest_step_arcsec:
            return Obstacle(
                Reason.STEP, f"the target moved by {moved_arcsec:.0f} arcseconds that we did not command; resume"
            )
        held, wait_s = self._offsets.commanded_arcsec, 0.5 + 3 * self._offsets.settling_s
        trusted_error = complex(error.real * proof.proven[0], error.imag * proof.proven[1]) * (not limited)
        if lock.seen and self._stuck.is_stuck(
            trusted_error, held, time_s, max(size, 2 * track.target.sigma_px * size), wait_s
        ):
            return Obstacle(Reason.NOT_FOLLOWING, "corrections do not reduce the error; is the mount applying them?")
        if limited or not lock.seen or not (any(proof.proven) or proof.suspect):
            self._growth = GrowthWatch()
        elif self._growth.has_grown(abs(error), time_s, size, math.sqrt(lock.motion.seeing_px2) * size):
            return Obstacle(
                Reason.RUNAWAY,
                f"the error has grown to {abs(error):.0f} arcseconds under our corrections; calibrate again",
            )
        return None

    def lead_s(self, interval_s: float) -> float:
        """How far ahead a command aims: past delay and lag, to the middle of the time that it will be in force."""
        return self._offsets.model.delay_s + self._offsets.model.lag_s + interval_s / 2

    def wanted_arcsec(
        self, lock: Lock, now_s: float, interval_s: float, look_then: Look | None, stray_arcsec: complex
    ) -> complex:
        """The offset to command now. `look_then` is for `lead_s` from now."""
        sighting, offsets = self._sighting, self._offsets
        assert sighting is not None and sighting.scale is not None
        scale = sighting.scale

        def needed(ahead_s: float) -> complex:
            place_px = lock.motion.forecast.as_pair(self._extend_until_s + now_s + ahead_s - sighting.time_s)[0]
            return self._applied_arcsec + scale.to_sky(place_px - self.mount_px - sighting.aim_px)

        lead_s = self.lead_s(interval_s)
        wanted = needed(lead_s)
        carried = sighting.look.carry(wanted, look_then) - wanted if sighting.look and look_then else 0j
        wanted += carried - stray_arcsec
        if self._mount_follows:
            share = (now_s + offsets.model.delay_s - sighting.time_s) / (now_s + lead_s - sighting.time_s)
            at_start = needed(offsets.model.delay_s) + share * carried - stray_arcsec
            shortfall = at_start - offsets.mean_arcsec(now_s + offsets.model.delay_s)
            # Large moves are left unhurried, so that a slow mount does not overshoot.
            shortfall /= max(abs(shortfall) / (4 * scale.arcsec_per_px), 1) ** 2
            wanted += _HURRY * min(offsets.model.lag_s / interval_s, 1) * shortfall
        error = self.needed_arcsec - self._applied_arcsec
        settled_s = now_s + offsets.settling_s + sighting.exposure_s / 2
        return self.proof.restrain(wanted, offsets.commanded_arcsec, error, lock, scale, settled_s)

    def learn_mount(self, lock: Lock, configured_delay_s: float) -> None:
        """Too slow for the path to the mount."""
        sighting = self._sighting
        if not (self._mount_follows and any(self.proof.proven) and sighting and sighting.scale):
            return
        if self._mount_fit.improve(lock.motion, sighting.scale, sighting.exposure_s, configured_delay_s):
            self._steps.forget()
