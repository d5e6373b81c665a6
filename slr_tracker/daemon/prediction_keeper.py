"""Read the orbit files away from the loop, offer it what the present target needs, and keep uploaded files."""

import hashlib
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from slr_tracker.daemon.supervisor import Supervisor
from slr_tracker.errors import Refusal
from slr_tracker.files import write_whole
from slr_tracker.guidance.orbits.catalogue import Catalogue, Orbit
from slr_tracker.session.orbit_files import OrbitFiles, orbit_places, predictions_in
from slr_tracker.wire.values import adapter

_RETRY_S, _PATIENCE_S = 5.0, 0.1
_MOST_UPLOADED_BYTES = 1e9


class PredictionKeeper:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._uploads = supervisor, Path(supervisor.settings.storage.directory, "predictions")
        self._files, self._lock = (
            OrbitFiles([self._uploads, *orbit_places(supervisor.settings)], time.time_ns),
            threading.RLock(),
        )
        self._reader = ThreadPoolExecutor(1)
        self._reading = self._reader.submit(self._files.read)
        self._offered_for: tuple[object, ...] = ()
        self._offered_s = 0.0

    def offer(self, target_id: str) -> None:
        with self._lock:
            # A file that takes long to read must not hold up a pass. It is offered when it is ready.
            self._reading = self._reader.submit(self._files.read) if self._reading.done() else self._reading
            wait([self._reading], _PATIENCE_S)
            few = (catalogue := self._files.catalogue).shortlist(
                target_id, time.time_ns(), self._supervisor.settings.orbits.max_age_days
            )
            self._supervisor.call("orbits", adapter(Catalogue).dump_python(few))
            self._offered_for, self._offered_s = (self._supervisor.restarts, target_id, catalogue), time.monotonic()

    def keep_up(self) -> None:
        """For a target that the station has named, and again for one whose prediction is missing."""
        with self._lock:
            _, status, state, _ = self._supervisor.fresh_snapshot()
            retry = status["prediction"] is None and time.monotonic() - self._offered_s > _RETRY_S
            if state.target_id and (
                retry or self._offered_for != (self._supervisor.restarts, state.target_id, self._files.catalogue)
            ):
                self.offer(state.target_id)

    @contextmanager
    def offering(self, target_id: str) -> Iterator[None]:
        """Around the beginning of a pass, so that its first message has its prediction."""
        with self._lock:
            self.offer(target_id)
            yield

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def read(self) -> Catalogue:
        return self._reader.submit(self._files.read).result()

    def upload(self, content: bytes) -> Sequence[Orbit]:
        predictions = predictions_in(content, "the upload")
        path = self._uploads / f"{hashlib.sha256(content).hexdigest()[:16]}.txt"

        def keep() -> None:
            self._uploads.mkdir(exist_ok=True)
            if sum(file.stat().st_size for file in self._uploads.iterdir()) > _MOST_UPLOADED_BYTES:
                raise Refusal(f"{self._uploads}: holds over 1 GB of uploads; delete the old ones")
            if not path.exists():
                write_whole(path, content)
            self._files.read({path: [replace(each, origin=str(path)) for each in predictions]})

        try:
            self._reader.submit(keep).result()
        except OSError as error:
            raise Refusal(f"storage.directory: the upload cannot be saved: {error.strerror}") from None
        return predictions
