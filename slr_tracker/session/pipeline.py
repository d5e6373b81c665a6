"""All that a session knows, and the way of one frame through the stages to its message."""

import math
from dataclasses import dataclass

from slr_tracker.config.settings import Settings, check_changeable, merged
from slr_tracker.detection.classifier import Network
from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.errors import Refusal
from slr_tracker.guidance.aim import Aim, missing_calibration
from slr_tracker.guidance.calibration import Calibration
from slr_tracker.guidance.control import Controller, Sighting
from slr_tracker.guidance.limits import Limits
from slr_tracker.guidance.offsets import MountModel, OffsetHistory
from slr_tracker.guidance.optics import Geometry, field_turn_deg
from slr_tracker.guidance.orbits.ephemeris import Look
from slr_tracker.guidance.passes import Passes
from slr_tracker.guidance.phases import Event, Phase
from slr_tracker.guidance.point_ahead import PointAhead
from slr_tracker.guidance.pointing import Fix, PointingModel
from slr_tracker.guidance.scan import Scan
from slr_tracker.guidance.seeking.expectation import Expectation
from slr_tracker.guidance.seeking.looks import Eye
from slr_tracker.guidance.seeking.seeker import Origin, Seeker, Situation
from slr_tracker.guidance.station import Station
from slr_tracker.guidance.steering import DISARMED, HEARTBEAT_S, UNKNOWN_OFFSET, Decision, Steering, Wish
from slr_tracker.guidance.timing import FrameClock, Timeline
from slr_tracker.guidance.trust import Trust
from slr_tracker.messages import Basis, Frame, InhibitReason, Json, Mode, Reason, State
from slr_tracker.session.saved_state import SavedState
from slr_tracker.tracking.choice import NO_TARGET, Choice
from slr_tracker.tracking.tracker import Tracker
from slr_tracker.tracking.view import Estimate, View
from slr_tracker.wire.message import AlongTrack, Message
from slr_tracker.wire.packing import Given, Owned
from slr_tracker.wire.values import named_pair

SMALLEST_SIDE_PX, LARGEST_FRAME_PX = 16, 64_000_000
_NO_FRAMES = Estimate(State.NO_FRAMES, InhibitReason(Reason.NO_FRAMES, "no frames are coming"))
_IN_SHADOW = InhibitReason(Reason.NO_TARGET, "the satellite is in Earth's shadow")
_STOPPING = InhibitReason(Reason.STOPPING, "the daemon is stopping")


