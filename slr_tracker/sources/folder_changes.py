"""Tell which files in a folder tree have changed: by the system's events or, where none come, by looking.

A network share sends no events for what another computer writes. So the busiest folders and files are also
looked at all the time, which is cheap, and a folder is listed only when it changed with no event to say why.
"""

import os
import queue
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from watchdog import events
from watchdog.observers.api import BaseObserver

from slr_tracker.sources.files import file_kind

if sys.platform == "linux":
    from watchdog.observers.inotify import InotifyEmitter
    from watchdog.observers.inotify_c import InotifyConstants, Mask

    class _Arrivals(InotifyEmitter):
        """Deaf to where a file was moved from: watchdog holds all events back until it hears where that went."""

        def get_event_mask_from_filter(self) -> Mask:
            return Mask(super().get_event_mask_from_filter() & ~InotifyConstants.IN_MOVED_FROM)

    Observer = partial(BaseObserver, _Arrivals)
else:
    from watchdog.observers import Observer

LOOK_EVERY_S = 0.05
_BUSY_FOLDERS, _BUSY_FILES = 3, 4
_WRITING = (events.FileModifiedEvent,)
_WRITTEN = (events.FileCreatedEvent, events.FileClosedEvent, events.FileMovedEvent, events.FileDeletedEvent)
_COARSE_NS = 2_100_000_000
"""Some shares keep times to 2 s, so a folder this lately changed may change again under the same time."""
Version = tuple[int, int, int]
"""Modification time, size and inode. Renaming a file keeps its version."""


def version_of(path: str) -> Version | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


@dataclass
class _Folder:
    version: Version | None
    names: set[str] | None
    """None once events have shown that they work here."""
    explained: bool = False
    doubted: bool = False


class FolderChanges(events.FileSystemEventHandler):
    def __init__(self, root: str, use_events: bool = True) -> None:
        self._root, self._looked_s = root, 0.0
        self._events: queue.SimpleQueue[events.FileSystemEvent] = queue.SimpleQueue()
        self._folders: dict[str, _Folder] = {}
        self._turns: deque[str] = deque()
        self._busy: list[str] = []
        self._identity = os.stat(root).st_ino  # noqa: PTH116
        self.present = {path: version for path in self._list(root) if (version := version_of(path))}
        """The frame files that were there at the start."""
        newest = sorted(self.present, key=self.present.__getitem__)[-_BUSY_FILES:]
        self._files: dict[str, Version | None] = {path: self.present[path] for path in newest}
        self._busy = sorted(self._folders, key=lambda path: self._folders[path].version or ())[-_BUSY_FOLDERS:]
        self._observer = Observer()
        # Without events, as when the system has run out of watches, looking still finds every file.
        with suppress(OSError):
            if use_events:
                self._observer.schedule(self, root, recursive=True, event_filter=[*_WRITING, *_WRITTEN])
                self._observer.start()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._events.put(event)

    def wait(self, timeout_s: float) -> dict[str, bool]:
        """The changed files, each with whether its writer may be done. Raises OSError if the folder is gone."""
        changes: dict[str, bool] = {}
        with suppress(queue.Empty):
            while True:
                event = self._events.get(timeout=0 if changes else timeout_s)
                path = os.fsdecode(event.dest_path or event.src_path)
                # A file moved in from elsewhere shows as created. Only of FITS can one tell that it is whole.
                unsure = isinstance(event, events.FileCreatedEvent) and file_kind(os.path.basename(path)) != "fits"  # noqa: PTH119
                changes[path] = not (unsure or isinstance(event, _WRITING))
                self._files.pop(path, None)
                # This computer may be the one that tidies a share.
                if folder := self._folders.get(os.path.dirname(path)):  # noqa: PTH120
                    folder.explained |= folder.names is None or not isinstance(event, events.FileDeletedEvent)
        if time.monotonic() - self._looked_s >= LOOK_EVERY_S or not changes:
            self._looked_s = time.monotonic()
            changes = self._look() | changes
        return changes

    def close(self) -> None:
        if self._observer.is_alive():
            self._observer.stop()

    def _look(self) -> dict[str, bool]:
        if os.stat(self._root).st_ino != self._identity:  # noqa: PTH116
            raise FileNotFoundError(0, "it has been replaced")
        changed = [path for path, version in self._files.items() if version_of(path) != version]
        self._turns.rotate()
        for path in dict.fromkeys([self._root, *self._busy, self._turns[0]]):
            changed += self._look_into(path)
        for path in changed:
            self._files.pop(path, None)
            self._files[path] = version_of(path)
        self._files = dict(list(self._files.items())[-_BUSY_FILES:])
        return dict.fromkeys(changed, False)

    def _look_into(self, path: str) -> list[str]:
        folder, version = self._folders[path], version_of(path)
        coarse = version and version[0] % 10**9 == 0 and 0 <= time.time_ns() - version[0] < _COARSE_NS
        if folder.explained or version is None:
            folder.version, folder.explained, folder.doubted = version, False, False
            folder.names = None if version else set()
        elif version != folder.version or coarse:
            self._busy = [*(other for other in self._busy if other != path), path][-_BUSY_FOLDERS:]
            if folder.doubted:
                return self._list(path)
            # Its event may be on the way.
            folder.doubted = True
        return []

    def _list(self, path: str) -> list[str]:
        """The frame files that are new since the last listing, new subfolders included."""
        if path not in self._folders:
            self._folders[path] = _Folder(None, set())
            self._turns.append(path)
        folder, found = self._folders[path], []
        folder.version = version_of(path)
        with suppress(OSError), os.scandir(path) as listing:
            entries = {entry.name: entry for entry in listing}
            for name in entries.keys() - (folder.names or ()):
                entry = entries[name]
                if entry.is_dir(follow_symlinks=False):
                    if entry.path not in self._folders:
                        found += self._list(entry.path)
                        self._busy = [*self._busy, entry.path][-_BUSY_FOLDERS:]
                elif folder.names is not None and file_kind(name):
                    found.append(entry.path)
            folder.names = set(entries)
        return found
