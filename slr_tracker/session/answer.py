"""The message: who has the say over the offset just now, and what it rests on."""

import math
from functools import partial

from slr_tracker.guidance.orbits.ephemeris import Look
from slr_tracker.guidance.phases import Event
from slr_tracker.guidance.scan import Scan
from slr_tracker.guidance.seeking.looks import Eye
from slr_tracker.guidance.seeking.seeker import Origin
from slr_tracker.guidance.seeking.situation import Situation
from slr_tracker.guidance.steering import HEARTBEAT_S, Decision, Wish
from slr_tracker.messages import Basis, InhibitReason, Reason, State
from slr_tracker.session.pipeline import NO_FRAMES, Pipeline
from slr_tracker.tracking.choice import NO_TARGET
from slr_tracker.wire.message import AlongTrack, Message

_IN_SHADOW = InhibitReason(Reason.NO_TARGET, "the satellite is in Earth's shadow")
_NO_API = InhibitReason(Reason.NO_API, "the API shows no life, so nobody could stop the steering")
_STOPPING = InhibitReason(Reason.STOPPING, "the daemon is stopping")


def make_message(pipeline: Pipeline, stopping: bool) -> Message:
    """The answer to the frame just observed or, if that has had its answer, a heartbeat."""
    now_ns, now_s, mount = pipeline.now_ns, pipeline.timeline.now_s, pipeline.settings.mount
    if pipeline.unanswered is None and now_s - pipeline.observed_s > pipeline.clock.patience_s:
        pipeline.estimate = NO_FRAMES
    interval_s = min(pipeline.clock.interval_s, HEARTBEAT_S)
    ahead_s = pipeline.controller.lead_s(interval_s if pipeline.estimate.state is not State.NO_FRAMES else 0.1)
    _follow_satellite(pipeline, look := pipeline.passes.look(now_ns + round(ahead_s * 1e9)), ahead_s)
    if stopping:
        pipeline.decision = Decision(_STOPPING)
    else:
        pipeline.decision = pipeline.steering.decide(
            now_s,
            pipeline.station.inhibit_at(now_s) if pipeline.can_be_stopped else _NO_API,
            lambda: _guide(pipeline, now_s, interval_s, look),
            partial(_seek, pipeline),
        )
    inhibit, limited, basis = pipeline.decision
    if inhibit and mount.applies == "along_track" and look and pipeline.last_look:
        # Such a mount goes on holding the last offset along and across the track.
        pipeline.offsets.send(now_s, pipeline.last_look.carry(pipeline.offsets.sent_arcsec, look))
    pipeline.last_look = look
    details = dict.fromkeys(each.detail for each in (inhibit, *_frame_inhibits(pipeline, look))) if inhibit else ()
    if pipeline.is_guiding and not pipeline.controller.is_proven and pipeline.estimate.target:
        limited = limited or "unproven"

    offset = pipeline.offsets.sent_arcsec if pipeline.steering.offset_known else None
    if inhibit and pipeline.settings.optics.arcsec_per_px is None:
        offset = None
    along_track = None
    if look and offset is not None:
        on_track = look.along_and_cross(offset)
        along_track = AlongTrack(on_track.real, on_track.imag, 1000 * look.time_bias_s(offset))
    (frame, exposed_ns, time_source), pipeline.unanswered = pipeline.unanswered or (None, None, None), None
    pipeline.seq, target, aim_px = pipeline.seq + 1, pipeline.estimate.target, pipeline.aim.place_px
    return Message(
        run=pipeline.run,
        seq=pipeline.seq,
        sent_ns=now_ns,
        expires_ns=now_ns + round(max(pipeline.clock.patience_s, 2.5 * HEARTBEAT_S) * 1e9),
        state=pipeline.estimate.state,
        mode=pipeline.steering.mode,
        valid=not inhibit and offset is not None,
        guided_by=basis if offset is not None else None,
        reason=inhibit.code.value if inhibit else None,
        detail=". ".join(details) or None,
        pass_id=pipeline.passes.pass_id,
        target_id=pipeline.passes.target_id,
        frame=frame,
        exposed_ns=exposed_ns,
        target=target,
        aim_px=aim_px,
        point_ahead_arcsec=pipeline.point_ahead.lead_arcsec,
        error_px=target.place_px - aim_px if target and aim_px is not None else None,
        offset_arcsec=offset,
        along_track=along_track,
        time_bias=pipeline.passes.time_bias,
        limited=limited,
        time_source=time_source,
    )


