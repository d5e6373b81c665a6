"""What follows from a report of the station."""

from typing import Any

from slr_tracker.guidance.phases import Event, Phase
from slr_tracker.guidance.station import Sender
from slr_tracker.messages import Basis, Counts, InhibitReason, Reason
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.wire.report import Report, read_report

_PADDLE = InhibitReason(Reason.PADDLE, "the operator has moved the paddle; resume, or keep the move as trim")
_NOT_FOLLOWING = InhibitReason(Reason.NOT_FOLLOWING, "the offset that the station reports is not the one commanded")
_ECHOES = InhibitReason(Reason.ECHOES, "the scan has stopped where echoes came; resume to guide")
_SAME_ARCSEC = 0.2


def hear(pipeline: Pipeline, said: Any, address: str | None) -> None:
    station, (report, problems) = pipeline.station, read_report(said)
    sender = station.senders.setdefault(address or next(iter(station.expected), ""), Sender())
    station.note_problem("; ".join(problems.values()), pipeline.timeline.now_s)
    if report and station.is_fresh(
        sender, time_s := pipeline.timeline.seconds(report.time_ns), pipeline.timeline.now_s
    ):
        _follow(pipeline, sender, report, time_s)
    elif report and report.inhibit:
        # Too old or too early to say that all is well, but never too old to say stop.
        sender.inhibited = True
    if not report or problems.keys() & {"inhibit", "tracking"}:
        sender.unreadable = station.problem
        if isinstance(said, dict) and said.get("inhibit") not in (None, False):
            sender.inhibited = True


def _takes_new_target(pipeline: Pipeline, sender: Sender, target_id: str | None) -> bool:
    """Where senders disagree the newest change holds, or each report would begin a pass."""
    station, passes = pipeline.station, pipeline.passes
    is_repeated, sender.target_id = target_id == sender.target_id, target_id or sender.target_id
    if target_id is None or passes.is_on(target_id):
        return False
    if is_repeated and any(s.target_id and passes.is_on(s.target_id) for s in station.senders.values()):
        problem = f"target_id: one sender names {target_id!r}, and another {passes.target_id!r}"
        station.note_problem(problem, pipeline.timeline.now_s)
        return False
    return True


def _follow(pipeline: Pipeline, sender: Sender, report: Report, time_s: float) -> None:
    station, steering, passes, offsets = pipeline.station, pipeline.steering, pipeline.passes, pipeline.offsets
    had_returns = station.returns
    was_tracking, slewed, paddle_moved = (
        station.tracking,
        station.has_slewed(report, time_s),
        station.has_paddle_moved(report),
    )
    if station.manual_arcsec is None and report.manual_arcsec:
        # The first word on the paddle tells where it is, and not that it has moved.
        pipeline.controller.forget_target()
    if _takes_new_target(pipeline, sender, report.target_id):
        pipeline.begin_pass(report.target_id)
    elif slewed or (was_tracking and report.tracking is False):
        pipeline.begin_pass(passes.target_id)
    elif report.tracking and not sender.tracking:
        pipeline.forget_target()
        passes.arrive(pipeline.now_ns)
        pipeline.expect_anew()
    station.hear(sender, report, time_s, passes.look(report.time_ns))
    if paddle_moved:
        # Attended, the next pass ends this hold. Unattended, only a person does.
        steering.handle(
            Event.HOLD if pipeline.settings.guidance.autonomous and steering.phase is not Phase.HELD else Event.PAUSE,
            _PADDLE,
        )
    if (echoes := report.echoes) and station.tracking:
        start_s, end_s = map(pipeline.timeline.seconds, (echoes.start_ns, echoes.end_ns))
        if cause := pipeline.seeker.hear(start_s, end_s, echoes.count, echoes.noise, pipeline.timeline.now_s):
            station.note_problem(f"echoes: {cause}", pipeline.timeline.now_s)
        else:
            count, noise, span_s = pipeline.counts
            pipeline.counts = Counts(count + echoes.count, noise + echoes.noise, span_s + end_s - start_s)
    elif station.returns and not pipeline.seeker.is_listening:
        # A flag says nothing of the peak, so the search just stops.
        if not had_returns:
            pipeline.expect_at(offsets.motor_arcsec(time_s))
        if steering.phase is Phase.SCANNING and pipeline.settings.guidance.autonomous:
            steering.handle(Event.LOCK)
        elif steering.phase is Phase.SCANNING:
            steering.handle(Event.PAUSE, _ECHOES)
            steering.go_to(offsets.motor_arcsec(time_s), Basis.ECHOES)
    if (applied := report.applied_arcsec) is None:
        return
    if (
        time_s - steering.steered_s > offsets.model.settling_s + 0.5
        and abs(applied - offsets.sent_arcsec) > _SAME_ARCSEC
    ):
        # Steering starts again from where the mount is, so that it does not jump.
        pipeline.assume_offset(applied)
    pipeline.know_offset()
    if (
        not pipeline.controller.trust.note_following(applied, report.setpoint, time_s)
        and steering.phase is not Phase.DISARMED
    ):
        steering.handle(Event.DISARM, _NOT_FOLLOWING)
