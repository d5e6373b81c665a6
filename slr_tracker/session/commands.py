"""What an operator and the station can do to the pipeline. Each takes the pipeline and the time, and acts at once."""

from typing import Any

from slr_tracker.config.settings import merged
from slr_tracker.errors import Refusal
from slr_tracker.guidance.aim import missing_calibration
from slr_tracker.guidance.calibration import Calibration
from slr_tracker.guidance.limits import Limits
from slr_tracker.guidance.optics import field_turn_deg
from slr_tracker.guidance.orbits.ephemeris import Ephemeris
from slr_tracker.guidance.scan import Scan, ScanPattern
from slr_tracker.guidance.steering import UNKNOWN_OFFSET
from slr_tracker.messages import InhibitReason, Mode, Reason, Report, State
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.tracking.choice import Choice
from slr_tracker.tracking.tracker import Tracker

_PADDLE = InhibitReason(Reason.PADDLE, "the operator has moved the paddle; resume, or keep the move as trim")
_PARTED = InhibitReason(Reason.NOT_FOLLOWING, "the offset that the station reports is not the one commanded")
_ECHOES = InhibitReason(Reason.ECHOES, "the scan has stopped where echoes came; resume to guide")
_LEAST_CALIBRATION_SNR = 7.0


def arm(pipeline: Pipeline, now_ns: int, current_offset_arcsec: complex | None = None) -> None:
    if missing := missing_calibration(pipeline.settings.optics):
        raise Refusal(missing.detail)
    _tell_offset(pipeline, current_offset_arcsec)
    if pipeline.steering.mode in (Mode.WATCH, Mode.HOLD):
        pipeline.steering.arm()
        pipeline.controller.forgive()


def arm_at_start(pipeline: Pipeline) -> None:
    """For `guidance.start_armed`. A refusal becomes the reason in the messages."""
    inhibit = missing_calibration(pipeline.settings.optics) or (
        None if pipeline.steering.offset_known else UNKNOWN_OFFSET
    )
    if inhibit:
        pipeline.steering.disarm(inhibit)
        pipeline.steering.arm_when_known = inhibit == UNKNOWN_OFFSET
    else:
        pipeline.steering.arm()


def _tell_offset(pipeline: Pipeline, offset_arcsec: complex | None) -> None:
    steering = pipeline.steering
    if offset_arcsec is not None and steering.mode is not Mode.WATCH:
        raise Refusal("current_offset_arcsec: the offset can be told only while disarmed")
    if offset_arcsec is None and not steering.offset_known:
        raise Refusal(UNKNOWN_OFFSET.detail)
    if (
        abs(pipeline.offsets.commanded_arcsec if offset_arcsec is None else offset_arcsec)
        > steering.limits.offset_arcsec
    ):
        raise Refusal("the offset in force is beyond guidance.max_offset_arcsec; raise that, or end the pass")
    if offset_arcsec is not None:
        pipeline.controller.rebase()
        pipeline.offsets.assume(offset_arcsec)
        _know_offset(pipeline)


def disarm(pipeline: Pipeline, now_ns: int) -> None:
    pipeline.steering.disarm()


def hold(pipeline: Pipeline, now_ns: int) -> None:
    pipeline.steering.hold()


def resume(pipeline: Pipeline, now_ns: int, keep_as_trim: bool = False) -> None:
    pipeline.steering.require_armed()
    if keep_as_trim:
        tracker, motion = pipeline.tracker, pipeline.controller.motion
        if (
            pipeline.estimate.state is not State.LOCKED
            or pipeline.aim.inhibit
            or not (tracker and tracker.view and motion)
        ):
            raise Refusal("keep_as_trim needs a lock and an aim point, since it makes the target's place the aim")
        place_px = motion.forecast.at(tracker.view.time_s)[0] - tracker.view.mount_px
        pipeline.change({"optics": pipeline.aim.trim_to(pipeline.settings.optics, place_px)})
    arm(pipeline, now_ns)


def nudge(pipeline: Pipeline, now_ns: int, step_arcsec: complex) -> None:
    """While guiding, the aim point moves too, or the next frame would undo it."""
    pipeline.steering.require_armed()
    pipeline.steering.go_by(step_arcsec)
    if pipeline.steering.mode is Mode.GUIDE:
        pipeline.aim.nudge_arcsec += step_arcsec
        pipeline.controller.forget_frame()


def zero(pipeline: Pipeline, now_ns: int) -> None:
    """Go back to the predicted path, and hold there."""
    pipeline.steering.hold()
    pipeline.steering.require_armed()
    pipeline.steering.go_to(0j)
    pipeline.aim.nudge_arcsec = 0j


def scan(pipeline: Pipeline, now_ns: int, pattern: ScanPattern) -> None:
    pipeline.steering.require_armed()
    if pipeline.estimate.state is State.LOCKED:
        raise Refusal("the target is in view, so there is nothing to scan for")
    pipeline.steering.start(Scan(pattern, pipeline.offsets.commanded_arcsec, pipeline.offsets.settling_s))


