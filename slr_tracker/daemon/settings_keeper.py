"""Keep the loop's settings, the settings file and the history in step."""

import logging
import threading
import time
from pathlib import Path
from typing import Any

from slr_tracker.config.file import saving
from slr_tracker.config.kinds import MASK
from slr_tracker.config.settings import Settings, differences, every_key, merged
from slr_tracker.daemon.supervisor import Supervisor
from slr_tracker.errors import Refusal
from slr_tracker.records.history import History

log = logging.getLogger(__name__)
_RETRY_S = 5.0


class SettingsKeeper:
    def __init__(self, path: Path, supervisor: Supervisor, history: History) -> None:
        self._path, self._supervisor, self._history = path, supervisor, history
        self._lock, self._failed_s = threading.RLock(), 0.0
        self.problem: str | None = None
        history.note_settings(supervisor.snapshot.settings, "the settings file")

    def change(self, changes: dict[str, Any], who: str) -> Settings:
        with self._lock:
            self.save_own_changes()
            settings = self._supervisor.fresh_snapshot().settings
            changes = differences(settings.model_dump(), merged(settings, _unmasked(changes)).model_dump())
            for section, key, _ in every_key("fixed"):
                if key in changes.get(section, {}):
                    raise Refusal(f"{section}.{key}: cannot be changed while running; edit the file and restart")
            with saving(self._path, changes):
                settings = self._supervisor.call("configure", who, changes=changes).settings
            self._history.note_settings(settings, who)
            return settings

    def save_own_changes(self, who: str = "daemon") -> None:
        """Those that the pipeline has made itself, such as a calibration."""
        with self._lock:
            snapshot = self._supervisor.snapshot
            if not snapshot.unsaved or time.monotonic() - self._failed_s < _RETRY_S:
                return
            self._history.note_settings(snapshot.settings, who)
            try:
                with saving(self._path, snapshot.unsaved):
                    self.problem = None
            except Refusal as refusal:
                if str(refusal) != self.problem:
                    log.error("%s; these hold only until a restart: %s", refusal, snapshot.unsaved)
                self.problem, self._failed_s = str(refusal), time.monotonic()
            else:
                self._supervisor.call("saved", changes=snapshot.unsaved)


def _unmasked(changes: dict[str, Any], depth: int = 3) -> dict[str, Any]:
    """What GET gave can be sent back: a secret that still reads as its mask is left alone."""
    return {
        key: _unmasked(value, depth - 1) if isinstance(value, dict) and depth else value
        for key, value in changes.items()
        if value != MASK
    }
