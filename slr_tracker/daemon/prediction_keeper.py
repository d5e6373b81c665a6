"""Find the prediction for each pass, away from the loop, and keep uploaded ones."""

import hashlib
import logging
import threading
import time
from pathlib import Path

from slr_tracker.config.settings import Settings
from slr_tracker.daemon.supervisor import Supervisor
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.ephemeris import Ephemeris
from slr_tracker.guidance.orbits.prediction import Prediction
from slr_tracker.session.orbit_files import Catalogue, predictions_in

log = logging.getLogger(__name__)
_RETRY_S = 5.0
_MOST_UPLOADED_BYTES = 1e9


class PredictionKeeper:
    def __init__(self, settings: Settings, supervisor: Supervisor) -> None:
        self._supervisor, self._uploads = supervisor, Path(settings.storage.directory, "predictions")
        self._catalogue = Catalogue([self._uploads, *([Path(settings.orbits.path)] if settings.orbits.path else [])])
        self._lock = threading.Lock()
        self._found_for: tuple[object, ...] = ()
        self._found_s = 0.0

    def find(self, target_id: str) -> Ephemeris | str:
        with self._lock:
            return self._catalogue.find(target_id, time.time_ns(), self._supervisor.snapshot.settings)

    def keep_up(self) -> None:
        """Find the prediction for a target that the station has named, or try again for one that was missing."""
        _, status, state, settings, _ = self._supervisor.fresh_snapshot()
        wanted = status["message"]["run"], state.pass_id, settings.site, settings.orbits, settings.mount.axes
        retry = status["prediction"] is None and time.monotonic() - self._found_s > _RETRY_S
        if state.target_id and (wanted != self._found_for or retry):
            self._found_for, self._found_s = wanted, time.monotonic()
            if (prediction := self.find(state.target_id)) != status["prediction_problem"]:
                if isinstance(prediction, str):
                    log.warning("tracking without a prediction: %s", prediction)
                self._supervisor.call("use_prediction", pass_id=state.pass_id, prediction=prediction)

    def read(self) -> tuple[list[Prediction], list[str]]:
        with self._lock:
            return self._catalogue.read()

    def upload(self, content: bytes) -> list[Prediction]:
        predictions = predictions_in(content, "the upload")
        try:
            with self._lock:
                self._uploads.mkdir(exist_ok=True)
                if sum(file.stat().st_size for file in self._uploads.iterdir()) > _MOST_UPLOADED_BYTES:
                    raise Refusal(f"{self._uploads}: holds over 1 GB of uploads; delete the old ones")
                (self._uploads / f"{hashlib.sha256(content).hexdigest()[:16]}.txt").write_bytes(content)
        except OSError as error:
            raise Refusal(f"storage.directory: the upload cannot be saved: {error.strerror}") from None
        self._found_s = 0.0
        return predictions
