"""What an operator can do. Each function is a POST under /api/v1, whose body is its keyword arguments.

The paths and the keywords are a format: callers use them, and recordings store them.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from pydantic import Field, create_model

from slr_tracker.config.kinds import Name, Section
from slr_tracker.errors import Refusal
from slr_tracker.guidance.aim import missing_calibration
from slr_tracker.guidance.calibration import Calibration
from slr_tracker.guidance.optics import field_turn_deg
from slr_tracker.guidance.phases import Event
from slr_tracker.guidance.scan import Scan
from slr_tracker.guidance.steering import DISARMED, HELD, UNKNOWN_OFFSET
from slr_tracker.messages import InhibitReason, Json, Mode, State, target_key
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.tracking.choice import Choice
from slr_tracker.tracking.tracker import Tracker
from slr_tracker.wire.values import Offset

_LEAST_CALIBRATION_SNR = 7.0
HeldOffset = Annotated[Offset | None, Field(description="What the mount holds, if the daemon cannot know.")]
Step = Annotated[float, Field(ge=-3600, le=3600, description="In arcseconds on the sky.")]
Reach = Annotated[float, Field(ge=0, le=36000, description="To either side of the start.")]


class Command(NamedTuple):
    function: Callable[..., None]
    body: type[Section] | None
    words: str
    more_words: dict[str, str]
    """For the keywords that may be left out."""

    def in_words(self, body: Json) -> str:
        """For the history."""
        body = {key: field.default for key, field in self.body.model_fields.items()} | body if self.body else body
        given = [
            words for key, words in self.more_words.items() if body.get(key) is not None and body[key] is not False
        ]
        return ", ".join([self.words, *given]).format_map(body)


COMMANDS: dict[str, Command] = {}
_HELD_WORDS = "with the mount at {current_offset_arcsec[axis1]:+g}″, {current_offset_arcsec[axis2]:+g}″"


def _command(path: str, words: str, **more_words: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def enter(function: Callable[..., None]) -> Callable[..., None]:
        keywords = list(inspect.signature(function).parameters.values())[1:]
        fields: dict[str, Any] = {k.name: (k.annotation, ... if k.default is k.empty else k.default) for k in keywords}
        body = create_model(function.__name__.title().replace("_", ""), __base__=Section, **fields) if fields else None
        COMMANDS[path] = Command(function, body, words, more_words)
        return function

    return enter


@_command("guidance/arm", "arm", current_offset_arcsec=_HELD_WORDS)
def arm(pipeline: Pipeline, current_offset_arcsec: HeldOffset = None) -> None:
    if missing := missing_calibration(pipeline.settings.optics) or pipeline.controller.trust.fault:
        raise Refusal(missing.detail)
    _tell_offset(pipeline, current_offset_arcsec)
    pipeline.steering.handle(Event.ARM)


def _tell_offset(pipeline: Pipeline, offset_arcsec: complex | None) -> None:
    steering, held_arcsec = pipeline.steering, pipeline.offsets.sent_arcsec
    if offset_arcsec is not None and steering.mode is not Mode.WATCH:
        raise Refusal("current_offset_arcsec: the offset can be told only while disarmed")
    if offset_arcsec is None and not steering.offset_known:
        raise Refusal(UNKNOWN_OFFSET.detail)
    if abs(held_arcsec if offset_arcsec is None else offset_arcsec) > steering.limits.offset_arcsec:
        raise Refusal("the offset in force is beyond guidance.max_offset_arcsec; raise that, or end the pass")
    if offset_arcsec is not None:
        pipeline.assume_offset(offset_arcsec)
        pipeline.know_offset()


@_command("guidance/disarm", "disarm")
def disarm(pipeline: Pipeline) -> None:
    pipeline.steering.handle(Event.DISARM, DISARMED)


@_command("guidance/hold", "hold")
def hold(pipeline: Pipeline) -> None:
    """Freeze the offset. Also stops a scan or a calibration where it is."""
    pipeline.steering.handle(Event.HOLD, HELD)


@_command("guidance/resume", "resume", keep_as_trim="keeping the target's place as the aim")
def resume(pipeline: Pipeline, keep_as_trim: bool = False) -> None:
    """With `keep_as_trim`, the target's present place becomes the aim point, and is saved."""
    pipeline.steering.check(Event.MOVE)
    if keep_as_trim:
        controller, target = pipeline.controller, pipeline.estimate.target
        if pipeline.aim.inhibit or not (target and pipeline.estimate.state is State.LOCKED):
            raise Refusal("keep_as_trim needs a lock and an aim point, since it makes the target's place the aim")
        place_px = controller.target_px() if controller.ready else target.place_px
        pipeline.configure({"optics": pipeline.aim.trim_to(pipeline.settings.optics, place_px)})
    arm(pipeline)


