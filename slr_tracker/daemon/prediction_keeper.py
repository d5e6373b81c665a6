"""Read the orbit files away from the loop, offer it what the present target needs, and keep uploaded files."""

import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from slr_tracker.daemon.link import LoopDown
from slr_tracker.daemon.supervisor import Supervisor
from slr_tracker.errors import NotFound, Refusal
from slr_tracker.files import write_whole
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.guidance.orbits.prediction import summarise
from slr_tracker.messages import Json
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
        self._offered_s = self._read_s = 0.0

    def _look_again(self) -> None:
        if self._reading.done():
            self._reading, self._read_s = self._reader.submit(self._files.read), time.monotonic()

    def offer(self, target_id: str, deleted: tuple[str, ...] = ()) -> None:
        with self._lock:
            # A file that takes long to read must not hold up a pass. It is offered when it is ready.
            self._look_again()
            wait([self._reading], _PATIENCE_S)
            few = (catalogue := self._files.catalogue).shortlist(
                target_id, time.time_ns(), self._supervisor.settings.orbits.max_age_days
            )
            self._supervisor.call("orbits", adapter(Catalogue).dump_python(replace(few, deleted=deleted)))
            self._offered_for, self._offered_s = (self._supervisor.restarts, target_id, catalogue), time.monotonic()

    def keep_up(self) -> None:
        """For a target that the station has named, again when the files change, and while its prediction is missing."""
        with self._lock:
            _, status, state, _ = self._supervisor.fresh_snapshot()
            if not state.target_id:
                return
            if time.monotonic() - self._read_s > _RETRY_S:
                self._look_again()
            retry = status["prediction"] is None and time.monotonic() - self._offered_s > _RETRY_S
            if retry or self._offered_for != (self._supervisor.restarts, state.target_id, self._files.catalogue):
                self.offer(state.target_id)

    @contextmanager
    def offering(self, target_id: str) -> Iterator[None]:
        """Around the beginning of a pass, so that its first message has its prediction."""
        with self._lock:
            self.offer(target_id)
            yield

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def describe(self) -> Json:
        catalogue, summaries = self._reader.submit(lambda: (self._files.read(), self._files.summaries())).result()
        files = [
            {"name": path.name, "file": str(path), "uploaded": path.parent == self._uploads} | summary
            for path, summary in summaries.items()
        ]
        return summarise(catalogue.predictions) | {"refused": catalogue.refused, "files": files}

    def upload(self, content: bytes, name: str | None) -> Json:
        """It replaces an upload of the same name, once it has been read and found good."""
        if name is not None and not _is_plain(name):
            raise Refusal(
                'the name should be that of a file, up to 120 letters, with none of / \\ : * ? " < > |, no dot first '
                "or last, and no device's name such as CON"
            )
        predictions = predictions_in(content, name or "the upload")
        path = self._uploads / (name or f"{hashlib.sha256(content).hexdigest()[:16]}.txt")

        def keep() -> None:
            self._uploads.mkdir(exist_ok=True)
            if sum(file.stat().st_size for file in self._uploads.iterdir() if file != path) > _MOST_UPLOADED_BYTES:
                raise Refusal(f"{self._uploads}: holds over 1 GB of uploads; delete the old ones")
            if not (path.exists() and path.read_bytes() == content):
                write_whole(path, content)
            self._files.read({path: [replace(each, origin=str(path)) for each in predictions]})

        self._change(keep, "the upload cannot be saved")
        return {"name": path.name} | summarise(predictions)

    def delete(self, name: str) -> None:
        def remove() -> None:
            if name not in (file.name for file in self._uploads.glob("*")):
                raise NotFound("no orbit file of that name has been uploaded")
            (self._uploads / name).unlink()
            self._files.read()

        self._change(remove, "the file cannot be deleted")
        with self._lock, suppress(LoopDown):
            if target_id := self._supervisor.snapshot.state.target_id:
                self.offer(target_id, (str(self._uploads / name),))

    def _change(self, work: Callable[[], None], failure: str) -> None:
        try:
            self._reader.submit(work).result()
        except OSError as error:
            raise Refusal(f"storage.directory: {failure}: {error.strerror}") from None


def _is_plain(name: str) -> bool:
    """On any system. A name that begins with a dot would never be read."""
    is_odd = re.search(r'[/\\:*?"<>|]|^[. ]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', name, re.IGNORECASE)
    return name.isprintable() and 0 < len(name.encode()) <= 120 and not is_odd
