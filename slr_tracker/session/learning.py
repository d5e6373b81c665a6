"""What is learnt after a message has gone: the sky, the mount, the aim and the pointing."""

from slr_tracker.errors import Refusal
from slr_tracker.guidance.calibration import Calibration
from slr_tracker.guidance.phases import Event
from slr_tracker.guidance.seeking.seeker import Origin
from slr_tracker.guidance.steering import DISARMED
from slr_tracker.messages import Basis, Reason, State
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.tracking.tracker import Tracker
from slr_tracker.wire.values import named_pair

_LEARN_EVERY_S = 0.035


def catch_up(pipeline: Pipeline) -> None:
    """The work that can wait until the message has gone."""
    tracker, target, steering = pipeline.tracker, pipeline.estimate.target, pipeline.steering
    if tracker and tracker.view:
        tracker.catch_up()
        is_surveyed, since_s = tracker.full_frame.time_s == tracker.view.time_s, tracker.view.time_s - pipeline.learnt_s
        if (is_surveyed and since_s > 0) or (pipeline.estimate.measurement and since_s >= _LEARN_EVERY_S):
            pipeline.learnt_s = tracker.view.time_s
            _learn(pipeline, tracker)
        if pipeline.settings.optics.aim == "beam":
            satellite_px = target.place_px if target else None
            pipeline.aim.beam.add(tracker.view.pixels, tracker.view.time_s, pipeline.aim.fixed_px, satellite_px)
    _learn_pointing(pipeline)
    if steering.finished:
        finished, steering.finished = steering.finished, None
        _store(pipeline, finished)


def _learn_pointing(pipeline: Pipeline) -> None:
    seeker, is_camera = pipeline.seeker, pipeline.seeker.origin is Origin.CAMERA
    seeker.digest()
    is_trimming = is_camera and pipeline.settings.guidance.autonomous and pipeline.is_guiding
    pipeline.aim_shift = (
        seeker.aim_shift_arcsec()
        if is_trimming and pipeline.controller.is_proven
        else (seeker.aim_arcsec * pipeline.settings.guidance.autonomous, Basis.CAMERA)
    )
    # Echoes show where the peak is only while the beam dithers.
    is_shown = pipeline.estimate.state is State.LOCKED if is_camera else pipeline.decision.basis is Basis.ECHOES
    if is_shown and (fix := seeker.fix()):
        is_sure = seeker.has_echoes or (pipeline.mount_follows and pipeline.controller.is_proven)
        pipeline.passes.found(fix, is_sure and pipeline.steering.offset_known)


def _learn(pipeline: Pipeline, tracker: Tracker) -> None:
    controller, calibration, sighting = pipeline.controller, pipeline.calibrating, pipeline.controller.sighting
    if calibration and controller.response and pipeline.estimate.measurement:
        if calibration.learn(controller.response, pipeline.timeline.now_s):
            controller.forget_target()
    elif fault := controller.learn(
        pipeline.is_guiding, pipeline.decision.limited, pipeline.expected_mount, pipeline.settings.mount.axes == "radec"
    ):
        pipeline.steering.handle(Event.DISARM, fault)
    stars = tracker.full_frame.field
    if sighting and sighting.scale and sighting.look and stars.is_sure and stars.seen_drift_px_s:
        pipeline.point_ahead.compare_with_stars(sighting.look, sighting.scale.to_sky(stars.seen_drift_px_s))


def _store(pipeline: Pipeline, calibration: Calibration) -> None:
    pipeline.calibration, model = calibration.finish(pipeline.controller.response), pipeline.offsets.model
    pipeline.controller.forget_target()
    pipeline.offsets.remodel(pipeline.expected_mount)
    if pipeline.tracker:
        # Its filters have taken our first steps for the target's own.
        pipeline.tracker.restart()
        if calibration.chose_its_spot:
            pipeline.tracker.choice.picked = None
    if pipeline.calibration["state"] != "done":
        return
    timing = {"delay_s": round(model.delay_s, 4), "lag_s": round(model.lag_s, 4)}
    try:
        pipeline.configure(
            {"optics": pipeline.aim.recalibrated(pipeline.settings.optics, calibration.scale), "mount": timing}
        )
    except Refusal as refusal:
        pipeline.calibration = {"state": "failed", "cause": f"the result is not plausible: {refusal}"}
        return
    pipeline.calibration |= timing | {"play_arcsec": named_pair(model.play_arcsec)}
    if pipeline.steering.why.code is Reason.RUNAWAY:
        # Its cure was to calibrate again.
        pipeline.steering.why = DISARMED
    pipeline.offsets.remodel(model)
    pipeline.controller.trust.timing_known = True