@_command("guidance/nudge", "nudge by {axis1:+zg}″ on axis 1 and {axis2:+zg}″ on axis 2")
def nudge(pipeline: Pipeline, axis1: Step = 0.0, axis2: Step = 0.0) -> None:
    """Add to the offset until the pass ends."""
    pipeline.steering.check(Event.MOVE)
    pipeline.expect_at(pipeline.steering.go_by(complex(axis1, axis2)))
    pipeline.passes.stop_restoring()
    if pipeline.steering.mode is Mode.GUIDE and pipeline.estimate.state is State.LOCKED:
        # The aim point moves too, or the next frame would undo it. With none in view, the nudge only looks for one.
        pipeline.aim.nudge_arcsec += complex(axis1, axis2)
        pipeline.controller.ready, pipeline.controller.probe = False, None


@_command("guidance/zero", "zero the offset")
def zero(pipeline: Pipeline) -> None:
    """Go back to the predicted path, and hold there."""
    pipeline.steering.handle(Event.HOLD, HELD)
    pipeline.steering.check(Event.MOVE)
    pipeline.steering.go_to(0j)
    pipeline.aim.nudge_arcsec = 0j


@_command(
    "guidance/scan",
    "scan {along_arcsec:g}″ along and {cross_arcsec:g}″ across, in steps of {step_arcsec:g}″ for {dwell_s:g} s",
)
def scan(
    pipeline: Pipeline,
    along_arcsec: Reach = 120.0,
    cross_arcsec: Reach = 30.0,
    step_arcsec: Annotated[float, Field(ge=0.1, le=36000)] = 15.0,
    dwell_s: Annotated[float, Field(ge=0, le=60)] = 0.5,
) -> None:
    """Search until there is a lock or an echo, else return to the start."""
    pipeline.steering.check(Event.SCAN)
    if pipeline.estimate.state is State.LOCKED:
        raise Refusal("the target is in view, so there is nothing to scan for")
    routine = Scan(pipeline.offsets.sent_arcsec, complex(along_arcsec, cross_arcsec), step_arcsec, dwell_s)
    pipeline.expect_at(routine.start_arcsec, routine)
    pipeline.steering.handle(Event.SCAN, routine=routine)


@_command("calibration", "calibrate", current_offset_arcsec=_HELD_WORDS)
def calibrate(pipeline: Pipeline, current_offset_arcsec: HeldOffset = None) -> None:
    """Step the mount, on the target or else the brightest steady point. Follow it under `calibration` in the status."""
    now_s, optics, tracker = pipeline.timeline.now_s, pipeline.settings.optics, _tracker(pipeline)
    pipeline.steering.check(Event.CALIBRATE)
    turn = field_turn_deg(optics, pipeline.pointing_deg(pipeline.passes.look(pipeline.now_ns), now_s))
    for inhibit in (
        pipeline.station.inhibit_at(now_s),
        pipeline.time_inhibit,
        turn,
        optics.aim_px and pipeline.aim.mismatch,
    ):
        if isinstance(inhibit, InhibitReason):
            raise Refusal(inhibit.detail)
    spot = None if pipeline.estimate.target else tracker.brightest_still_spot()
    if (spot[1] if spot else pipeline.estimate.usual_snr) <= _LEAST_CALIBRATION_SNR:
        raise Refusal(
            f"calibration needs a still star or satellite with a signal-to-noise ratio over {_LEAST_CALIBRATION_SNR:g}"
        )
    _tell_offset(pipeline, current_offset_arcsec)
    place_px = target.place_px if (target := pipeline.estimate.target) else spot[0] if spot else 0j
    room_px = min(place_px.real, place_px.imag, tracker.shape[1] - place_px.real, tracker.shape[0] - place_px.imag)
    routine = Calibration(
        pipeline.offsets.sent_arcsec, now_s, pipeline.clock.interval_s, room_px, pipeline.offsets.model
    )
    if spot and not tracker.choice.picked:
        routine.chose_its_spot = True
        tracker.pick(spot[0].real, spot[0].imag)
    pipeline.steering.handle(Event.CALIBRATE, routine=routine)
    pipeline.controller.forget_target()
    pipeline.calibration = {"state": "running"}


