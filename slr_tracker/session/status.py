"""The figures behind GET /api/v1/status."""

from collections import deque
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np

from slr_tracker.detection.spot import USUAL_WIDTH_PX
from slr_tracker.errors import Refusal
from slr_tracker.messages import AXES, Message, iso_time, named_pair
from slr_tracker.session.pipeline import Pipeline

_RATE_FRAMES = 32


class Meter:
    def __init__(self) -> None:
        self._count = 0
        self._arrivals_ns: deque[int] = deque(maxlen=_RATE_FRAMES)
        self._latencies_ms = np.zeros((2, 1000))

    def add(self, arrived_ns: int, answer: Message, sent_ns: int) -> float:
        """Returns the latency from arrival, in milliseconds."""
        since_ns = sent_ns - arrived_ns, sent_ns - (answer.exposed_ns or arrived_ns)
        self._latencies_ms[:, self._count % self._latencies_ms.shape[1]] = np.divide(since_ns, 1e6)
        self._arrivals_ns.append(arrived_ns)
        self._count += 1
        return since_ns[0] / 1e6

    def read(self, now_ns: int) -> dict[str, Any]:
        rate_hz, arrivals = 0.0, self._arrivals_ns
        if len(arrivals) > 1 and arrivals[-1] > arrivals[0]:
            interval_ns = (arrivals[-1] - arrivals[0]) / (len(arrivals) - 1)
            rate_hz = 1e9 / interval_ns if now_ns - arrivals[-1] < max(3 * interval_ns, 1e9) else 0.0
        latency: dict[str, Any] = {}
        for name, row in zip(
            ("from_arrival", "from_exposure"), np.sort(self._latencies_ms[:, : self._count]), strict=True
        ):
            latency[name] = {f"p{p}": round(float(row[len(row) * p // 100]), 3) if len(row) else None for p in (50, 99)}
        return {"frames": {"processed": self._count, "rate_hz": round(rate_hz, 2)}, "latency_ms": latency}


def describe(pipeline: Pipeline, now_ns: int) -> dict[str, Any]:
    passes, tracker, aim = pipeline.passes, pipeline.tracker, pipeline.aim
    look, prediction, camera = None, None, None
    with suppress(Refusal):
        # On a copy, since a replay must find the pipeline as it was, whoever has looked at it.
        look = copy(passes.ephemeris).look(now_ns) if passes.ephemeris else None
    if look and passes.ephemeris:
        prediction = {
            "name": passes.ephemeris.prediction.name,
            "file": passes.ephemeris.prediction.origin,
            "start": iso_time(passes.ephemeris.prediction.first_ns),
            "az_deg": round(look.azimuth_deg, 5),
            "el_deg": round(look.elevation_deg, 5),
            "sunlit": look.sunlit,
            "rate_arcsec_s": named_pair(AXES, look.rate_arcsec_s),
            "point_ahead_arcsec": named_pair(AXES, look.point_ahead_arcsec),
        }
    if tracker:
        survey, choice = tracker.full_frame, tracker.choice
        stars = survey.field.seen_drift_px_s
        camera = {
            "size_px": tracker.shape[::-1],
            "spot_sigma_px": round(pipeline.estimate.width_px or survey.width_px or USUAL_WIDTH_PX, 2),
            "bad_pixels": int(np.count_nonzero(survey.sensor.bad)),
            "star_drift_px_s": named_pair(("x", "y"), stars),
            "target_picked": choice.picked is not None,
            "objects_rejected": len(choice.rejected),
        }
    beam = {"tip_px": named_pair(("x", "y"), aim.beam.tip_px), "frozen": not aim.beam.following}
    return {
        "camera": camera,
        "beam": beam if pipeline.settings.optics.aim == "beam" else None,
        "prediction": prediction,
        "prediction_problem": passes.problem,
        "calibration": pipeline.calibration,
    }
