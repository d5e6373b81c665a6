"""Replay a recording: the same entries, applied to the same pipeline, give the same messages."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from slr_tracker.config.settings import merged, validate
from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.errors import Refusal
from slr_tracker.guidance.response import ResponseEstimate
from slr_tracker.messages import Entry, Frame, Message, parse_time
from slr_tracker.records.recording import SENSOR_FILES, STATE, Json, decode, frame_file, read_about, read_journal
from slr_tracker.records.state import code_fingerprint, thaw
from slr_tracker.session import commands
from slr_tracker.session.journal import ARITHMETIC_ERRORS, apply
from slr_tracker.session.loading import load_sensor, load_station_network
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.sources.files import read_pictures

log = logging.getLogger(__name__)
_DECIDING = ("source", "camera", "detector", "tracking", "optics", "mount", "guidance")


class RecordingReplay:
    def __init__(self, folder: Path, changes: Json) -> None:
        """`changes` are settings that hold throughout, in place of the recorded ones."""
        self._folder, self._about = folder, read_about(folder)
        self._changes = {section: values for section, values in changes.items() if section in _DECIDING}
        recorded = validate(self._about["settings"])
        settings = merged(recorded, self._changes)
        network = load_station_network(settings)
        sensor = SensorCorrections(**{name: self._read(f) for name, f in SENSOR_FILES.items() if (folder / f).exists()})
        if any(getattr(settings.camera, key) != getattr(recorded.camera, key) for key in ("dark", "flat", "mask")):
            sensor = load_sensor(settings)
        try:
            if self._about["code_sha256"] != code_fingerprint():
                raise Refusal("another release of slr-tracker made this recording")
            self._pipeline: Pipeline = thaw(folder / STATE, network, recorded, sensor)
        except Refusal as refusal:
            log.warning("%s, so the tracker starts afresh and its first decisions will differ", refusal)
            self._pipeline = Pipeline(recorded, network, self._about["message"]["run"], sensor)
            self._start_afresh()
        if settings != recorded:
            self._pipeline.configure(settings)
        self.compared = Comparison()

    def _read(self, name: str) -> Any:
        return next(read_pictures(self._folder / name)).levelled()

    def _start_afresh(self) -> None:
        pipeline, last = self._pipeline, self._about["message"]
        pipeline.passes.pass_id, pipeline.passes.target_id = last["pass_id"], last["target_id"]
        prediction = decode(self._about["prediction"], pipeline.settings)
        commands.use_prediction(pipeline, parse_time(last["sent"]), last["pass_id"], prediction)
        pipeline.offsets.assume(_offset(last) or 0j)
        if last["mode"] != "watch":
            commands.arm_at_start(pipeline)
            pipeline.controller.response = ResponseEstimate(trusted=True)
        if last["mode"] not in ("watch", "guide"):
            pipeline.steering.hold()

    def messages(self) -> Iterator[Message]:
        """One for each frame."""
        pipeline, frames, ours = self._pipeline, 0, None
        for line in read_journal(self._folder):
            if "sent" not in line:
                entry = self._entry(line, frames)
                frames += entry.name == "observe"
                # What failed then fails now, and the journal goes on with what the daemon did about it.
                with suppress(Refusal, *ARITHMETIC_ERRORS):
                    ours = apply(pipeline, entry)
                if entry.name == "configure" and self._changes:
                    pipeline.configure(merged(pipeline.settings, self._changes))
            elif ours:
                said, theirs = ours.as_dict(), line["sent"]
                self.compared.add(said, theirs)
                if said["offset_arcsec"] != theirs["offset_arcsec"] and (sent := _offset(theirs)) is not None:
                    # The frames show a mount that obeyed the recorded offsets, whatever we would send now.
                    pipeline.offsets.overrule(pipeline.timeline.advance_s(ours.sent_ns), sent)
                if ours.frame is not None:
                    yield ours

    def _entry(self, line: Json, frames: int) -> Entry:
        try:
            name = line["do"]
            arguments = line["with"] if name == "configure" else decode(line["with"], self._pipeline.settings)
            if name == "observe":
                arguments = {"frame": Frame(self._read(frame_file(frames)), **arguments)}
            elif name not in ("message", "catch_up") and getattr(commands, name).__module__ != commands.__name__:
                raise KeyError(name)
            return Entry(name, int(line["ns"]), arguments)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise Refusal(f"{self._folder}: its journal has an entry that cannot be understood") from None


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
            self._apart_arcsec = max(
                self._apart_arcsec, math.dist(*(m["offset_arcsec"].values() for m in (ours, theirs)))
            )

    def __str__(self) -> str:
        if not self.differing:
            return f"all {self.messages} messages are as recorded"
        counts = "; ".join(f"{name} {now}, recorded {then}" for name, (now, then) in self._counts.items())
        return (
            f"{self.differing} of {self.messages} messages differ from the recording, first at {self._first}; "
            f"{counts}; offsets at most {self._apart_arcsec:.2f} arcseconds apart"
        )


def _offset(message: Json) -> complex | None:
    return message["offset_arcsec"] and complex(*message["offset_arcsec"].values())
