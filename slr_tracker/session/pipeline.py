"""All that a session knows, and the way of one frame through the stages."""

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
from slr_tracker.guidance.seeking.seeker import Origin, Seeker
from slr_tracker.guidance.station import Station
from slr_tracker.guidance.steering import DISARMED, UNKNOWN_OFFSET, Decision, Steering
from slr_tracker.guidance.timing import FrameClock, Timeline
from slr_tracker.guidance.trust import Trust
from slr_tracker.messages import Basis, Counts, Frame, InhibitReason, Json, Mode, Reason, State
from slr_tracker.session.saved_state import SavedState
from slr_tracker.tracking.choice import NO_TARGET, Choice
from slr_tracker.tracking.tracker import Tracker
from slr_tracker.tracking.view import Estimate, View
from slr_tracker.wire.packing import Given, Owned

SMALLEST_SIDE_PX, LARGEST_FRAME_PX = 16, 64_000_000
NO_FRAMES = Estimate(State.NO_FRAMES, InhibitReason(Reason.NO_FRAMES, "no frames are coming"))


@dataclass(kw_only=True)
class Pipeline:
    """Only `Session` drives it. The annotations, here and in each part, are what a checkpoint holds."""

    settings: Given[Settings]
    network: Given[Network]
    sensor: Given[SensorCorrections]
    run: str
    mount_follows: bool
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
    expected_mount: MountModel
    """By the settings."""
    tracker: Tracker | None = None
    estimate: Estimate = NO_FRAMES
    calibration: Json | None = None
    """How the newest calibration went."""
    counts: Counts = Counts()
    """Of all the shots that have been taken into account."""
    now_ns: int = 0
    can_be_stopped: bool = True
    """False while the daemon's API shows no life."""
    time_inhibit: InhibitReason | None = None
    last_look: Look | None = None
    aim_shift: tuple[complex, Basis] = 0j, Basis.CAMERA
    """Where the beam is held beside the aim point, to find and keep the best echoes."""
    _has_orbit: bool = False
    seq: int = 0
    unseen_since_gap: bool = False
    observed_s: float = -math.inf
    learnt_s: float = -math.inf
    unanswered: tuple[int, int, str] | None = None
    decision: Decision = Decision(None)

    def __init__(
        self, settings: Settings, network: Network, sensor: SensorCorrections, passes: Passes, run: str, follows: bool
    ) -> None:
        self.settings, self.network, self.sensor, self.run, self.mount_follows = (
            settings,
            network,
            sensor,
            run,
            follows,
        )
        self.timeline, self.clock, self.aim, self.passes = Timeline(), FrameClock(), Aim(), passes
        self.offsets = OffsetHistory(MountModel(settings.mount.delay_s, settings.mount.lag_s))
        self.station = Station(settings.station.silence_s, settings.station.addresses)
        self.controller = Controller(self.offsets, follows, Trust(self.offsets))
        self.point_ahead, self.expected_mount = PointAhead(), self.offsets.model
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
        most_arcsec, rate_arcsec_s = Limits.for_target(self.settings.guidance, self.passes.names)
        self.steering.limits = Limits(most_arcsec, min(rate_arcsec_s, self.station.max_rate_arcsec_s))
        if self.steering.why.code is Reason.UNCALIBRATED:
            self.steering.why = missing_calibration(self.settings.optics) or DISARMED
        if bool(self.passes.ephemeris) != self._has_orbit:
            self._has_orbit = not self._has_orbit
            if self._has_orbit and self.seeker.origin is Origin.EXPECTED:
                self.expect_anew()

    def expect_anew(self) -> None:
        self.seeker.expect(self.passes.expectation(self.now_ns, self.settings.guidance.autonomous))

    def expect_at(self, offset_arcsec: complex, scan: Scan | None = None) -> None:
        """The operator thinks that the satellite is there, to within the beam."""
        fix = Fix(self.now_ns, self.passes.look(self.now_ns), offset_arcsec - self.fix_shift_arcsec)
        self.seeker.expect(
            Expectation(self.passes.pointing, fix, self.settings.laser.divergence_arcsec / 4, "operator"), scan
        )

    @property
    def fix_shift_arcsec(self) -> complex:
        return (self.point_ahead.lead_arcsec or 0j) - (self.station.manual_arcsec or 0j)

    def absorb_clock_step(self, step_ns: int) -> None:
        self.timeline.absorb(step_ns)
        # The computer may have been asleep instead.
        self.unseen_since_gap = True

    def begin_pass(self, target_id: str | None) -> None:
        """With no target, this only ends the pass before."""
        self.keep_learnt_aim()
        self.passes.begin(target_id, self.now_ns)
        self.seeker, self.aim_shift = Seeker(self.offsets, Expectation(self.passes.pointing)), (0j, Basis.CAMERA)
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
        self.unseen_since_gap |= self.timeline.now_s - self.observed_s > self.clock.patience_s
        self.observed_s = now_s = self.timeline.now_s
        exposed_ns, time_source, self.time_inhibit = self.clock.place(frame, settings.source, now_ns)
        time_s = self.timeline.advance_exposure_s(exposed_ns, self.clock.least_step_s)
        if self.tracker is None or geometry != self.aim.geometry or frame.pixels.shape != self.tracker.shape:
            self.tracker = Tracker(frame.pixels.shape, settings, self.network, self.sensor)
            self.controller.forget_target()
        look = self.passes.look(exposed_ns)
        self.point_ahead.update(settings, look, self.passes.problem, self.station, now_s)
        lead_arcsec, pointing_deg = (
            (self.point_ahead.lead_arcsec or 0j) + self.aim_shift[0],
            self.pointing_deg(look, now_s),
        )
        self.aim.update(settings.optics, geometry, pointing_deg, lead_arcsec, self.controller.trust.flipped)
        assert self.aim.place_px is not None
        scale, shift_arcsec, interval_s = self.aim.scale, lead_arcsec + self.aim.nudge_arcsec, self.clock.interval_s
        if calibration := self.calibrating:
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
        self.unanswered = frame.number, exposed_ns, time_source
        self._react(time_s)

    @property
    def calibrating(self) -> Calibration | None:
        """From its start until its result is stored."""
        routine = self.steering.routine
        return routine if isinstance(routine, Calibration) else self.steering.finished

    @property
    def is_guiding(self) -> bool:
        """On the camera's target."""
        is_steering = self.steering.phase is Phase.GUIDING and self.decision.inhibit is None
        return is_steering and self.seeker.origin is Origin.CAMERA

    def _react(self, time_s: float) -> None:
        steering, controller, probe = self.steering, self.controller, self.controller.probe
        guidance = self.settings.guidance
        if step := controller.observe(
            self.estimate, self.is_guiding, math.inf if guidance.autonomous else guidance.largest_step_arcsec
        ):
            steering.handle(Event.PAUSE, step)
        elif probe and not controller.probe and self.is_guiding:
            # The spot that was being probed is no longer the target.
            steering.go_to(probe.sent_arcsec, Basis.SEARCH)
        if self.estimate.measurement and not self.time_inhibit:
            self.unseen_since_gap = False
            steering.handle(Event.LOCK)
        if self.is_camera_usable:
            aimed_arcsec = controller.needed_arcsec - (self.station.manual_arcsec or 0) - self.aim_shift[0]
            self.seeker.see(time_s, aimed_arcsec, self.estimate.state is State.LOCKED)

    @property
    def is_camera_usable(self) -> bool:
        is_blocked = self.time_inhibit or self.aim.inhibit or self.point_ahead.inhibit or self.calibrating
        return bool(self.estimate.target and self.aim.scale and not is_blocked)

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
            self.expected_mount = MountModel(settings.mount.delay_s, settings.mount.lag_s)
            self.offsets.remodel(self.expected_mount._replace(play_arcsec=self.offsets.model.play_arcsec))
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