def calibrate(pipeline: Pipeline, now_ns: int, current_offset_arcsec: complex | None = None) -> None:
    """On the target or, with none, on the brightest steady point."""
    now_s, optics, tracker = pipeline.timeline.advance_s(now_ns), pipeline.settings.optics, _tracker(pipeline)
    if pipeline.steering.routine:
        pipeline.steering.require_armed()
    turn = field_turn_deg(optics, pipeline.pointing_deg(pipeline.passes.look(now_ns), now_s))
    inhibit = (
        pipeline.station.inhibit_at(now_s)
        or pipeline.time_inhibit
        or (turn if isinstance(turn, InhibitReason) else None)
    )
    if inhibit := inhibit or (pipeline.aim.mismatch if optics.aim_px else None):
        raise Refusal(inhibit.detail)
    spot = None if pipeline.estimate.target else tracker.brightest_still_spot()
    if (spot[1] if spot else pipeline.estimate.usual_snr) <= _LEAST_CALIBRATION_SNR:
        raise Refusal(
            f"calibration needs a still star or satellite with a signal-to-noise ratio over {_LEAST_CALIBRATION_SNR:g}"
        )
    _tell_offset(pipeline, current_offset_arcsec)
    routine = Calibration(pipeline.offsets.commanded_arcsec, now_s, pipeline.clock.interval_s, tracker.shape)
    if spot and not tracker.choice.picked:
        routine.chose_its_spot = True
        tracker.pick(spot[0].real, spot[0].imag)
    pipeline.steering.start(routine)
    pipeline.calibration = {"state": "running"}


def pick(pipeline: Pipeline, now_ns: int, x: float, y: float) -> None:
    _tracker(pipeline, x, y).pick(x, y)


def reject(pipeline: Pipeline, now_ns: int, x: float, y: float) -> None:
    _tracker(pipeline, x, y).reject(x, y)


def choose_freely(pipeline: Pipeline, now_ns: int) -> None:
    """Forget what the operator has picked and rejected."""
    if pipeline.tracker:
        pipeline.tracker.choice = Choice()


def set_aim(pipeline: Pipeline, now_ns: int, x: float, y: float) -> None:
    """Make this pixel of the present frames the place where the target is held, and save that."""
    _tracker(pipeline, x, y)
    if pipeline.aim.mismatch:
        raise Refusal(pipeline.aim.mismatch.detail)
    pipeline.change({"optics": pipeline.aim.move_to(pipeline.settings.optics, complex(x, y))})


def configure(pipeline: Pipeline, now_ns: int, changes: dict[str, Any]) -> None:
    pipeline.configure(merged(pipeline.settings, changes))


def recover(pipeline: Pipeline, now_ns: int) -> None:
    """One picture that the arithmetic chokes on must not end the night, nor leave its traces in the track."""
    pipeline.tracker = None
    pipeline.forget_target()


def _tracker(pipeline: Pipeline, x: float = 0, y: float = 0) -> Tracker:
    tracker = pipeline.tracker
    if tracker is None or pipeline.estimate.state is State.NO_FRAMES:
        raise Refusal("no frames are coming")
    if not (-0.5 <= x <= tracker.shape[1] - 0.5 and -0.5 <= y <= tracker.shape[0] - 0.5):
        raise Refusal(f"({x:g}, {y:g}) lies outside the frame of {tracker.shape[1]} x {tracker.shape[0]} px")
    return tracker


def begin_pass(
    pipeline: Pipeline, now_ns: int, target_id: str | None, prediction: Ephemeris | str | None = None
) -> None:
    """With no target, this only ends the pass before."""
    steering = pipeline.steering
    pipeline.passes.begin(target_id, now_ns)
    _know_offset(pipeline)
    steering.clear(pipeline.timeline.advance_s(now_ns))
    pipeline.aim.nudge_arcsec = 0j
    pipeline.forget_target()
    pipeline.controller.rebase()
    use_prediction(pipeline, now_ns, pipeline.passes.pass_id, prediction)


def use_prediction(pipeline: Pipeline, now_ns: int, pass_id: int, prediction: Ephemeris | str | None) -> None:
    """`prediction` may be the reason why there is none. It is ignored if that pass has ended meanwhile."""
    if prediction is not None and pass_id == pipeline.passes.pass_id:
        pipeline.passes.use(prediction)
    pipeline.steering.limits = Limits.for_target(pipeline.settings.guidance, pipeline.passes.names)


def hear(pipeline: Pipeline, now_ns: int, report: Report) -> None:
    station, steering, passes = pipeline.station, pipeline.steering, pipeline.passes
    now_s, time_s = pipeline.timeline.advance_s(now_ns), pipeline.timeline.seconds(report.time_ns)
    if not station.is_fresh(time_s, now_s):
        # Too old or too early to say that all is well, but never too old to say stop.
        station.inhibited |= bool(report.inhibit)
        return
    was_tracking = station.tracking
    station.hear(report, time_s)
    slewed = station.slewed(report, time_s)
    if report.target_id is not None and not passes.is_on(report.target_id):
        begin_pass(pipeline, now_ns, report.target_id)
    elif slewed or (was_tracking and not station.tracking):
        begin_pass(pipeline, now_ns, passes.target_id, passes.ephemeris)
    elif station.tracking and not was_tracking:
        pipeline.forget_target()
        passes.arrive(now_ns)

    if station.is_news(report):
        pipeline.controller.rebase()
    if station.paddle_moved(report):
        steering.hold(_PADDLE)
    if station.returns and steering.mode is Mode.SCAN:
        steering.hold(_ECHOES)
        steering.go_to(pipeline.offsets.mean_arcsec(time_s))
    at_rest = time_s - steering.steered_s > pipeline.offsets.settling_s + 0.5
    if station.parted(report, time_s, at_rest) and steering.mode is not Mode.WATCH:
        steering.disarm(_PARTED)
    if report.applied_arcsec is not None:
        _know_offset(pipeline)


def _know_offset(pipeline: Pipeline) -> None:
    steering = pipeline.steering
    if not steering.offset_known:
        steering.offset_known, arm_now = True, steering.arm_when_known
        steering.disarm()
        if arm_now:
            arm_at_start(pipeline)