@dataclass(kw_only=True)
class Pipeline:
    """Only `Session` drives it. The annotations, here and in each part, are what a checkpoint holds."""

    settings: Given[Settings]
    network: Given[Network]
    sensor: Given[SensorCorrections]
    _run: str
    _mount_follows: bool
    offsets: Owned[OffsetHistory]
    timeline: Timeline
    clock: FrameClock
    aim: Aim
    passes: Passes
    station: Station
    controller: Controller
    steering: Steering
    point_ahead: PointAhead
    seeker: Seeker
    _expected: MountModel
    """By the settings."""
    tracker: Tracker | None = None
    estimate: Estimate = _NO_FRAMES
    calibration: Json | None = None
    """How the newest calibration went."""
    now_ns: int = 0
    time_inhibit: InhibitReason | None = None
    last_look: Look | None = None
    _aim_shift: tuple[complex, Basis] = 0j, Basis.CAMERA
    """Where the beam is held beside the aim point, to find and keep the best echoes."""
    _has_orbit: bool = False
    _seq: int = 0
    _unseen_since_gap: bool = False
    _observed_s: float = -math.inf
    _learnt_s: float = -math.inf
    _unanswered: tuple[int, int, str] | None = None
    _decision: Decision = Decision(None)

    def __init__(
        self, settings: Settings, network: Network, sensor: SensorCorrections, passes: Passes, run: str, follows: bool
    ) -> None:
        self.settings, self.network, self.sensor, self._run, self._mount_follows = (
            settings,
            network,
            sensor,
            run,
            follows,
        )
        self.timeline, self.clock, self.aim, self.passes = Timeline(), FrameClock(), Aim(), passes
        self.offsets = OffsetHistory(MountModel(settings.mount.delay_s, settings.mount.lag_s))
        self.station = Station(settings.station.silence_s, bool(settings.station.address))
        self.controller = Controller(self.offsets, follows, Trust(self.offsets))
        self.point_ahead, self._expected = PointAhead(), self.offsets.model
        self.seeker = Seeker(self.offsets, Expectation(passes.pointing))
        self.steering = Steering(self.offsets, Limits.for_target(settings.guidance, []))

    def start(self, saved: SavedState) -> None:
        passes, steering = self.passes, self.steering
        passes.pass_id, passes.biases = saved.pass_id, dict(saved.biases)
        passes.target_id = saved.target_id or self.settings.orbits.target
        is_usable = saved.pointing and saved.pointing.axes == self.settings.mount.axes
        passes.pointing = (
            saved.pointing if saved.pointing and is_usable else PointingModel(axes=self.settings.mount.axes)
        )
        self.expect_anew()
        self.offsets.assume(complex(*saved.offset_arcsec or (0, 0)))
        if saved.offset_arcsec is None:
            steering.offset_known = False
            steering.handle(Event.DISARM, UNKNOWN_OFFSET)
        if self.settings.guidance.start_armed and not saved.running:
            self._arm_at_start()

    def _arm_at_start(self) -> None:
        """A refusal becomes the reason in the messages."""
        if inhibit := missing_calibration(self.settings.optics) or (not self.steering.offset_known and UNKNOWN_OFFSET):
            self.steering.handle(Event.DISARM, inhibit)
            self.steering.arm_when_known = inhibit == UNKNOWN_OFFSET
        else:
            self.steering.handle(Event.ARM)

    def assume_offset(self, offset_arcsec: complex) -> None:
        self.offsets.assume(offset_arcsec)
        self.controller.forget_target()

    def know_offset(self) -> None:
        if not self.steering.offset_known:
            self.steering.offset_known, arm_now = True, self.steering.arm_when_known
            self.steering.handle(Event.DISARM, DISARMED)
            if arm_now:
                self._arm_at_start()

    def advance(self, now_ns: int) -> None:
        self.now_ns = now_ns
        self.timeline.advance(now_ns)
        self.passes.update(now_ns, self.settings)
        self.steering.limits = Limits.for_target(self.settings.guidance, self.passes.names)
        if bool(self.passes.ephemeris) != self._has_orbit:
            self._has_orbit = not self._has_orbit
            if self._has_orbit and self.seeker.origin is Origin.EXPECTED:
                self.expect_anew()

    def expect_anew(self) -> None:
        self.seeker.expect(self.passes.expectation(self.now_ns, self.settings.guidance.autonomous))

    def expect_at(self, offset_arcsec: complex, sigma_arcsec: float) -> None:
        """The operator thinks that the satellite is there."""
        fix = Fix(self.now_ns, self.passes.look(self.now_ns), offset_arcsec - self._fix_shift_arcsec)
        self.seeker.expect(Expectation(self.passes.pointing, fix, sigma_arcsec))

    @property
    def _fix_shift_arcsec(self) -> complex:
        return (self.point_ahead.lead_arcsec or 0j) - (self.station.manual_arcsec or 0j)

    def absorb_clock_step(self, step_ns: int) -> None:
        self.timeline.absorb(step_ns)
        # The computer may have been asleep instead.
        self._unseen_since_gap = True

    def begin_pass(self, target_id: str | None) -> None:
        """With no target, this only ends the pass before."""
        self.keep_learnt_aim()
        self.passes.begin(target_id, self.now_ns)
        self.seeker, self._aim_shift = Seeker(self.offsets, Expectation(self.passes.pointing)), (0j, Basis.CAMERA)
        self.know_offset()
        self.steering.begin_pass(self.timeline.now_s)
        self.controller.trust.begin_pass()
        self.point_ahead, self.station.elevation_apart_deg = PointAhead(), 0.0
        self.aim.nudge_arcsec = 0j
        self.forget_target()
        self.advance(self.now_ns)
        self.expect_anew()

    def keep_learnt_aim(self) -> None:
        """As the trim, at the end of a pass."""
        lacking_arcsec, scale = self.seeker.aim_arcsec, self.aim.scale
        if self.settings.guidance.autonomous and lacking_arcsec and scale and not self.aim.mismatch:
            self.configure({"optics": self.aim.trim_by(self.settings.optics, -scale.to_px(lacking_arcsec))})

    def observe(self, frame: Frame) -> None:
        """Refuses a frame that cannot be used, and is then as it was."""
        if min(frame.pixels.shape) < SMALLEST_SIDE_PX:
            raise Refusal(f"the frame is smaller than {SMALLEST_SIDE_PX} x {SMALLEST_SIDE_PX} px")
        if frame.pixels.size > LARGEST_FRAME_PX:
            raise Refusal(f"the frame has more than {LARGEST_FRAME_PX // 10**6} megapixels; bin it or use a subframe")
        self.sensor.check(frame.pixels.shape)
        settings, geometry, now_ns = self.settings, Geometry.of(frame), self.now_ns
        self._unseen_since_gap |= self.timeline.now_s - self._observed_s > self.clock.patience_s
        self._observed_s = now_s = self.timeline.now_s
        exposed_ns, time_source, self.time_inhibit = self.clock.place(frame, settings.source, now_ns)
        time_s = self.timeline.advance_exposure_s(exposed_ns, self.clock.least_step_s)
        if self.tracker is None or geometry != self.aim.geometry or frame.pixels.shape != self.tracker.shape:
            self.tracker = Tracker(frame.pixels.shape, settings, self.network, self.sensor)
            self.controller.forget_target()
        look = self.passes.look(exposed_ns)
        self.point_ahead.update(settings, look, self.passes.problem, self.station, now_s)
        lead_arcsec, pointing_deg = (
            (self.point_ahead.lead_arcsec or 0j) + self._aim_shift[0],
            self.pointing_deg(look, now_s),
        )
        self.aim.update(settings.optics, geometry, pointing_deg, lead_arcsec, self.controller.trust.flipped)
        assert self.aim.place_px is not None
        scale, shift_arcsec, interval_s = self.aim.scale, lead_arcsec + self.aim.nudge_arcsec, self.clock.interval_s
        if calibration := self._calibration:
            turn_deg = field_turn_deg(settings.optics, pointing_deg)
            scale = None if isinstance(turn_deg, InhibitReason) else calibration.scale.turned(turn_deg)
        manual_arcsec, seen = self.station.manual_arcsec or 0j, None if calibration else look
        sighting = Sighting(
            time_s, frame.exposure_s, interval_s, scale, self.aim.place_px, shift_arcsec, seen, manual_arcsec
        )
        mount_px, doubt_px, untried_px = self.controller.locate_mount(sighting)
        scale = None if calibration and not calibration.is_rough else scale
        view = View(
            pixels=frame.pixels,
            time_s=time_s,
            exposure_s=frame.exposure_s,
            interval_s=interval_s,
            mount_px=mount_px,
            mount_sigma_px=doubt_px,
            untried_px=calibration.untried_px if calibration else untried_px,
            arcsec_per_px=scale.arcsec_per_px if scale else None,
            star_drift_px_s=scale.to_px(seen.star_drift_arcsec_s) if scale and seen else None,
        )
        self.estimate = self.tracker.step(view)
        self._unanswered = frame.number, exposed_ns, time_source
        self._react(time_s)

    @property
    def _calibration(self) -> Calibration | None:
        """From its start until its result is stored."""
        routine = self.steering.routine
        return routine if isinstance(routine, Calibration) else self.steering.finished

    @property
    def _is_guiding(self) -> bool:
        """On the camera's target."""
        is_steering = self.steering.phase is Phase.GUIDING and self._decision.inhibit is None
        return is_steering and self.seeker.origin is Origin.CAMERA

    def _react(self, time_s: float) -> None:
        steering, controller, probe = self.steering, self.controller, self.controller.probe
        guidance = self.settings.guidance
        if step := controller.observe(
            self.estimate, self._is_guiding, math.inf if guidance.autonomous else guidance.largest_step_arcsec
        ):
            steering.handle(Event.PAUSE, step)
        elif probe and not controller.probe and self._is_guiding:
            # The spot that was being probed is no longer the target.
            steering.go_to(probe.sent_arcsec, Basis.SEARCH)
        if self.estimate.measurement and not self.time_inhibit:
            self._unseen_since_gap = False
            steering.handle(Event.LOCK)
        if self._is_camera_usable:
            aimed_arcsec = controller.needed_arcsec - (self.station.manual_arcsec or 0) - self._aim_shift[0]
            self.seeker.see(time_s, aimed_arcsec, self.estimate.state is State.LOCKED)

    @property
    def _is_camera_usable(self) -> bool:
        is_blocked = self.time_inhibit or self.aim.inhibit or self.point_ahead.inhibit or self._calibration
        return bool(self.estimate.target and self.aim.scale and not is_blocked)

    def _follow_satellite(self, look: Look | None, ahead_s: float) -> None:
        now_s, camera, geometry = self.timeline.now_s, None, self.aim.geometry
        if self.estimate.state is State.NO_FRAMES:
            self.point_ahead.update(self.settings, look, self.passes.problem, self.station, now_s)
            self.offsets.held_arcsec = self.offsets.tube_arcsec(now_s)
        elif self.aim.scale and geometry and not self.aim.inhibit and (not look or (look.sunlit and look.sky_is_dark)):
            radius_arcsec = 0.4 * min(geometry.size_px) * self.aim.scale.arcsec_per_px
            camera = Eye(radius_arcsec, max(6 * self.clock.interval_s, 0.4), 4.0)
        beam_arcsec, limits = self.settings.laser.divergence_arcsec / 4, self.steering.limits
        situation = Situation(now_s, self.now_ns, look, ahead_s, self._fix_shift_arcsec, beam_arcsec, limits, camera)
        self.seeker.follow(situation, self._is_camera_usable)
        if self.seeker.origin is not Origin.CAMERA:
            self.seeker.digest()
            if self.seeker.has_echoes:
                self.steering.handle(Event.LOCK)

    def message(self, stopping: bool) -> Message:
        """The answer to the frame just observed or, if that has had its answer, a heartbeat."""
        now_ns, now_s, mount = self.now_ns, self.timeline.now_s, self.settings.mount
        if self._unanswered is None and now_s - self._observed_s > self.clock.patience_s:
            self.estimate = _NO_FRAMES
        interval_s = min(self.clock.interval_s, HEARTBEAT_S)
        ahead_s = self.controller.lead_s(interval_s if self.estimate.state is not State.NO_FRAMES else 0.1)
        self._follow_satellite(look := self.passes.look(now_ns + round(ahead_s * 1e9)), ahead_s)
        if stopping:
            self._decision = Decision(_STOPPING)
        else:
            self._decision = self.steering.decide(
                now_s, self.station.inhibit_at(now_s), lambda: self._guide(now_s, interval_s, look), self._seek
            )
        inhibit, limited, basis = self._decision
        if inhibit and mount.applies == "along_track" and look and self.last_look:
            # Such a mount goes on holding the last offset along and across the track.
            self.offsets.send(now_s, self.last_look.carry(self.offsets.sent_arcsec, look))
        self.last_look = look
        details = dict.fromkeys(each.detail for each in (inhibit, *self._frame_inhibits(look))) if inhibit else ()
        if self._is_guiding and not self.controller.is_proven and self.estimate.target:
            limited = limited or "unproven"

        offset = self.offsets.sent_arcsec if self.steering.offset_known else None
        if inhibit and self.settings.optics.arcsec_per_px is None:
            offset = None
        along_track = None
        if look and offset is not None:
            on_track = look.along_and_cross(offset)
            along_track = AlongTrack(on_track.real, on_track.imag, 1000 * look.time_bias_s(offset))
        (frame, exposed_ns, time_source), self._unanswered = self._unanswered or (None, None, None), None
        self._seq, target, aim_px = self._seq + 1, self.estimate.target, self.aim.place_px
        return Message(
            run=self._run,
            seq=self._seq,
            sent_ns=now_ns,
            expires_ns=now_ns + round(max(self.clock.patience_s, 2.5 * HEARTBEAT_S) * 1e9),
            state=self.estimate.state,
            mode=self.steering.mode,
            valid=not inhibit and offset is not None,
            guided_by=basis if offset is not None else None,
            reason=inhibit.code.value if inhibit else None,
            detail=". ".join(details) or None,
            pass_id=self.passes.pass_id,
            target_id=self.passes.target_id,
            frame=frame,
            exposed_ns=exposed_ns,
            target=target,
            aim_px=aim_px,
            point_ahead_arcsec=self.point_ahead.lead_arcsec,
            error_px=target.place_px - aim_px if target and aim_px is not None else None,
            offset_arcsec=offset,
            along_track=along_track,
            time_bias=self.passes.time_bias,
            limited=limited,
            time_source=time_source,
        )

    def _frame_inhibits(self, look: Look | None) -> list[InhibitReason]:
        """What keeps the newest frame from being steered on, whether armed or not."""
        seen = _IN_SHADOW if self.estimate.inhibit == NO_TARGET and look and not look.sunlit else self.estimate.inhibit
        inhibits = (
            [seen]
            if self.estimate.state is State.NO_FRAMES
            else [self.time_inhibit, self.aim.inhibit, self.point_ahead.inhibit, seen]
        )
        return [inhibit for inhibit in inhibits if inhibit]

    def _guide(self, now_s: float, interval_s: float, look: Look | None) -> Wish:
        inhibit, seeker = next(iter(self._frame_inhibits(look)), None), self.seeker
        if not inhibit and now_s - self._observed_s > self.clock.patience_s:
            inhibit = InhibitReason(Reason.STALE, f"the frame took {now_s - self._observed_s:.2f} s to work on")
        if seeker.origin is Origin.CAMERA:
            # A gap may have been a step of the clock, so the forecast is not trusted across one.
            if not (inhibit or self._unseen_since_gap) and self.controller.ready:
                offset = self.controller.advance_arcsec(now_s, interval_s, look, self.steering.limits.rate_arcsec_s)
                return offset, self._camera_basis
        elif self.point_ahead.inhibit:
            return self.point_ahead.inhibit
        elif seeker.has_echoes or (self.settings.guidance.autonomous and self.passes.target_id):
            return self._seek(None) or NO_TARGET
        elif self.passes.is_restoring(self.now_ns) and seeker.expected.anchor and not self.time_inhibit:
            return seeker.expected.offset_arcsec(look) + self._fix_shift_arcsec, Basis.MODEL
        return inhibit or InhibitReason(Reason.NO_TARGET, "waiting for the next frame")

    @property
    def _camera_basis(self) -> Basis:
        """The camera vouches for the beam only while it shows it on the target."""
        controller, target, scale = self.controller, self.estimate.target, self.aim.scale
        assert target and scale and controller.response
        if controller.is_proven and self.estimate.state is not State.LOCKED:
            return Basis.MODEL
        noise_arcsec2 = (target.sigma_px * scale.arcsec_per_px) ** 2 + controller.response.forecast.seeing_arcsec2
        is_on = abs(controller.error_arcsec) < self.settings.laser.divergence_arcsec / 4 + 2 * math.sqrt(noise_arcsec2)
        return self._aim_shift[1] if is_on and controller.is_proven else Basis.SEARCH

    def _seek(self, scan: Scan | None) -> Wish | None:
        if self.station.returns and not (scan or self.seeker.is_listening):
            return self.seeker.expected.offset_arcsec(self.last_look) + self._fix_shift_arcsec, Basis.ECHOES
        wish = self.seeker.advance_arcsec(scan)
        return wish and (self.offsets.through_play(wish[0]), wish[1])

    def catch_up(self) -> None:
        """The work that can wait until the message has gone."""
        tracker, target, steering = self.tracker, self.estimate.target, self.steering
        if tracker and tracker.view:
            tracker.catch_up()
            if tracker.full_frame.time_s == tracker.view.time_s > self._learnt_s:
                self._learnt_s = tracker.view.time_s
                self._learn(tracker)
            if self.settings.optics.aim == "beam":
                satellite_px = target.place_px if target else None
                self.aim.beam.add(tracker.view.pixels, tracker.view.time_s, self.aim.fixed_px, satellite_px)
        self._learn_pointing()
        if steering.finished:
            finished, steering.finished = steering.finished, None
            self._store(finished)

    def _learn_pointing(self) -> None:
        seeker, is_camera = self.seeker, self.seeker.origin is Origin.CAMERA
        seeker.digest()
        is_trimming = is_camera and self.settings.guidance.autonomous and self._is_guiding
        self._aim_shift = (
            seeker.aim_shift_arcsec()
            if is_trimming and self.controller.is_proven
            else (seeker.aim_arcsec * self.settings.guidance.autonomous, Basis.CAMERA)
        )
        if (fix := seeker.fix()) and (not is_camera or self.estimate.state is State.LOCKED):
            is_sure = seeker.has_echoes or (self._mount_follows and self.controller.is_proven)
            self.passes.found(fix, is_sure and self.steering.offset_known)

    def _learn(self, tracker: Tracker) -> None:
        controller, calibration, sighting = self.controller, self._calibration, self.controller.sighting
        if calibration and controller.response and self.estimate.measurement:
            if calibration.learn(controller.response, self.timeline.now_s):
                controller.forget_target()
        elif fault := controller.learn(
            self._is_guiding, self._decision.limited, self._expected, self.settings.mount.axes == "radec"
        ):
            self.steering.handle(Event.DISARM, fault)
        stars = tracker.full_frame.field
        if sighting and sighting.scale and sighting.look and stars.is_sure and stars.seen_drift_px_s:
            self.point_ahead.compare_with_stars(sighting.look, sighting.scale.to_sky(stars.seen_drift_px_s))

    def _store(self, calibration: Calibration) -> None:
        self.calibration, model = calibration.finish(self.controller.response), self.offsets.model
        self.controller.forget_target()
        self.offsets.remodel(self._expected)
        if self.tracker:
            # Its filters have taken our first steps for the target's own.
            self.tracker.restart()
            if calibration.chose_its_spot:
                self.tracker.choice.picked = None
        if self.calibration["state"] != "done":
            return
        timing = {"delay_s": round(model.delay_s, 4), "lag_s": round(model.lag_s, 4)}
        try:
            self.configure({"optics": self.aim.recalibrated(self.settings.optics, calibration.scale), "mount": timing})
        except Refusal as refusal:
            self.calibration = {"state": "failed", "cause": f"the result is not plausible: {refusal}"}
            return
        self.calibration |= timing | {"play_arcsec": named_pair(model.play_arcsec)}
        self.offsets.remodel(model)
        self.controller.trust.timing_known = True

    def forget_target(self) -> None:
        if self.tracker:
            self.tracker.restart()
            self.tracker.choice = Choice()
        if self.estimate.state is not State.NO_FRAMES:
            self.estimate = Estimate(State.SEARCHING, NO_TARGET)
        self.controller.forget_target()

    def reconfigure(self, changes: Json) -> None:
        """From outside, which may not change what has been opened."""
        check_changeable(self.settings, changes)
        self.configure(changes)

    def configure(self, changes: Json) -> None:
        before, settings = self.settings, merged(self.settings, changes)
        self.settings, self.station.silence_s = settings, settings.station.silence_s
        if (settings.site, settings.orbits, settings.mount.axes) != (before.site, before.orbits, before.mount.axes):
            self.passes.forget_orbit()
        if settings.mount.axes != before.mount.axes:
            self.passes.forget_pointing(settings.mount.axes)
            self.expect_anew()
        if self.tracker:
            self.tracker.settings = settings
        if settings.mount != before.mount:
            self._expected = MountModel(settings.mount.delay_s, settings.mount.lag_s)
            self.offsets.remodel(self._expected._replace(play_arcsec=self.offsets.model.play_arcsec))
        self.controller.ready &= settings.optics == before.optics
        if settings.optics.arcsec_per_px != before.optics.arcsec_per_px:
            self.controller.trust, self.point_ahead = Trust(self.offsets), PointAhead()
        if (settings.mount, settings.optics.arcsec_per_px) != (before.mount, before.optics.arcsec_per_px):
            self.controller.forget_target()
        if (missing := missing_calibration(settings.optics)) and self.steering.mode not in (Mode.WATCH, Mode.CALIBRATE):
            self.steering.handle(Event.DISARM, missing)

    def pointing_deg(self, look: Look | None, now_s: float) -> tuple[float, float] | None:
        """Azimuth and elevation: the prediction's, which is exact for any time, else the station's."""
        return (look.azimuth_deg, look.elevation_deg) if look else self.station.pointing_at(now_s)
