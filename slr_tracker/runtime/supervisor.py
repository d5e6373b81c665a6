"""Everything slow that the loop needs done: keeping the settings and state files, and finding predictions."""

import hashlib
import logging
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from slr_tracker.config.file import saving
from slr_tracker.config.settings import Settings, merged
from slr_tracker.errors import Refusal
from slr_tracker.orbits.prediction import Prediction, target_key
from slr_tracker.runtime.link import LoopDown, LoopLink, Snapshot
from slr_tracker.runtime.saved_state import StateFile
from slr_tracker.sources.predictions import Catalogue, predictions_in

log = logging.getLogger(__name__)
_RETRY_PREDICTION_S = 5.0
_FILE_ONLY = {
    "source": ("kind", "address", "path"),
    "camera": ("dark", "flat"),
    "detector": ("model", "device"),
    "orbits": ("path",),
    "station": ("address",),
    "publisher": ("address",),
    "api": ("host", "port"),
    "storage": ("directory",),
}
"""These open files and sockets, which no caller of the API may choose."""


class Supervisor:
    def __init__(self, config_path: Path, settings: Settings) -> None:
        self.settings, self._config_path = settings, config_path
        storage = Path(settings.storage.directory)
        if settings.orbits.path and not Path(settings.orbits.path).exists():
            raise Refusal(f"orbits.path: {settings.orbits.path} does not exist")
        self._state_file, self._uploads = StateFile(storage), storage / "predictions"
        self._catalogue = Catalogue([self._uploads, *([Path(settings.orbits.path)] if settings.orbits.path else [])])
        self._config_lock, self._catalogue_lock = threading.Lock(), threading.RLock()
        self._predicted_for: tuple[object, ...] = ()
        self._predicted_s = 0.0
        self._unsaved: dict[str, Any] = {}
        self._save_problem: str | None = None
        self._announced: tuple[object, ...] = ()
        try:
            self.link = LoopLink(settings, self._state_file.state)
        except BaseException:
            self._state_file.close()
            raise

    def command(self, name: str, **arguments: Any) -> dict[str, Any]:
        """Returns the status after the command."""
        snapshot: Snapshot = self.link.call(name, **arguments)
        self._take(snapshot)
        return snapshot.status | {"settings_problem": self._save_problem}

    def keep_house(self) -> None:
        """Call ten times a second: the saved offset is as old as the last call."""
        snapshot: Snapshot = self.link.call("snapshot")
        self._state_file.save(snapshot.state)
        self._take(snapshot)
        message = snapshot.status["message"]
        news = message["pass_id"], message["mode"], message["state"].replace("coasting", "locked"), message["reason"]
        if news != self._announced:
            self._announced = news
            log.info("pass %d, %s, %s: %s", *news[:2], message["state"], message["detail"] or "steering")

    def keep_prediction(self) -> None:
        """Find the prediction for a target that the station has named, or try again for one that was missing."""
        snapshot: Snapshot = self.link.call("snapshot")
        self._take(snapshot)
        state, settings = snapshot.state, snapshot.settings
        wanted = state.pass_id, settings.site, settings.orbits, settings.mount.axes
        retry = snapshot.status["prediction"] is None and time.monotonic() - self._predicted_s > _RETRY_PREDICTION_S
        if state.target_id and (wanted != self._predicted_for or retry):
            self._predicted_for, self._predicted_s = wanted, time.monotonic()
            with self._catalogue_lock:
                prediction = self._catalogue.find(state.target_id, time.time_ns(), settings)
            if prediction != snapshot.status["prediction_problem"]:
                if isinstance(prediction, str):
                    log.warning("tracking without a prediction: %s", prediction)
                self.link.call("use_prediction", pass_id=state.pass_id, prediction=prediction)

    def _take(self, snapshot: Snapshot) -> None:
        with self._config_lock:
            self.settings = snapshot.settings
            for section, values in snapshot.unsaved.items():
                self._unsaved[section] = self._unsaved.get(section, {}) | values
            if snapshot.unsaved:
                try:
                    with saving(self._config_path, self._unsaved):
                        pass
                    self._unsaved, self._save_problem = {}, None
                except Refusal as refusal:
                    self._save_problem = str(refusal)
                    log.error("%s; these hold only until a restart: %s", refusal, self._unsaved)

    def configure(self, changes: dict[str, Any]) -> Settings:
        with self._config_lock:
            before, after = self.settings.model_dump(), merged(self.settings, changes).model_dump()
            for section, keys in _FILE_ONLY.items():
                for key in keys:
                    if before[section][key] != after[section][key]:
                        raise Refusal(f"{section}.{key}: cannot be changed while running; edit the file and restart")
            with saving(self._config_path, _differences(before, after)):
                self.settings = self.link.call("configure", **changes).settings
            return self.settings

    def begin_pass(self, target_id: str) -> dict[str, Any]:
        """Asking again for the present target changes nothing, so that a retry cannot clear the offset."""
        status = self.command("snapshot")
        if target_key(status["message"]["target_id"] or "") == target_key(target_id) and status["message"]["target_id"]:
            return status
        with self._catalogue_lock:
            prediction = self._catalogue.find(target_id, time.time_ns(), self.settings)
        return self.command("begin_pass", target_id=target_id, prediction=prediction)

    def predictions(self) -> tuple[list[Prediction], list[str]]:
        with self._catalogue_lock:
            return self._catalogue.read()

    def upload(self, content: bytes) -> list[Prediction]:
        predictions = predictions_in(content, "the upload")
        try:
            with self._catalogue_lock:
                self._uploads.mkdir(exist_ok=True)
                (self._uploads / f"{hashlib.sha256(content).hexdigest()[:16]}.txt").write_bytes(content)
        except OSError as error:
            raise Refusal(f"storage.directory: the upload cannot be saved: {error.strerror}") from None
        self._predicted_s = 0.0
        return predictions

    def stop(self) -> None:
        with suppress(LoopDown):
            snapshot: Snapshot = self.link.call("stop")
            self._take(snapshot)
            self._state_file.save(snapshot.state)
        self.link.close()
        self._state_file.close()


def _differences(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    changes: dict[str, Any] = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if value != before.get(key):
            changes[key] = _differences(before.get(key, {}), value) if isinstance(value, dict) else value
    return changes
