"""Start the real-time process and talk to it. This side imports none of its heavy libraries."""

import logging
import multiprocessing
import socket
import threading
import time
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.runtime.saved_state import SavedState

_PATIENCE_S = 2.0


class LoopDown(Exception):
    """The real-time process is dead, or does not answer."""


class Request(NamedTuple):
    number: int
    name: str
    arguments: dict[str, Any]
    deadline_s: float
    """On the monotonic clock. The caller has been told of failure by then, so it must not be carried out later."""


class Snapshot(NamedTuple):
    status: dict[str, Any]
    state: SavedState
    settings: Settings
    unsaved: dict[str, Any]


class LoopLink:
    def __init__(self, settings: Settings, saved: SavedState) -> None:
        """Returns when the loop is warm and publishing."""
        # Sockets rather than a pipe, because ZeroMQ can wait on them on Windows too.
        self._connection, theirs = (Connection(end.detach()) for end in socket.socketpair())
        self._lock, self._number = threading.Lock(), 0
        self._process = multiprocessing.get_context("spawn").Process(target=_enter, args=(theirs, settings, saved))
        self._process.start()
        theirs.close()
        try:
            self._receive(time.monotonic() + 600)
        except BaseException:
            self._process.kill()
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def call(self, name: str, **arguments: Any) -> Any:
        """`name` is a function in `commands.py`, or one of those that `Loop` answers itself."""
        deadline_s = time.monotonic() + _PATIENCE_S
        if not self._lock.acquire(timeout=_PATIENCE_S):
            raise LoopDown
        try:
            self._number += 1
            self._connection.send(Request(self._number, name, arguments, deadline_s - 0.2))
            return self._receive(deadline_s)
        except OSError:
            raise LoopDown from None
        finally:
            self._lock.release()

    def _receive(self, deadline_s: float) -> Any:
        try:
            while self._connection.poll(max(deadline_s - time.monotonic(), 0)):
                number, answer = self._connection.recv()
                if number == self._number:
                    if isinstance(answer, Refusal):
                        raise answer
                    return answer
        except EOFError:
            pass
        raise LoopDown

    def close(self) -> None:
        self._connection.close()
        self._process.join(1.5)
        self._process.kill()
        self._process.join()


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("slr_tracker").setLevel(logging.INFO)


def _enter(control: Connection, settings: Settings, saved: SavedState) -> None:
    from slr_tracker.runtime.loop import run_loop

    log_to_stderr()
    run_loop(control, settings, saved)
