"""Choose what leaves the real-time loop for the recorder and the console. All of it waits until the message is out."""

import operator
import time
from typing import Any

import numpy as np

from slr_tracker.daemon.line import Line
from slr_tracker.detection.imaging.tiles import window_around
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.messages import Counts, Frame, Json, State
from slr_tracker.records.telemetry import STAMP_PX, Begin, End, Preview, Save, SearchMap, Sent
from slr_tracker.session.entry import Entry
from slr_tracker.session.session import Session
from slr_tracker.session.status import overlay, pointing_used, search_map
from slr_tracker.wire.message import Message

_PREVIEW_EVERY_S, _PREVIEW_PX_PER_S, _WATCH_S = 0.095, 25e6, 3.0
_MAP_EVERY_S = 0.3
_PAUSE_S, _AFTER_LOSS_S = 10.0, 3.0
_STRETCH_BYTES = 256e6
_BACKLOG_BYTES = 128e6


class Telemetry:
    def __init__(self, line: Line, session: Session) -> None:
        self._line, self._session, self._pipeline = line, session, session.pipeline
        self._batch: list[Any] = []
        self._demanded = False
        self._open = self._saving = False
        """Whether entries are being sent, and whether they are being written."""
        self._begun_s = self._frame_s = self._seen_s = self._previewed_s = self._watched_s = self._rest_until_s = -1e9
        self._stretch_bytes = self._begun_pass = 0
        self._counts, self._follows_end, self._mapped_s = session.pipeline.counts, False, 0.0

    @property
    def _is_always(self) -> bool:
        return self._pipeline.settings.recording.when == "always"

    def describe_recording(self) -> Json:
        return {"demanded": self._cause() == "on-demand", "when": self._pipeline.settings.recording.when}

    def put(self, item: Any) -> None:
        self._batch.append(item)

    def flush(self) -> None:
        now_s = time.monotonic()
        if now_s - self._watched_s < _WATCH_S and now_s - self._mapped_s > _MAP_EVERY_S:
            self._mapped_s = now_s
            if believed := search_map(self._pipeline):
                self.put(SearchMap(*believed))
        if self._open and now_s - self._frame_s > max(_PAUSE_S, self._pipeline.clock.patience_s):
            if self._begun_pass == self._pipeline.passes.pass_id:
                self._save("lost-lock")
            self._end()
        batch, self._batch = self._batch, []
        if not all(map(self._line.send, batch)) and self._open:
            self._end(lost=True)

    def watch(self) -> None:
        """Somebody wants pictures for the next few seconds."""
        self._watched_s = time.monotonic()

    def record(self, wanted: bool) -> None:
        self._demanded, self._rest_until_s = wanted and not self._is_always, 0.0
        if not wanted and self._cause() is None:
            self._end()

    def rest(self, duration_s: float) -> None:
        """The recorder cannot go on for now."""
        self._end()
        self._rest_until_s = time.monotonic() + duration_s

    def note(self, entry: Entry, message: Message | None = None, latency_ms: float | None = None) -> None:
        """An entry that has been applied, and the message that answered it."""
        if self._open and entry.pixels is not None and self._line.waiting_bytes > _BACKLOG_BYTES:
            self._end(lost=True)
        if self._open:
            self._stretch_bytes += 0 if entry.pixels is None else entry.pixels.nbytes
            self.put(entry._replace(sent_ns=message.sent_ns if message else None))
        self._follows_end |= entry.name == "pass/end"
        if message:
            self.put(self._described(message, entry.pixels, latency_ms))

    def _described(self, message: Message, pixels: np.ndarray | None, latency_ms: float | None) -> Sent:
        pipeline, stamp, error_arcsec = self._pipeline, None, None
        if message.target and pixels is not None:
            aim, target = pipeline.aim, message.target
            stamp = pixels[window_around(pixels.shape, target.x, target.y, STAMP_PX)].astype(np.float32)
            stamp = stamp if stamp.size == STAMP_PX**2 else None
            if aim.scale and aim.is_set and message.error_px is not None:
                error_arcsec = abs(aim.scale.to_sky(message.error_px))
        counts = Counts._make(map(operator.sub, pipeline.counts, self._counts, strict=True))
        found = bool(pipeline.seeker.has_echoes) if pipeline.seeker.is_listening or counts.span_s else None
        follows_end, self._follows_end, self._counts = self._follows_end, False, pipeline.counts
        echoes = counts if counts.span_s else None, found
        return Sent(message, latency_ms, error_arcsec, stamp, *echoes, *pointing_used(pipeline), follows_end)

    def before_frame(self) -> None:
        """With no target there is no correction to delay, so a recording need not miss its first frame."""
        self._frame_s = time.monotonic()
        if not self._open and self._pipeline.estimate.target is None:
            self._arrange()

    def after_echoes(self) -> None:
        """With no frames, it is the echoes that a recording holds."""
        self._frame_s = time.monotonic()
        if self._cause() or self._open:
            self._arrange()

    def after_frame(self, frame: Frame) -> None:
        now_s, answer = time.monotonic(), self._session.message
        self._arrange()
        every_s = max(_PREVIEW_EVERY_S, frame.pixels.size / _PREVIEW_PX_PER_S)
        due = now_s - self._watched_s < _WATCH_S and now_s - self._previewed_s > every_s
        if due and answer and self._line.waiting_bytes < _BACKLOG_BYTES / 2:
            self._previewed_s = max(self._previewed_s + every_s, now_s - every_s / 2)
            self.put(Preview(frame.pixels, answer.as_dict() | overlay(self._pipeline) | {"bottom_up": frame.bottom_up}))

    def _cause(self) -> str | None:
        return "always" if self._is_always else "on-demand" if self._demanded else None

    def _arrange(self) -> None:
        now_s, pipeline, cause = time.monotonic(), self._pipeline, self._cause()
        wanted, state = pipeline.settings.recording, pipeline.estimate.state
        if now_s < self._rest_until_s:
            return
        if cause:
            # A quarter of the budget at most, so that there is always an older one to delete.
            full = self._stretch_bytes > wanted.budget_gb * 1e9 / 4
            if self._saving and (full or self._begun_pass != pipeline.passes.pass_id):
                self._end()
            if not self._open:
                self._begin()
            self._save(cause)
        elif wanted.when != "lost-lock":
            self._end()
        elif state is State.LOCKED:
            self._seen_s = now_s
            stale = now_s - self._begun_s > wanted.before_loss_s or self._stretch_bytes > _STRETCH_BYTES
            if self._saving:
                self._end()
            if not self._open or stale:
                self._begin()
        elif self._open:
            ended = self._begun_pass != pipeline.passes.pass_id
            if state is State.COASTING and self._stretch_bytes < 2 * _STRETCH_BYTES:
                self._seen_s = now_s
            elif not ended:
                self._save("lost-lock")
            if ended or now_s - self._seen_s > _AFTER_LOSS_S:
                self._end()

    def _begin(self) -> None:
        session, passes = self._session, self._pipeline.passes
        assert session.message is not None
        about = session.settings.model_dump(mode="json"), self._pipeline.sensor, session.message
        orbits = Catalogue((passes.ephemeris.prediction,) if passes.ephemeris else ())
        self.put(Begin(session.take_checkpoint(), *about, orbits, session.network.sha256))
        self._open, self._begun_s, self._begun_pass, self._stretch_bytes = True, time.monotonic(), passes.pass_id, 0

    def _save(self, cause: str) -> None:
        if not self._saving:
            self._saving = True
            self.put(Save(cause))

    def _end(self, lost: bool = False) -> None:
        if self._open:
            self._open = self._saving = False
            self.put(End(lost))
        if lost:
            self._rest_until_s = time.monotonic() + _PAUSE_S
