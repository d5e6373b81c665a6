"""A watched folder. Each new file is read once, when it is whole; what was there before is never read."""

import heapq
import os
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.sources.files import file_kind, natural_order, read_pictures
from slr_tracker.sources.fits import is_unfinished
from slr_tracker.sources.folder_changes import LOOK_EVERY_S, FolderChanges, Version, version_of
from slr_tracker.sources.live import ThreadedSource

_GIVE_UP_S = 2.0
"""A file that is still not whole this long after its last change is bad."""
_SETTLE_S = 0.02 if sys.platform == "linux" else 0.003
"""How long a file must rest if nothing says that it was closed, as only Linux does."""


@dataclass
class _Pending:
    version: Version
    changed_ns: int
    due_s: float
    problem: str = ""


class FolderSource(ThreadedSource):
    def __init__(self, folder: Path, use_events: bool = True, recordings: Path | None = None) -> None:
        """`recordings` is left out, or the daemon would take its own for frames."""
        super().__init__()
        if not folder.is_dir():
            raise Refusal(f"source.path: {folder} is not a folder")
        self._folder, self._use_events, self._count = folder, use_events, 0
        self._ours: tuple[str, ...] = ()
        if recordings and recordings.resolve().is_relative_to(folder.resolve()):
            self._ours = (f"{folder / recordings.resolve().relative_to(folder.resolve())}{os.sep}",)
        self._changes = FolderChanges(str(folder), use_events)
        present, self._changes.present = self._changes.present, {}
        self._old = set(map(hash, present.values()))
        newest = heapq.nlargest(8, present, key=present.__getitem__)
        self._kinds = {"fits"} if any(file_kind(Path(path).name) == "fits" for path in newest) else {"fits", "picture"}
        self._done: dict[Version, None] = {}
        self._pending: dict[str, _Pending] = {}
        self._delivered = "", np.empty(0)
        self._last = _Pending((0, 0, 0), 0, -_GIVE_UP_S)
        self._thread.start()

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                with closing(self._changes):
                    while not self._stop.is_set():
                        self._note(self._changes.wait(self._wait_s()))
                        self._consider()
            except OSError as error:
                self.last_problem = f"{self._folder} cannot be watched: {error.strerror}"
                self._watch_again()

    def _watch_again(self) -> None:
        """The folder may be made again, or the share come back. What it then holds is old."""
        while not self._stop.wait(0.2):
            try:
                self._changes = FolderChanges(str(self._folder), self._use_events)
            except OSError:
                continue
            self._old = set(map(hash, self._changes.present.values()))
            return

    def _wait_s(self) -> float:
        now_s = time.monotonic()
        return max(min([LOOK_EVERY_S, *(pending.due_s - now_s for pending in self._pending.values())]), 0)

    def _note(self, changes: dict[str, bool]) -> None:
        for path, may_be_done in changes.items():
            kind = file_kind(os.path.basename(path))  # noqa: PTH119
            if kind not in self._kinds or path.startswith(self._ours) or (version := version_of(path)) is None:
                continue
            if hash(version) in self._old or version in self._done:
                continue
            if version[0] < self._last.version[0] and time.monotonic() - self._last.due_s < _GIVE_UP_S:
                # Word of it came late, and a newer frame has gone before it.
                continue
            if kind == "fits" and len(self._kinds) > 1:
                # Previews saved beside FITS files are not more frames.
                self._kinds, self._pending = {kind}, {}
            self._pending[path] = _Pending(version, time.time_ns(), time.monotonic() + _SETTLE_S * (not may_be_done))

    def _consider(self) -> None:
        due = [(path, pending) for path, pending in self._pending.items() if pending.due_s <= time.monotonic()]
        if len(due) > 1:
            due.sort(key=lambda item: (item[1].version[0], natural_order(Path(item[0]))))
        while due:
            path, pending = due.pop()
            del self._pending[path]
            if self._deliver(path, pending, older=len(due)):
                # Whatever is older has been overtaken.
                for other, passed_over in list(self._pending.items()):
                    if passed_over.version[0] <= pending.version[0]:
                        self._give_up(other)
                return
            if (version := version_of(path)) is None:
                continue
            if version != pending.version:
                pending = _Pending(version, time.time_ns(), 0)
            pending.due_s, self._pending[path] = time.monotonic() + _SETTLE_S, pending
            if time.time_ns() - pending.changed_ns > _GIVE_UP_S * 1e9:
                self._give_up(path)

    def _deliver(self, path: str, pending: _Pending, older: int) -> bool:
        if version_of(path) != pending.version or pending.version in self._done:
            return False
        try:
            if is_unfinished(Path(path)):
                raise Refusal(f"{path}: cut short, or its last pixels were never written")
            picture = next(read_pictures(Path(path)))
        except Refusal as refusal:
            pending.problem = str(refusal)
            return False
        if version_of(path) != pending.version:
            return False
        self._finish(pending.version)
        # Padding written late, or a header amended, changes the file but not the frame.
        if path != self._delivered[0] or not np.array_equal(picture.pixels, self._delivered[1]):
            self._delivered, self._count = (path, picture.pixels), self._count + older + 1
            self._last = pending
            self._hand_over(picture.as_frame(self._count - 1, pending.changed_ns))
        return True

    def _give_up(self, path: str) -> None:
        pending = self._pending.pop(path)
        if pending.problem:
            self.note_bad(pending.problem)
        elif pending.version not in self._done:
            self.dropped += 1
        self._finish(pending.version)

    def _finish(self, version: Version) -> None:
        self._done[version] = None
        if len(self._done) > 10_000:
            del self._done[next(iter(self._done))]