@_command("target/pick", "choose the target at pixel {x:.1f}, {y:.1f}")
def pick(pipeline: Pipeline, x: float, y: float) -> None:
    """Follow the object at this pixel, and no other, until the pass ends. Refused if there is none."""
    _tracker(pipeline, x, y).pick(x, y)


@_command("target/reject", "reject the object at pixel {x:.1f}, {y:.1f}")
def reject(pipeline: Pipeline, x: float, y: float) -> None:
    """Do not follow the object at this pixel until the pass ends."""
    _tracker(pipeline, x, y).reject(x, y)


@_command("target/auto", "forget the choices")
def choose_freely(pipeline: Pipeline) -> None:
    """Forget what has been picked and rejected."""
    if pipeline.tracker:
        pipeline.tracker.choice = Choice()


@_command("aim", "set the aim point to pixel {x:.1f}, {y:.1f}")
def set_aim(pipeline: Pipeline, x: float, y: float) -> None:
    """Hold the target at this pixel from now on. Saved as optics.aim_px the first time, then as optics.trim_px."""
    _tracker(pipeline, x, y)
    if pipeline.aim.mismatch:
        raise Refusal(pipeline.aim.mismatch.detail)
    pipeline.configure({"optics": pipeline.aim.move_to(pipeline.settings.optics, complex(x, y))})


@_command(
    "pass",
    "begin the pass of {target_id}",
    time_bias_ms="expected {time_bias_ms:+g} ms late",
    offset_arcsec="expected at {offset_arcsec[axis1]:+g}″, {offset_arcsec[axis2]:+g}″",
)
def begin_pass(
    pipeline: Pipeline,
    target_id: Name,
    time_bias_ms: Annotated[float | None, Field(ge=-1e5, le=1e5, description="Expected. Positive if late.")] = None,
    offset_arcsec: Annotated[Offset | None, Field(description="Expected, in place of the pointing model's.")] = None,
) -> None:
    """Naming the present target begins no new pass, so that a retry cannot clear the offset."""
    passes = pipeline.passes
    if not passes.target_id or target_key(passes.target_id) != target_key(target_id):
        pipeline.begin_pass(target_id)
    told = (time_bias_ms or 0) / 1000, offset_arcsec
    if (time_bias_ms, offset_arcsec) != (None, None) and told != passes.told:
        passes.told = told
        passes.arrive(pipeline.now_ns)
        pipeline.expect_anew()


@_command("pass/end", "end the pass")
def end_pass(pipeline: Pipeline) -> None:
    pipeline.begin_pass(None)


def _tracker(pipeline: Pipeline, x: float = 0, y: float = 0) -> Tracker:
    tracker = pipeline.tracker
    if tracker is None or pipeline.estimate.state is State.NO_FRAMES:
        raise Refusal("no frames are coming")
    if not (-0.5 <= x <= tracker.shape[1] - 0.5 and -0.5 <= y <= tracker.shape[0] - 0.5):
        raise Refusal(f"({x:g}, {y:g}) lies outside the frame of {tracker.shape[1]} x {tracker.shape[0]} px")
    return tracker
