"""Keep the saved state in `state.json`, and its pointing model, which seldom changes, in `pointing.json`."""

import json
import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from slr_tracker.errors import Refusal
from slr_tracker.files import write_whole
from slr_tracker.guidance.pointing import PointingModel
from slr_tracker.session.saved_state import SavedState
from slr_tracker.wire.values import adapter, checked

log = logging.getLogger(__name__)
_REFRESH_NS = 10 * 10**9
_RAMP_ARCSEC = 3.0


class StateFile:
    """Holding one keeps any other daemon out of its folder."""

    def __init__(self, folder: Path) -> None:
        self._path, self._failing = folder / "state.json", False
        self._saving = threading.Lock()
        self._lock = FileLock(folder / "lock", thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
            self.state = self._read().model_copy(update={"pointing": self._read_pointing()})
        except Timeout:
            raise Refusal(f"storage.directory: another daemon is using {folder}") from None
        except OSError as error:
            raise Refusal(f"storage.directory: cannot use {folder}: {error.strerror}") from None

    def _read(self) -> SavedState:
        try:
            values = json.loads(self._path.read_bytes())
            if isinstance(values, dict) and isinstance(values.get("format"), int) and values["format"] > 1:
                raise Refusal(f"{self._path}: written by a newer slr-tracker; upgrade, or move the file away")
            return SavedState.model_validate(values)
        except FileNotFoundError:
            return SavedState()
        except ValueError:
            log.warning("%s is damaged, so the offset that the mount holds is unknown", self._path)
            return SavedState(running=True, offset_arcsec=None)

    def _read_pointing(self) -> PointingModel | None:
        path = self._path.with_name("pointing.json")
        try:
            return checked(PointingModel, path.read_bytes())
        except FileNotFoundError:
            return None
        except Refusal as refusal:
            kept = path.replace(path.with_name(f"pointing-unread-{time.time_ns()}.json"))
            log.warning("%s cannot be read (%s); it is kept as %s, and learning begins again", path, refusal, kept.name)
            return None

    def compared(self, state: SavedState) -> SavedState:
        """With `ramping` set from how far it is from the saved one."""
        before = self.state
        if state.saved_ns == before.saved_ns:
            return before
        if not (state.offset_arcsec and before.offset_arcsec):
            return state
        moved_arcsec = abs(complex(*state.offset_arcsec) - complex(*before.offset_arcsec))
        return state.model_copy(update={"ramping": moved_arcsec > _RAMP_ARCSEC})

    def save(self, state: SavedState) -> None:
        with self._saving:
            self._save(self.compared(state))

    def _save(self, state: SavedState) -> None:
        before = self.state
        new, old = ((each.passes, each.learnt_ns) if each else (0, 0) for each in (state.pointing, before.pointing))
        unchanged = (
            state.model_copy(update={"saved_ns": before.saved_ns, "pointing": before.pointing}) == before and new == old
        )
        if unchanged and 0 <= state.saved_ns - before.saved_ns < _REFRESH_NS:
            return
        try:
            write_whole(self._path, state.model_dump_json(exclude={"pointing"}).encode())
            if state.pointing and new != old:
                write_whole(self._path.with_name("pointing.json"), adapter(PointingModel).dump_json(state.pointing))
            self.state, self._failing = state, False
        except OSError as error:
            if not self._failing:
                log.error("%s cannot be saved: %s", self._path, error.strerror)
                # An old offset would be trusted after a restart. An empty file is not, and needs no space.
                with suppress(OSError):
                    os.truncate(self._path, 0)
            self._failing = True

    def close(self) -> None:
        self._lock.release()
