"""Start the real-time process and talk to it. This side imports none of its heavy libraries."""

import logging
import multiprocessing
import socket
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import psutil

from slr_tracker.config.settings import Settings
from slr_tracker.daemon.saved_state import SavedState
from slr_tracker.errors import Refusal

_PATIENCE_S = 2.0


class LoopDown(Exception):
    """The real-time process is dead, or does not answer."""


class Request(NamedTuple):
    number: int
    name: str
    arguments: dict[str, Any]
    deadline_s: float
    """On the monotonic clock. The caller has been told of failure by then, so it must not be carried out later."""
    who: str | None = None


class Snapshot(NamedTuple):
    taken_s: float
    """On the monotonic clock."""
    status: dict[str, Any]
    state: SavedState
    settings: Settings
    unsaved: dict[str, Any]


class LoopLink:
    def __init__(self, settings: Settings, saved: SavedState) -> None:
        """Returns at once; `wait_until_warm` comes next."""
        # Sockets rather than a pipe, because ZeroMQ can wait on them on Windows too.
        self._connection, theirs = (Connection(end.detach()) for end in socket.socketpair())
        self._lock, self._number = threading.Lock(), 0
        self.feed, their_feed = socket.socketpair()
        arguments = theirs, their_feed, settings, saved
        self._process = multiprocessing.get_context("spawn").Process(target=_enter, args=arguments, daemon=True)
        self._process.start()
        self._usage = psutil.Process(self._process.pid)
        theirs.close()
        their_feed.close()

    def wait_until_warm(self) -> Snapshot:
        try:
            return self._receive(time.monotonic() + 600)
        except BaseException:
            self.kill()
            raise

    def worked_s(self) -> float:
        """The processor time that the loop has had."""
        with suppress(psutil.Error):
            return sum(self._usage.cpu_times()[:2])
        return 0.0

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def call(self, name: str, who: str | None = None, **arguments: Any) -> Any:
        """`name` is a function in `commands.py`, or one of those that `Loop` answers itself."""
        deadline_s = time.monotonic() + _PATIENCE_S
        return self._exchange(Request(0, name, arguments, deadline_s - 0.2, who), deadline_s)

    def _exchange(self, request: Request, deadline_s: float) -> Any:
        if not self._lock.acquire(timeout=max(deadline_s - time.monotonic(), 0)):
            raise LoopDown
        try:
            self._number += 1
            self._connection.send(request._replace(number=self._number))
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
        except (EOFError, OSError):
            pass
        raise LoopDown

    def stop(self) -> Snapshot | None:
        """The loop sends a last message, if it still can."""
        last = None
        with suppress(LoopDown):
            last = self._exchange(Request(0, "stop", {}, 0), time.monotonic() + 0.7)
            self._process.join(0.6)
        self.kill()
        return last

    def kill(self) -> None:
        self._process.kill()
        self._process.join(1)


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("slr_tracker").setLevel(logging.INFO)


def _enter(control: Connection, feed: socket.socket, settings: Settings, saved: SavedState) -> None:
    from slr_tracker.daemon.loop import run_loop

    log_to_stderr()
    run_loop(control, feed, settings, saved)
