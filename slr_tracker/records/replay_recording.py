"""Replay a recording: the same entries, applied to the same session, give the same messages."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from slr_tracker.config.settings import merged, validate
from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.messages import Json, State, offset_of
from slr_tracker.records import format1
from slr_tracker.records.recording import (
    SENSOR_FILES,
    code_fingerprint,
    frame_file,
    read_about,
    read_checkpoint,
    read_journal,
)
from slr_tracker.session.entry import Entry
from slr_tracker.session.loading import load_network, load_sensor
from slr_tracker.session.saved_state import SavedState
from slr_tracker.session.session import Session
from slr_tracker.sources.files import read_pictures
from slr_tracker.wire.message import Message
from slr_tracker.wire.values import checked

log = logging.getLogger(__name__)

_DECIDING = ("source", "camera", "detector", "tracking", "optics", "mount", "guidance", "laser")


class RecordingReplay:
    def __init__(self, folder: Path, changes: Json) -> None:
        """`changes` are settings that hold throughout, in place of the recorded ones."""
        self._folder, self._about, self.compared = folder, (about := read_about(folder)), Comparison()
        self._changes = {section: values for section, values in changes.items() if section in _DECIDING}
        recorded, last = validate(about["settings"]), checked(Message, about["message"], f"{folder}: message")
        settings = merged(recorded, self._changes)
        sensor = SensorCorrections(**{name: self._read(f) for name, f in SENSOR_FILES.items() if (folder / f).exists()})
        if any(getattr(settings.camera, key) != getattr(recorded.camera, key) for key in ("dark", "flat", "mask")):
            sensor = load_sensor(settings)
        orbits = format1.migrate_orbits(about.get("prediction")) if about["format"] == 1 else about.get("orbits")
        network, catalogue = load_network(settings), checked(Catalogue, orbits, f"{folder}: orbits")
        self._session = Session(
            recorded, saved=SavedState(running=True), run=last.run, network=network, sensor=sensor, catalogue=catalogue
        )
        try:
            if about.get("code_sha256") != code_fingerprint():
                raise Refusal("another release of slr-tracker wrote it")
            self._session.restore(read_checkpoint(folder))
        except Refusal as refusal:
            log.warning(
                "no checkpoint can be used (%s), so the tracker starts afresh and its first decisions will differ",
                refusal,
            )
            self._session.go_on_from(last)
        self._session.pipeline.configure(self._changes)

    def _read(self, name: str) -> np.ndarray:
        return next(read_pictures(self._folder / name)).levelled()

    def messages(self) -> Iterator[Message]:
        """One for each frame and, while there are none, each that steers."""
        session, frames, ours, lines = self._session, 0, None, read_journal(self._folder)
        try:
            for line in format1.migrate_journal(lines) if self._about["format"] == 1 else lines:
                if "sent" not in line:
                    name, pixels = line["do"], self._read(frame_file(frames)) if line["do"] == "frame" else None
                    entry = Entry(name, int(line["ns"]), line["with"], line.get("who"), pixels, line.get("sent_ns"))
                    frames, ours = frames + (name == "frame"), None
                    # What was refused then is refused now.
                    with suppress(Refusal):
                        ours = session.apply(entry)
                    if name == "config":
                        session.pipeline.configure(self._changes)
                elif ours:
                    said, theirs = ours.as_dict(), line["sent"]
                    self.compared.add(said, theirs)
                    if theirs["offset_arcsec"] not in (None, said["offset_arcsec"]):
                        session.overrule(offset_of(theirs))
                    if ours.frame is not None or (ours.valid and ours.state is State.NO_FRAMES):
                        yield ours
        except KeyError, TypeError, ValueError, AttributeError, OverflowError:
            raise Refusal(f"{self._folder}: its journal has an entry that cannot be understood") from None
        # A recording that a crash has ended does not say how many frames it has.
        if frames < self._about.get("frames", 1):
            raise Refusal(f"{self._folder}: its journal is cut short after {frames} frames")


class Comparison:
    def __init__(self) -> None:
        self.messages = self.differing = 0
        self._counts = {"locked": [0, 0], "valid": [0, 0]}
        self._first: str | None = None
        self._apart_arcsec = 0.0

    def add(self, ours: Json, theirs: Json) -> None:
        self.messages += 1
        if keys := [key for key in theirs if ours.get(key) != theirs[key] and key != "seq"]:
            self.differing += 1
            self._first = self._first or f"{theirs['sent']} in {', '.join(keys)}"
        for side, message in enumerate((ours, theirs)):
            self._counts["locked"][side] += message["state"] == "locked"
            self._counts["valid"][side] += message["valid"]
        if ours["valid"] and theirs["valid"]:
            self._apart_arcsec = max(self._apart_arcsec, abs(offset_of(ours) - offset_of(theirs)))

    def __str__(self) -> str:
        if not self.differing:
            return f"all {self.messages} messages are as recorded"
        counts = "; ".join(f"{name} {now}, recorded {then}" for name, (now, then) in self._counts.items())
        return (
            f"{self.differing} of {self.messages} messages differ from the recording, first at {self._first}; "
            f"{counts}; offsets at most {self._apart_arcsec:.2f} arcseconds apart"
        )
