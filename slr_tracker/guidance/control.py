"""Predictive control: take our own moves out of the picture, and command where the target will be."""

import math
from typing import NamedTuple

import numpy as np

from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.guidance.optics import Scale
from slr_tracker.guidance.proof import Proof
from slr_tracker.guidance.watch import GrowthWatch, StepWatch
from slr_tracker.messages import Obstacle, Reason
from slr_tracker.orbits.ephemeris import Look
from slr_tracker.tracking.lock import Lock
from slr_tracker.tracking.tracker import Track

_TIMING_DOUBT_S = 0.01
_EXTEND_DOUBT_PX = 3.0
"""While coasting, the trend is extended only as far as it is known this well."""


class Sighting(NamedTuple):
    """The circumstances of one frame."""

    time_s: float
    exposure_s: float
    scale: Scale | None
    aim_px: complex
    look: Look | None
    stray_arcsec: complex
    """What the mount held beyond our model of it, by the station's reports."""


class Controller:
    def __init__(self, offsets: OffsetHistory, mount_follows: bool) -> None:
        self._offsets, self._mount_follows = offsets, mount_follows
        self.proof = Proof(trusted=not mount_follows)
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
        self._steps, self._growth = StepWatch(), GrowthWatch()
        self.proof.interrupt()

    def locate_mount(self, sighting: Sighting) -> tuple[np.ndarray, float, float]:
        """Call before the tracker sees the frame. Returns the View's `mount_px`, its doubt and its slack."""
        before, self._sighting, scale = self._sighting, sighting, sighting.scale
        applied, doubt_px, slack_px = sighting.stray_arcsec, 0.0, 0.0
        if self._mount_follows:
            modelled = self._offsets.mean_arcsec(sighting.time_s, sighting.exposure_s)
            applied += modelled
            if scale:
                late = self._offsets.mean_arcsec(sighting.time_s - _TIMING_DOUBT_S, sighting.exposure_s)
                doubt_px, slack_px = (value / scale.arcsec_per_px for value in (abs(late - modelled), self.proof.slack_arcsec))
        if scale and before:
            # A time bias swings round with the axes near the zenith. That is known, so the filter is spared it.
            carried = self.needed_arcsec
            if before.look and sighting.look:
                carried = before.look.carry(carried, sighting.look)
            self.mount_px += scale.to_px(applied - self._applied_arcsec - (carried - self.needed_arcsec))
        self._applied_arcsec = self.needed_arcsec = applied
        return np.array([self.mount_px.real, self.mount_px.imag]), doubt_px, slack_px

    def observe(self, track: Track, lock: Lock | None, steering: bool, limited: bool, largest_step_arcsec: float) -> Obstacle | None:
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
            return Obstacle(Reason.STEP, f"the target moved by {moved_arcsec:.0f} arcseconds that we did not command; resume")
        if limited or not lock.seen or not (any(proof.proven) or proof.suspect):
            self._growth = GrowthWatch()
        elif self._growth.has_grown(abs(error), time_s, size, math.sqrt(lock.motion.seeing_px2) * size):
            return Obstacle(Reason.RUNAWAY, f"the error has grown to {abs(error):.0f} arcseconds under our corrections; calibrate again")
        return None

    def wanted_arcsec(self, lock: Lock, now_s: float, due_s: float, look_then: Look | None, stray_arcsec: complex) -> complex:
        """The offset to command now, for the mount to be right at `due_s`."""
        sighting = self._sighting
        assert sighting is not None and sighting.scale is not None
        place_px = complex(*lock.motion.predict(self._extend_until_s + due_s - sighting.time_s)[0])
        total = self._applied_arcsec + sighting.scale.to_sky(place_px - self.mount_px - sighting.aim_px)
        if sighting.look and look_then:
            total = sighting.look.carry(total, look_then)
        held, error = self._offsets.commanded_arcsec, self.needed_arcsec - self._applied_arcsec
        settled_s = now_s + self._offsets.settling_s + sighting.exposure_s / 2
        return self.proof.restrain(total - stray_arcsec, held, error, lock, sighting.scale, settled_s)
