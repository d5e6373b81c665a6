"""The daemon's pipeline over frames on disk, on the frames' own clock."""

import logging
from collections.abc import Iterator
from pathlib import Path

from slr_tracker.config.settings import Settings, merged
from slr_tracker.errors import Refusal
from slr_tracker.messages import Message
from slr_tracker.session import commands
from slr_tracker.session.loading import build_pipeline, load_station_network
from slr_tracker.session.orbit_files import Catalogue
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.sources.files import frame_files, read_pictures
from slr_tracker.sources.picture import Picture

log = logging.getLogger(__name__)
_ASSUMED_INTERVAL_S = 0.1


def replay(path: Path, settings: Settings) -> Iterator[Message]:
    files, settings = frame_files(path), merged(settings, {"station": {"address": None}})
    network = load_station_network(settings)
    pipeline = build_pipeline(settings, network, mount_follows=False)
    number, now_ns, refusals = 0, None, []
    for file in files:
        try:
            for picture in read_pictures(file):
                starting, now_ns = now_ns is None, _arrival_ns(picture, now_ns)
                if starting:
                    _start(pipeline, now_ns)
                yield pipeline.step(picture.as_frame(number, now_ns), now_ns)
                pipeline.catch_up()
                number += 1
        except Refusal as refusal:
            refusals.append(str(refusal) if str(file) in str(refusal) else f"{file}: {refusal}")
            number += 1
            if len(refusals) == len(files) == number:
                raise Refusal(refusals[-1]) from None
            log.warning("skipped a bad frame (%d so far): %s", len(refusals), refusals[-1])


def _arrival_ns(picture: Picture, previous_ns: int | None) -> int:
    """At the end of the exposure. Frames without a usable time follow at a steady pace."""
    end_ns = None if picture.stamp_ns is None else picture.stamp_ns + round(picture.exposure_s * 1e9)
    if end_ns is not None and (previous_ns is None or end_ns > previous_ns):
        return end_ns
    return (previous_ns or 0) + round((picture.exposure_s or _ASSUMED_INTERVAL_S) * 1e9)


def _start(pipeline: Pipeline, now_ns: int) -> None:
    orbits = pipeline.settings.orbits
    pipeline.passes.target_id = orbits.target
    if orbits.target and orbits.path:
        prediction = Catalogue([Path(orbits.path)]).find(orbits.target, now_ns, pipeline.settings)
        if isinstance(prediction, str):
            log.warning("going on without a prediction: %s", prediction)
        commands.use_prediction(pipeline, now_ns, pipeline.passes.pass_id, prediction)
    if pipeline.settings.guidance.start_armed:
        commands.arm_at_start(pipeline)
