"""A watched folder of FITS files. Each new file is read once, when it is whole; what was there before is never read."""

import socket
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import watchfiles

from slr_tracker.errors import Refusal
from slr_tracker.messages import Frame
from slr_tracker.sources.files import is_fits_file, natural_order, read_pictures
from slr_tracker.sources.fits import is_unfinished
from slr_tracker.sources.live import LiveSource

_GIVE_UP_S = 2.0
"""A file that is still not whole this long after its last change is bad."""
_RETRY_MS = 50
Version = tuple[int, int, int]
"""Modification time, size and inode. Renaming a file keeps its version."""


@dataclass
class _Pending:
    version: Version
    changed_ns: int
    problem: str = ""


class FolderSource(LiveSource):
    """A thread watches and reads, so that a slow disk never holds up the loop."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        if not folder.is_dir():
            raise Refusal(f"source.path: {folder} is not a folder")
        self._folder, self._count = folder, 0
        self._old = {_version(path) for path in folder.rglob("*") if is_fits_file(path)}
        self._done: dict[Version, None] = {}
        self._pending: dict[Path, _Pending] = {}
        self._newest: Frame | None = None
        self._delivered = folder, np.empty(0)
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._bell, self._ringer = socket.socketpair()
        watching = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=(watching,), daemon=True)
        self._thread.start()
        watching.wait(30)

    @property
    def waitable(self) -> int:
        return self._bell.fileno()

    def take(self) -> Frame | None:
        with self._lock:
            frame, self._newest = self._newest, None
            if frame:
                self._bell.recv(1)
        return frame

    def close(self) -> None:
        self._stop.set()
        self._thread.join(1)
        self._bell.close()
        self._ringer.close()

    def _watch(self, watching: threading.Event) -> None:
        while not self._stop.is_set():
            try:
                watched = self._folder.stat().st_ino
                for changes in watchfiles.watch(
                    self._folder,
                    watch_filter=None,
                    debounce=4,
                    step=2,
                    stop_event=self._stop,
                    rust_timeout=_RETRY_MS,
                    yield_on_timeout=True,
                    poll_delay_ms=20,
                ):
                    watching.set()
                    self._consider({Path(name) for _, name in changes})
                    gone = (watchfiles.Change.deleted, str(self._folder)) in changes
                    if gone or self._folder.stat().st_ino != watched:
                        break
            except (OSError, RuntimeError) as error:
                # The folder may have been removed, to be made again.
                self.last_problem = f"{self._folder} cannot be watched: {error}"
                watching.set()
                self._stop.wait(0.5)

    def _consider(self, changed: set[Path]) -> None:
        now_ns, fresh = time.time_ns(), []
        for path in filter(is_fits_file, changed | self._pending.keys()):
            version, before = _version(path), self._pending.pop(path, None)
            if version is None or version in self._old or version in self._done:
                continue
            pending = before if before and before.version == version else _Pending(version, now_ns)
            if now_ns - pending.changed_ns > _GIVE_UP_S * 1e9:
                self.note_bad(pending.problem)
                self._finish(version)
            else:
                fresh.append((path, pending))
        fresh.sort(key=lambda item: (item[1].version[0], natural_order(item[0])))
        while fresh:
            path, pending = fresh.pop()
            if self._deliver(path, pending, older=len(fresh)):
                for _, passed_over in fresh:
                    self._finish(passed_over.version)
                    if passed_over.problem:
                        self.note_bad(passed_over.problem)
                    else:
                        self.dropped += 1
                return
            self._pending[path] = pending

    def _deliver(self, path: Path, pending: _Pending, older: int) -> bool:
        try:
            if is_unfinished(path):
                raise Refusal(f"{path}: cut short, or its last pixels were never written")
            picture = next(read_pictures(path))
        except Refusal as refusal:
            pending.problem = str(refusal)
            return False
        if _version(path) != pending.version:
            return False
        self._finish(pending.version)
        # Padding written late, or a header amended, changes the file but not the frame.
        if path == self._delivered[0] and np.array_equal(picture.pixels, self._delivered[1]):
            return True
        self._delivered = path, picture.pixels
        self._count += older + 1
        with self._lock:
            if self._newest:
                self.dropped += 1
            else:
                self._ringer.send(b".")
            self._newest = picture.as_frame(self._count - 1, pending.changed_ns)
        return True

    def _finish(self, version: Version) -> None:
        self._done[version] = None
        if len(self._done) > 10_000:
            del self._done[next(iter(self._done))]


def _version(path: Path) -> Version | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
