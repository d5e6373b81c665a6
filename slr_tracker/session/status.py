"""What a session says of itself. Nothing here changes it."""

import numpy as np

from slr_tracker.detection.spot import USUAL_WIDTH_PX
from slr_tracker.guidance.seeking.seeker import Origin
from slr_tracker.messages import Json, Mode, iso_time
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.wire.values import named_pair


def describe(pipeline: Pipeline, now_ns: int) -> Json:
    passes, tracker, aim, seeker = pipeline.passes, pipeline.tracker, pipeline.aim, pipeline.seeker
    offsets, known, now_s = pipeline.offsets, pipeline.steering.offset_known, pipeline.timeline.now_s
    progress = pipeline.calibrating.progress(now_s) if pipeline.calibrating else {}
    look, prediction, camera = passes.look(now_ns), None, None
    if look and passes.ephemeris:
        prediction = {
            "name": passes.ephemeris.prediction.name,
            "file": passes.ephemeris.prediction.origin,
            "start": iso_time(passes.ephemeris.prediction.first_ns),
            "end": iso_time(passes.ephemeris.prediction.last_ns),
            "az_deg": round(look.azimuth_deg, 5),
            "el_deg": round(look.elevation_deg, 5),
            "sunlit": look.sunlit,
            "rate_arcsec_s": named_pair(look.rate_arcsec_s),
            "point_ahead_arcsec": named_pair(look.point_ahead_arcsec),
        }
    if tracker:
        full_frame, choice = tracker.full_frame, tracker.choice
        camera = {
            "size_px": list(tracker.shape[::-1]),
            "spot_sigma_px": round(pipeline.estimate.width_px or full_frame.width_px or USUAL_WIDTH_PX, 2),
            "bad_pixels": int(np.count_nonzero(full_frame.sensor.bad)),
            "star_drift_px_s": named_pair(full_frame.field.seen_drift_px_s, "x", "y"),
            "target_picked": choice.picked is not None,
            "objects_rejected": len(choice.rejected),
        }
    beam = {"tip_px": named_pair(aim.beam.tip_px, "x", "y"), "frozen": not aim.beam.following}
    return {
        "camera": camera,
        "aim_is_set": aim.is_set,
        "autonomous": pipeline.settings.guidance.autonomous,
        "beam": beam if pipeline.settings.optics.aim == "beam" else None,
        "prediction": prediction,
        "station": {
            "allows": bool(pipeline.station.expected) and not pipeline.station.inhibit_at(now_s),
            "tells_offset": pipeline.station.tells_offset_at(now_s),
        },
        "echoes": {
            "found": seeker.has_echoes,
            "peak_rate_s": seeker.echoes_s and round(seeker.echoes_s, 1),
            "aim_arcsec": named_pair(seeker.aim_arcsec),
        }
        if seeker.is_listening
        else None,
        "report_problem": pipeline.station.problem,
        "report_problem_age_s": round(now_s - pipeline.station.problem_s, 1) if pipeline.station.problem else None,
        "mount": {
            "wanted_arcsec": named_pair(pipeline.steering.wanted_arcsec),
            "sent_arcsec": named_pair(offsets.sent_arcsec if known else None),
            "held_arcsec": named_pair(offsets.tube_arcsec(now_s) if known else None),
            "delay_s": round(offsets.model.delay_s, 4),
            "lag_s": round(offsets.model.lag_s, 4),
            "play_arcsec": named_pair(offsets.model.play_arcsec),
            "proven": pipeline.controller.trust.proven,
            "flipped": pipeline.controller.trust.flipped,
        },
        "prediction_problem": passes.problem,
        "calibration": pipeline.calibration and pipeline.calibration | progress,
    }


def detections(pipeline: Pipeline) -> list[Json]:
    return [found.as_dict() for found in pipeline.tracker.detections(pipeline.estimate)] if pipeline.tracker else []


def overlay(pipeline: Pipeline) -> Json:
    """What the console draws over the newest frame."""
    scale, look, tracker = pipeline.aim.scale, pipeline.last_look, pipeline.tracker
    directions = {"axis1": scale.to_px(1), "axis2": scale.to_px(1j)} if scale else {}
    if scale and look:
        directions["track"] = scale.to_px(look.rate_arcsec_s)
    elif tracker and (drift_px_s := tracker.full_frame.field.seen_drift_px_s):
        directions["track"] = -drift_px_s
    view = tracker and tracker.view
    rejected_px = (
        [mark.place_at(view.time_s) - view.mount_px for mark in tracker.choice.rejected] if tracker and view else []
    )
    return {
        "aim_is_set": pipeline.aim.is_set,
        "rejected_px": [named_pair(place_px, "x", "y") for place_px in rejected_px],
        "detections": detections(pipeline)[:300],
        "directions": {name: named_pair(way / abs(way), "x", "y") for name, way in directions.items() if way},
        "beam_px": named_pair(pipeline.aim.beam.tip_px if pipeline.settings.optics.aim == "beam" else None, "x", "y"),
    }


def search_map(pipeline: Pipeline) -> tuple[np.ndarray, Json] | None:
    """Where the satellite is believed to be, with columns along the track, and what the console draws over that."""
    seeker = pipeline.seeker
    if not seeker.belief or (chances := seeker.chances()) is None:
        return None
    (middle_arcsec, along), peak = seeker.axes, seeker.peak
    return chances, {
        "cell_arcsec": seeker.belief.grid.cell_arcsec,
        "middle_arcsec": named_pair(middle_arcsec),
        "along": named_pair(along),
        "has_track": pipeline.last_look is not None,
        "is_of_aim": seeker.origin is Origin.CAMERA,
        "divergence_arcsec": pipeline.settings.laser.divergence_arcsec,
        "peak_arcsec": named_pair(peak.place_arcsec, "along", "cross") if peak.share else None,
        "peak_share": round(peak.share, 3),
    }


def pointing_used(pipeline: Pipeline) -> tuple[str | None, complex | None]:
    """While armed, until the satellite is found: what says where to look for it, and where that is."""
    expected = pipeline.seeker.expected
    if pipeline.passes.is_found or pipeline.steering.mode is Mode.WATCH or not expected.source:
        return None, None
    return expected.source, None if expected.source == "none" else complex(expected.offset_arcsec(pipeline.last_look))
