"""A session over frames on disk, on the frames' own clock."""

import logging
from collections.abc import Iterator
from pathlib import Path

from slr_tracker.config.settings import Settings, merged
from slr_tracker.errors import Refusal
from slr_tracker.session.entry import Entry
from slr_tracker.session.session import Session
from slr_tracker.sources.files import frame_files, read_pictures
from slr_tracker.sources.picture import Picture
from slr_tracker.wire.message import Message

log = logging.getLogger(__name__)
_ASSUMED_INTERVAL_S = 0.1


def replay(path: Path, settings: Settings) -> Iterator[Message]:
    files, session = (
        frame_files(path),
        Session(merged(settings, {"station": {"address": None, "more_addresses": None}}), mount_follows=False),
    )
    number, now_ns, refusals, problem = 0, None, [], None
    for file in files:
        try:
            for picture in read_pictures(file):
                now_ns = _arrival_ns(picture, now_ns)
                yield session.answer(Entry.of(picture.as_frame(number, now_ns), now_ns))
                number += 1
                if not problem and settings.orbits.path and (problem := session.pipeline.passes.problem):
                    log.warning("going on without a prediction: %s", problem)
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
