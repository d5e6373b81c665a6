"""Write the history in a thread of its own, a few times a second."""

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.records.database import is_damage, open_for_writing, set_aside
from slr_tracker.records.history_writer import HistoryWriter
from slr_tracker.records.telemetry import Sent

log = logging.getLogger(__name__)
Job = Callable[[sqlite3.Connection], object]
_COMMIT_EVERY_S = 0.4
_MOST_WAITING, _MOST_RETRIED = 20_000, 2000


class History:
    def __init__(self, folder: Path, message_days: float | None = None) -> None:
        self._folder, self._message_days = folder, message_days
        self.problem: str | None = None
        self._database: sqlite3.Connection | None = None
        self._waiting: deque[Job] = deque(maxlen=_MOST_WAITING)
        self._writer = HistoryWriter()
        self._write([])
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, sent: Sent) -> None:
        self._put(lambda database: self._writer.add_message(sent, database))

    def note(self, kind: str, text: str, who: str = "daemon", pass_id: int | None = None, time_ns: int = 0) -> None:
        """Now, and in the present pass, unless told."""
        time_ns = time_ns or time.time_ns()
        self._put(lambda database: self._writer.add_event(time_ns, kind, text, who, database, pass_id))

    def note_settings(self, settings: Settings, who: str) -> None:
        """Whatever differs from the settings as they were last noted."""
        now_ns = time.time_ns()
        self._put(lambda database: self._writer.add_settings(now_ns, settings, who, database))

    def close(self) -> None:
        self._stop.set()
        self._thread.join(0.5)

    def _put(self, job: Job) -> None:
        if len(self._waiting) == _MOST_WAITING:
            self._complain("the disk is too slow")
        self._waiting.append(job)

    def _run(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stop.wait(_COMMIT_EVERY_S)
            if jobs := [self._waiting.popleft() for _ in range(len(self._waiting))]:
                self._write(jobs)
        if self._database:
            self._database.close()

    def _write(self, jobs: list[Job]) -> None:
        before = self._writer.bookmark()
        try:
            self._database = database = self._database or open_for_writing(self._folder)
            with database:
                for job in jobs:
                    job(database)
                # Not on opening, since a long pass takes seconds to sum and the start would wait.
                if jobs:
                    self._writer.save_passes(database)
                if self._message_days:
                    oldest_ns = time.time_ns() - round(self._message_days * 86400e9)
                    needed = "SELECT min(+start_ns) FROM passes WHERE summed IS NULL"
                    old = f"SELECT id FROM messages WHERE sent_ns < min(?1, coalesce(({needed}), ?1)) LIMIT 2000"
                    database.execute(f"DELETE FROM messages WHERE id IN ({old})", [oldest_ns])
            self.problem = None
        except Refusal:
            raise
        except Exception as error:  # whatever it is, the thread must live to say so
            self._complain(str(error))
            self._writer = before
            if isinstance(error, sqlite3.OperationalError | OSError):
                # The disk may recover.
                self._waiting.extendleft(reversed(jobs[: max(_MOST_RETRIED - len(self._waiting), 0)]))
            elif isinstance(error, sqlite3.Error) and is_damage(error) and self._database:
                self._database.close()
                self._database, self._writer = None, HistoryWriter()
                set_aside(self._folder)

    def _complain(self, problem: str) -> None:
        if problem != self.problem:
            log.error("the history cannot be written: %s", problem)
        self.problem = problem
