"""Read the orbit files away from the loop, offer it what the present target needs, and keep uploaded files."""

import hashlib
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from slr_tracker.daemon.supervisor import Supervisor
from slr_tracker.errors import Refusal
from slr_tracker.files import write_whole
from slr_tracker.guidance.orbits.catalogue import Catalogue, Orbit
from slr_tracker.session.orbit_files import OrbitFiles, orbit_places, predictions_in
from slr_tracker.wire.values import adapter

_RETRY_S = 5.0
_MOST_UPLOADED_BYTES = 1e9


class PredictionKeeper:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._uploads = supervisor, Path(supervisor.settings.storage.directory, "predictions")
        self._files, self._lock = OrbitFiles([self._uploads, *orbit_places(supervisor.settings)]), threading.RLock()
        self._offered_for: tuple[object, ...] = ()
        self._offered_s = 0.0

    def offer(self, target_id: str) -> None:
        with self._lock:
            few = self.read().shortlist(target_id, time.time_ns(), self._supervisor.settings.orbits.max_age_days)
            self._supervisor.call("orbits", adapter(Catalogue).dump_python(few))
            self._offered_for, self._offered_s = (self._supervisor.restarts, target_id), time.monotonic()

    def keep_up(self) -> None:
        """For a target that the station has named, and again for one whose prediction is missing."""
        with self._lock:
            _, status, state, _ = self._supervisor.fresh_snapshot()
            retry = status["prediction"] is None and time.monotonic() - self._offered_s > _RETRY_S
            if state.target_id and (retry or self._offered_for != (self._supervisor.restarts, state.target_id)):
                self.offer(state.target_id)

    @contextmanager
    def offering(self, target_id: str) -> Iterator[None]:
        """Around the beginning of a pass, so that its first message has its prediction."""
        with self._lock:
            self.offer(target_id)
            yield

    def read(self) -> Catalogue:
        with self._lock:
            return self._files.read()

    def upload(self, content: bytes) -> Sequence[Orbit]:
        predictions = predictions_in(content, "the upload")
        try:
            with self._lock:
                self._uploads.mkdir(exist_ok=True)
                if sum(file.stat().st_size for file in self._uploads.iterdir()) > _MOST_UPLOADED_BYTES:
                    raise Refusal(f"{self._uploads}: holds over 1 GB of uploads; delete the old ones")
                write_whole(self._uploads / f"{hashlib.sha256(content).hexdigest()[:16]}.txt", content)
        except OSError as error:
            raise Refusal(f"storage.directory: the upload cannot be saved: {error.strerror}") from None
        self._offered_s = 0.0
        return predictions