def _follow_satellite(pipeline: Pipeline, look: Look | None, ahead_s: float) -> None:
    now_s, camera, geometry = pipeline.timeline.now_s, None, pipeline.aim.geometry
    if pipeline.estimate.state is State.NO_FRAMES:
        pipeline.point_ahead.update(pipeline.settings, look, pipeline.passes.problem, pipeline.station, now_s)
        pipeline.offsets.held_arcsec = pipeline.offsets.tube_arcsec(now_s)
    elif (
        pipeline.aim.scale
        and geometry
        and not pipeline.aim.inhibit
        and (not look or (look.sunlit and look.sky_is_dark))
    ):
        radius_arcsec = 0.4 * min(geometry.size_px) * pipeline.aim.scale.arcsec_per_px
        camera = Eye(radius_arcsec, max(6 * pipeline.clock.interval_s, 0.4), 4.0)
    beam_arcsec, limits = pipeline.settings.laser.divergence_arcsec / 4, pipeline.steering.limits
    situation = Situation(now_s, pipeline.now_ns, look, ahead_s, pipeline.fix_shift_arcsec, beam_arcsec, limits, camera)
    pipeline.seeker.follow(situation, pipeline.is_camera_usable)
    if pipeline.seeker.origin is not Origin.CAMERA:
        pipeline.seeker.digest()
        if pipeline.seeker.has_echoes:
            pipeline.steering.handle(Event.LOCK)


def _frame_inhibits(pipeline: Pipeline, look: Look | None) -> list[InhibitReason]:
    """What keeps the newest frame from being steered on, whether armed or not."""
    seen = (
        _IN_SHADOW if pipeline.estimate.inhibit == NO_TARGET and look and not look.sunlit else pipeline.estimate.inhibit
    )
    inhibits = (
        [seen]
        if pipeline.estimate.state is State.NO_FRAMES
        else [pipeline.time_inhibit, pipeline.aim.inhibit, pipeline.point_ahead.inhibit, seen]
    )
    return [inhibit for inhibit in inhibits if inhibit]


def _guide(pipeline: Pipeline, now_s: float, interval_s: float, look: Look | None) -> Wish:
    inhibit, seeker = next(iter(_frame_inhibits(pipeline, look)), None), pipeline.seeker
    if not inhibit and now_s - pipeline.observed_s > pipeline.clock.patience_s:
        inhibit = InhibitReason(Reason.STALE, f"the frame took {now_s - pipeline.observed_s:.2f} s to work on")
    if seeker.origin is Origin.CAMERA:
        # A gap may have been a step of the clock, so the forecast is not trusted across one.
        if not (inhibit or pipeline.unseen_since_gap) and pipeline.controller.ready:
            offset = pipeline.controller.advance_arcsec(now_s, interval_s, look, pipeline.steering.limits.rate_arcsec_s)
            return offset, _camera_basis(pipeline)
    elif pipeline.point_ahead.inhibit:
        return pipeline.point_ahead.inhibit
    elif seeker.has_echoes or (pipeline.settings.guidance.autonomous and pipeline.passes.target_id):
        return _seek(pipeline, None) or NO_TARGET
    elif pipeline.passes.is_restoring(pipeline.now_ns) and seeker.expected.anchor and not pipeline.time_inhibit:
        return seeker.expected.offset_arcsec(look) + pipeline.fix_shift_arcsec, Basis.MODEL
    elif pipeline.settings.guidance.autonomous and inhibit:
        return inhibit._replace(detail=f"{inhibit.detail}; to have it search, name the target")
    return inhibit or InhibitReason(Reason.NO_TARGET, "waiting for the next frame")


def _camera_basis(pipeline: Pipeline) -> Basis:
    """The camera vouches for the beam only while it shows it on the target."""
    controller, target, scale = pipeline.controller, pipeline.estimate.target, pipeline.aim.scale
    assert target and scale and controller.response
    if controller.is_proven and pipeline.estimate.state is not State.LOCKED:
        return Basis.MODEL
    noise_arcsec2 = (target.sigma_px * scale.arcsec_per_px) ** 2 + controller.response.forecast.seeing_arcsec2
    is_on = abs(controller.error_arcsec) < pipeline.settings.laser.divergence_arcsec / 4 + 2 * math.sqrt(noise_arcsec2)
    return pipeline.aim_shift[1] if is_on and controller.is_proven else Basis.SEARCH


def _seek(pipeline: Pipeline, scan: Scan | None) -> Wish | None:
    if pipeline.station.returns and not (scan or pipeline.seeker.is_listening):
        return pipeline.seeker.expected.offset_arcsec(pipeline.last_look) + pipeline.fix_shift_arcsec, Basis.ECHOES
    wish = pipeline.seeker.advance_arcsec(scan)
    return wish and (pipeline.offsets.through_play(wish[0]), wish[1])
