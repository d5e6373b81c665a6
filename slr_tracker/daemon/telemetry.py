"""Choose what leaves the real-time loop for the recorder and the console. All of it waits until the message is out."""

import time
from copy import copy
from typing import Any

import numpy as np

from slr_tracker.daemon.feed import FeedSender
from slr_tracker.detection.imaging.tiles import window_around
from slr_tracker.guidance.orbits.ephemeris import Ephemeris
from slr_tracker.messages import Entry, Frame, Message, State
from slr_tracker.records.state import freeze
from slr_tracker.records.telemetry import STAMP_PX, Begin, End, Preview, Save, Sent
from slr_tracker.session.pipeline import Pipeline

_PREVIEW_EVERY_S, _PREVIEW_PX_PER_S, _WATCH_S = 0.095, 25e6, 3.0
_PAUSE_S, _AFTER_LOSS_S = 10.0, 3.0
_STRETCH_BYTES = 256e6
_BACKLOG_BYTES = 128e6


class Telemetry:
    def __init__(self, feed: FeedSender, pipeline: Pipeline, model_sha256: str) -> None:
        self._feed, self._pipeline, self._model_sha256 = feed, pipeline, model_sha256
        self._batch: list[Any] = []
        self._batch_bytes = 0
        self.demanded = False
        self._open = self._saving = False
        """Whether entries are being sent, and whether they are being written."""
        self._begun_s = self._frame_s = self._seen_s = self._previewed_s = self._watched_s = self._rest_until_s = -1e9
        self._stretch_bytes = self._begun_pass = 0
        self._message: Message | None = None

    def put(self, item: Any, size_bytes: int = 0) -> None:
        self._batch.append(item)
        self._batch_bytes += size_bytes

    def flush(self) -> None:
        if self._open and time.monotonic() - self._frame_s > max(_PAUSE_S, self._pipeline.clock.patience_s):
            if self._begun_pass == self._pipeline.passes.pass_id:
                self._save("lost-lock")
            self._end()
        if self._batch:
            sent = self._feed.put(self._batch, self._batch_bytes)
            self._batch, self._batch_bytes = [], 0
            if self._open and not sent:
                self._end(lost=True)

    def watch(self) -> None:
        """Somebody wants pictures for the next few seconds."""
        self._watched_s = time.monotonic()

    def record(self, wanted: bool) -> None:
        self.demanded, self._rest_until_s = wanted, 0.0
        if not wanted and self._cause() is None:
            self._end()

    def rest(self, duration_s: float) -> None:
        """The recorder cannot go on for now."""
        self._end()
        self._rest_until_s = time.monotonic() + duration_s

    def note(self, entry: Entry) -> None:
        """Call before the entry is applied."""
        if not self._open:
            return
        size_bytes = entry.arguments["frame"].pixels.nbytes if entry.name == "observe" else 0
        if size_bytes and self._feed.waiting_bytes > _BACKLOG_BYTES:
            self._end(lost=True)
            return
        self._stretch_bytes += size_bytes
        arguments = {key: copy(v) if isinstance(v, Ephemeris) else v for key, v in entry.arguments.items()}
        self.put(entry._replace(arguments=arguments), size_bytes)

    def sent(self, message: Message, frame: Frame | None, latency_ms: float | None) -> None:
        self._message, target, scale = message, message.target, self._pipeline.aim.scale
        stamp = error_arcsec = None
        if frame and target:
            if scale and message.aim_px is not None:
                error_arcsec = abs(scale.to_sky(complex(target.x, target.y) - message.aim_px))
            stamp = frame.pixels[window_around(frame.pixels.shape, target.x, target.y, STAMP_PX)].astype(np.float32)
        self.put(
            Sent(message, latency_ms, error_arcsec, stamp if stamp is not None and stamp.size == STAMP_PX**2 else None)
        )

    def before_frame(self) -> None:
        """With no target there is no correction to delay, so a recording need not miss its first frame."""
        self._frame_s = time.monotonic()
        if not self._open and self._pipeline.estimate.target is None:
            self._arrange()

    def after_frame(self, frame: Frame, answer: Message) -> None:
        now_s, pipeline = time.monotonic(), self._pipeline
        self._arrange()
        every_s = max(_PREVIEW_EVERY_S, frame.pixels.size / _PREVIEW_PX_PER_S)
        due = now_s - self._watched_s < _WATCH_S and now_s - self._previewed_s > every_s
        if due and pipeline.tracker and self._feed.waiting_bytes < _BACKLOG_BYTES / 2:
            self._previewed_s = max(self._previewed_s + every_s, now_s - every_s / 2)
            found = pipeline.tracker.detections(pipeline.estimate)
            beam_px = pipeline.aim.beam.tip_px if pipeline.settings.optics.aim == "beam" else None
            self.put(
                Preview(frame.pixels, frame.bottom_up, answer, found, self._directions(), beam_px), frame.pixels.nbytes
            )

    def _directions(self) -> dict[str, complex]:
        scale, look, tracker = self._pipeline.aim.scale, self._pipeline.last_look, self._pipeline.tracker
        found = {"axis1": scale.to_px(1), "axis2": scale.to_px(1j)} if scale else {}
        if scale and look:
            found["track"] = scale.to_px(look.rate_arcsec_s)
        elif tracker and (drift_px_s := tracker.full_frame.field.seen_drift_px_s):
            found["track"] = -drift_px_s
        return {name: direction / abs(direction) for name, direction in found.items() if direction}

    def _cause(self) -> str | None:
        return (
            "always" if self._pipeline.settings.recording.when == "always" else "on-demand" if self.demanded else None
        )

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
        pipeline = self._pipeline
        assert self._message is not None
        about = pipeline.settings, pipeline.sensor, self._message, copy(pipeline.passes.ephemeris), self._model_sha256
        self.put(Begin(freeze(pipeline), *about))
        self._open, self._begun_s, self._begun_pass, self._stretch_bytes = (
            True,
            time.monotonic(),
            pipeline.passes.pass_id,
            0,
        )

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
