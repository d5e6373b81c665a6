"""Everything that the tracker has in view, as detections."""

import math

from slr_tracker.messages import Detection, Target
from slr_tracker.tracking.identity import Identity
from slr_tracker.tracking.tracker import Tracker


def list_detections(tracker: Tracker, target: Target | None) -> list[Detection]:
    """In pixels of the newest frame: the target first, then what the newest survey has judged."""
    view, survey, lock = tracker.view, tracker.search.survey, tracker.lock
    if view is None or survey.saturated:
        return []
    found = []
    if target and lock and lock.sure:
        size = lock.verdict.width_px, lock.verdict.height_px
        found.append(Detection(target.x, target.y, *size, target.score, "point", target.snr, "target"))
    since_s = view.time_s - survey.time_s
    for candidate in tracker.search.candidates:
        path, verdict = candidate.path, candidate.verdict
        if candidate.real and verdict:
            x, y = (path.place_px + path.velocity_px_s * since_s - view.mount_px).tolist()
            motion = {Identity.SATELLITE: "other", Identity.STAR: "star"}.get(candidate.identity, "undecided")
            found.append(Detection(x, y, verdict.width_px, verdict.height_px, verdict.score, "point", path.snr, motion))
    followed = list(found)
    for n, verdict in enumerate(survey.verdicts):
        if verdict is None or verdict.score < tracker.settings.detector.min_score:
            continue
        is_star, drift_px_s = survey.is_star[n], survey.field.velocity_px_s
        moved_px = drift_px_s * since_s if is_star and drift_px_s is not None else 0
        x, y = (survey.blobs.places_px[n] + moved_px - view.mount_px).tolist()
        if all(math.hypot(x - other.x, y - other.y) > 2 * survey.width_px for other in followed):
            size, motion = (verdict.width_px, verdict.height_px), "star" if is_star else "undecided"
            found.append(Detection(x, y, *size, verdict.score, verdict.kind, float(survey.blobs.snr[n]), motion))
    return found
