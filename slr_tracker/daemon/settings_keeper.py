"""Keep the loop's settings, the settings file and the history in step."""

import logging
import threading
import time
from pathlib import Path
from typing import Any

from slr_tracker.config.file import saving
from slr_tracker.config.kinds import MASK
from slr_tracker.config.settings import Settings, check_changeable, differences, merged
from slr_tracker.daemon.supervisor import Supervisor
from slr_tracker.errors import Refusal
from slr_tracker.messages import Json
from slr_tracker.records.history import History

log = logging.getLogger(__name__)
_RETRY_S = 5.0


class SettingsKeeper:
    def __init__(self, path: Path, supervisor: Supervisor, history: History) -> None:
        self._path, self._supervisor, self._history = path, supervisor, history
        self._lock, self._failed_s = threading.RLock(), 0.0
        self.problem: str | None = None
        self._saved = supervisor.settings
        history.note_settings(self._saved, "the settings file")

    def change(self, changes: Json, who: str) -> Settings:
        with self._lock:
            self.save_own_changes()
            changes = check_changeable(self._supervisor.settings, _unmasked(changes))
            with saving(self._path, changes):
                self._supervisor.call("config", changes, who)
            self._saved = merged(self._saved, changes)
            self._history.note_settings(self._supervisor.settings, who)
            return self._supervisor.settings

    def save_own_changes(self, who: str = "daemon") -> None:
        """Those that the session has made itself, such as a calibration."""
        with self._lock:
            settings = self._supervisor.settings
            if settings == self._saved:
                self.problem = None
            if settings == self._saved or time.monotonic() - self._failed_s < _RETRY_S:
                return
            self._history.note_settings(settings, who)
            changes = differences(self._saved.model_dump(), settings.model_dump())
            try:
                with saving(self._path, changes):
                    pass
                self._saved, self.problem = settings, None
            except Refusal as refusal:
                if str(refusal) != self.problem:
                    log.error("%s; these hold only until a restart: %s", refusal, changes)
                self.problem, self._failed_s = str(refusal), time.monotonic()


def _unmasked(changes: dict[str, Any], depth: int = 3) -> dict[str, Any]:
    """What GET gave can be sent back: a secret that still reads as its mask is left alone."""
    return {
        key: _unmasked(value, depth - 1) if isinstance(value, dict) and depth else value
        for key, value in changes.items()
        if value != MASK
    }
