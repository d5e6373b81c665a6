"""What follows from a report of the station."""

from slr_tracker.messages import InhibitReason, Mode, Reason
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.wire.report import Report

_PADDLE = InhibitReason(Reason.PADDLE, "the operator has moved the paddle; resume, or keep the move as trim")
_NOT_FOLLOWING = InhibitReason(Reason.NOT_FOLLOWING, "the offset that the station reports is not the one commanded")
_ECHOES = InhibitReason(Reason.ECHOES, "the scan has stopped where echoes came; resume to guide")


def hear(pipeline: Pipeline, report: Report) -> None:
    station, steering, passes = pipeline.station, pipeline.steering, pipeline.passes
    time_s = pipeline.timeline.seconds(report.time_ns)
    if not station.is_fresh(time_s, pipeline.timeline.now_s):
        # Too old or too early to say that all is well, but never too old to say stop.
        station.inhibited |= bool(report.inhibit)
        return
    was_tracking, slewed, news = station.tracking, station.has_slewed(report, time_s), station.is_news(report)
    paddle_moved = station.has_paddle_moved(report)
    station.hear(report, time_s)
    if report.target_id is not None and not passes.is_on(report.target_id):
        pipeline.begin_pass(report.target_id)
    elif slewed or (was_tracking and not station.tracking):
        pipeline.begin_pass(passes.target_id)
    elif station.tracking and not was_tracking:
        pipeline.forget_target()
        passes.arrive(pipeline.now_ns)
    if news:
        pipeline.controller.rebase()
    if paddle_moved:
        steering.hold(_PADDLE)
    if station.returns and steering.mode is Mode.SCAN:
        steering.hold(_ECHOES)
        steering.go_to(pipeline.offsets.mean_arcsec(time_s))
    at_rest = time_s - steering.steered_s > pipeline.offsets.settling_s + 0.5
    if station.update_following_error(report, time_s, at_rest) and steering.mode is not Mode.WATCH:
        steering.disarm(_NOT_FOLLOWING)
    if report.applied_arcsec is not None:
        pipeline.know_offset()
