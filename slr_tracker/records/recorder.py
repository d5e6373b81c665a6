"""Write recordings in a thread of their own. Whatever the disk does, only the recording suffers."""

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from slr_tracker.messages import iso_time
from slr_tracker.records.recording import RecordingWriter
from slr_tracker.records.recording_store import RecordingStore
from slr_tracker.records.telemetry import Begin, End, Save, Sent
from slr_tracker.session.entry import Entry

log = logging.getLogger(__name__)
_BACKLOG_BYTES = 256e6
_LOOK_EVERY_BYTES = 100e6
_CAUSES = {"on-demand": "on demand", "lost-lock": "a loss of lock", "always": "everything"}
_TOO_SLOW = "the disk is too slow for the frames"


class Recorder:
    def __init__(self, store: RecordingStore, tell: Callable[[str], None]) -> None:
        """`tell` takes an event for the history."""
        self.store, self._tell = store, tell
        self.problem: str | None = None
        self.stops = 0
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._offered_bytes = self._taken_bytes = 0
        self._overflowed = False
        self._stretches: deque[list[Any]] = deque(maxlen=2)
        """What is held in memory in case it is wanted: each a `Begin` and all that followed."""
        self._writer: RecordingWriter | None = None
        self._room_bytes = 0.0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def writing(self) -> str | None:
        return writer.folder.name if (writer := self._writer) and not self._overflowed else None

    def offer(self, item: Entry | Sent | Begin | Save | End) -> None:
        """Never blocks."""
        waiting_bytes = self._offered_bytes - self._taken_bytes
        if self._overflowed and not (isinstance(item, Begin) and waiting_bytes < _BACKLOG_BYTES / 2):
            return
        self._overflowed = waiting_bytes > _BACKLOG_BYTES
        if self._overflowed:
            self._complain(_TOO_SLOW)
            item = End()
        # A checkpoint is large, but comes once; frames are what a disk must keep up with.
        self._offered_bytes += 0 if isinstance(item, Begin) else _size_bytes(item)
        self._queue.put(item)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(0.5)

    def _run(self) -> None:
        while (item := self._queue.get()) is not None:
            try:
                self._take(item)
            except Exception as error:  # whatever it is, the thread must live to say so
                self._complain(getattr(error, "strerror", None) or str(error))
                self._finish()
            self._taken_bytes += 0 if isinstance(item, Begin) else _size_bytes(item)
        self._finish()

    def _take(self, item: Entry | Sent | Begin | Save | End) -> None:
        if isinstance(item, End):
            self._finish()
            if item.lost:
                self._complain("this computer is too slow for the frames")
        elif isinstance(item, Begin):
            if self._writer:
                self._finish()
            self._stretches.append([item])
        elif isinstance(item, Save):
            self._save(item.cause)
        elif self._writer:
            self._write(self._writer, item)
        elif self._stretches:
            self._stretches[-1].append(item)

    def _save(self, cause: str) -> None:
        if self._writer or not self._stretches:
            return
        begin, *items = (item for stretch in self._stretches for item in stretch)
        self._stretches.clear()
        time = iso_time(begin.message.sent_ns)[:19].replace(":", "")
        name = f"{time}Z-{begin.message.run}-{begin.message.seq}"
        self.store.make_room(_size_bytes(begin), name, 0)
        self._writer, self._room_bytes, self.problem = RecordingWriter(self.store.folder / name, begin, cause), 0, None
        self._tell(f"recording {_CAUSES[cause]}, as {name}")
        for item in items:
            # Taking a checkpoint changes the session a little, so a replay must do the same.
            self._write(self._writer, Entry("checkpoint", item.message.sent_ns) if isinstance(item, Begin) else item)

    def _write(self, writer: RecordingWriter, item: Entry | Sent) -> None:
        self._room_bytes -= (needed_bytes := _size_bytes(item))
        if self._room_bytes < 0:
            room_bytes = self.store.make_room(needed_bytes, writer.folder.name, writer.size_bytes)
            self._room_bytes = min((room_bytes - needed_bytes) / 4, _LOOK_EVERY_BYTES)
        if isinstance(item, Sent):
            writer.add_line({"sent": item.message.as_dict()})
        else:
            writer.add_entry(item)

    def _finish(self) -> None:
        writer, self._writer = self._writer, None
        self._stretches.clear()
        with suppress(OSError):
            if writer:
                writer.close()

    def _complain(self, problem: str) -> None:
        if problem != self.problem:
            log.error("recording has stopped: %s", problem)
            self._tell(f"recording has stopped: {problem}")
        self.problem, self.stops = problem, self.stops + 1


def _size_bytes(item: Any) -> int:
    """A little more than it takes on disk."""
    if isinstance(item, Begin):
        return sum(map(len, item.checkpoint)) + 500_000
    return item.pixels.nbytes + 6500 if isinstance(item, Entry) and item.pixels is not None else 1000
