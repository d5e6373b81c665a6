"""The folder of recordings: what is in it, what is to be kept, and room for more."""

import itertools
import shutil
import threading
from contextlib import suppress
from pathlib import Path

from slr_tracker.errors import NotFound, Refusal
from slr_tracker.messages import Json
from slr_tracker.records.recording import ABOUT, CHECKPOINT, JOURNAL, KEEP, SENSOR_FILES, frame_file, read_about

_RESERVE_BYTES, _RESERVE_SHARE = 500e6, 0.05
"""Left free for the history, the saved state and everybody else."""


class RecordingStore:
    def __init__(self, folder: Path, budget_bytes: float) -> None:
        self.folder, self._budget_bytes = folder, budget_bytes
        self._known: dict[str, Json] = {}
        self._lock = threading.RLock()

    def recordings(self) -> list[Json]:
        """Oldest first. A copy under another name, or a link, is somebody else's and is left out."""
        with self._lock:
            folders = sorted(path for path in self.folder.glob("*") if not path.is_symlink())
            found = (self._known.get(folder.name) or self._describe(folder) for folder in folders)
            return [each | {"keep": (self.folder / each["name"] / KEEP).exists()} for each in found if each]

    def _describe(self, folder: Path) -> Json | None:
        try:
            about = read_about(folder)
        except Refusal:
            return None
        if about["name"] != folder.name:
            return None
        described = {key: about.get(key) for key in ("name", "cause", "start", "frames", "bytes")}
        described |= {key: about["message"][key] for key in ("pass_id", "target_id")}
        if described["bytes"] is None:
            # It is being written, or a crash has ended it.
            files = _own_files(folder)
            frames = sum(file.parent != folder for file in files)
            return described | {"frames": frames, "bytes": sum(file.stat().st_size for file in files)}
        self._known[folder.name] = described
        return described

    def find(self, name: str) -> Path:
        if name not in (each["name"] for each in self.recordings()):
            raise NotFound("there is no such recording")
        return self.folder / name

    def keep(self, name: str, wanted: bool) -> None:
        with self._lock:
            mark = self.find(name) / KEEP
            try:
                mark.touch() if wanted else mark.unlink(missing_ok=True)
            except OSError as error:
                raise Refusal(f"the mark cannot be saved: {error.strerror}") from None

    def make_room(self, needed_bytes: float, current: str, current_bytes: int) -> float:
        """Delete the oldest until the budget allows this much more. Returns how much may now be written."""
        self.folder.mkdir(exist_ok=True)
        with self._lock:
            others = [each for each in self.recordings() if each["name"] != current]
        room_bytes = self._budget_bytes - current_bytes - sum(each["bytes"] for each in others)
        if room_bytes + sum(each["bytes"] for each in others if not each["keep"]) < needed_bytes:
            raise Refusal("recording.budget_gb is used up by this recording and those marked to keep")
        for oldest in others:
            with self._lock:
                if room_bytes < needed_bytes and not (self.folder / oldest["name"] / KEEP).exists():
                    self._delete(self.folder / oldest["name"])
                    room_bytes += oldest["bytes"]
        disk = shutil.disk_usage(self.folder)
        room_bytes = min(room_bytes, disk.free - min(_RESERVE_BYTES, _RESERVE_SHARE * disk.total))
        if room_bytes < needed_bytes:
            raise Refusal("the disk is full")
        return room_bytes

    def _delete(self, folder: Path) -> None:
        self._known.pop(folder.name, None)
        for file in _own_files(folder):
            file.unlink()
        for emptied in (folder / "frames", folder):
            with suppress(OSError):
                emptied.rmdir()


def _own_files(folder: Path) -> list[Path]:
    """By name, and not changed since the recording ended. The description comes last, so a deletion can be resumed."""
    last = [path for path in (folder / JOURNAL, folder / ABOUT) if path.exists()]
    ended_ns = max(path.stat().st_mtime_ns for path in last)
    frames = itertools.takewhile(Path.exists, (folder / frame_file(n) for n in itertools.count()))
    files = [
        *reversed(list(frames)),
        *(folder / name for name in (CHECKPOINT, "state.bin", *SENSOR_FILES.values())),
        *last,
    ]
    if (folder / "frames").is_symlink():
        files = [file for file in files if file.parent == folder]
    return [file for file in files if file.is_file() and not file.is_symlink() and file.stat().st_mtime_ns <= ended_ns]
