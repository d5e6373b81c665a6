"""Start the real-time process and talk to it."""

import logging
import multiprocessing
import secrets
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psutil
import zmq

from slr_tracker.config.settings import Settings
from slr_tracker.daemon.line import Line, Reply, Request
from slr_tracker.daemon.signals import on_stop
from slr_tracker.errors import Refusal
from slr_tracker.session.saved_state import SavedState

_PATIENCE_S = 2.0


class LoopDown(Exception):
    """The real-time process is dead, or does not answer."""

    def __init__(self, cause: str = "the real-time loop does not answer") -> None:
        super().__init__(cause)


class LoopLink:
    def __init__(self, settings: Settings, saved: SavedState) -> None:
        """Returns at once; `wait_until_warm` comes next."""
        self.settings, self._lock, self._number, secret = settings, threading.Lock(), 0, secrets.token_hex(16).encode()
        self._control, self._telemetry = (Line(zmq.Context.instance(), secret) for _ in range(2))
        arguments = secret, self._control.address, self._telemetry.address, settings, saved
        self._process = multiprocessing.get_context("spawn").Process(target=_enter, args=arguments, daemon=True)
        self._process.start()
        self._usage = psutil.Process(self._process.pid)

    def wait_until_warm(self) -> Reply:
        try:
            return self._receive(time.monotonic() + 600)
        except BaseException:
            self.kill()
            raise

    def telemetry(self) -> Iterator[Any]:
        """Until the loop has ended."""
        with self._telemetry.socket:
            while (item := self._telemetry.receive(0.05)) is not None or self.alive:
                if item is not None:
                    yield item

    def worked_s(self) -> float:
        """The processor time that the loop has had."""
        with suppress(psutil.Error):
            return sum(self._usage.cpu_times()[:2])
        return 0.0

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def call(self, name: str, body: Any = None, who: str | None = None, patience_s: float = _PATIENCE_S) -> Reply:
        deadline_s = time.monotonic() + patience_s
        if not self._lock.acquire(timeout=patience_s):
            raise LoopDown
        try:
            self._number += 1
            self._control.send(Request(self._number, name, body, who, deadline_s - 0.2))
            return self._receive(deadline_s)
        finally:
            self._lock.release()

    def _receive(self, deadline_s: float) -> Reply:
        while time.monotonic() < deadline_s:
            was_alive, reply = self.alive, self._control.receive(0.02)
            if reply and reply.number == self._number:
                if reply.refusal:
                    raise Refusal(reply.refusal)
                return reply
            if not (reply or was_alive):
                break
        raise LoopDown

    def stop(self) -> Reply | None:
        """The loop sends a last message, if it still can."""
        last = None
        with suppress(LoopDown):
            last = self.call("stop", patience_s=0.7)
            self._process.join(0.6)
        self.kill()
        return last

    def kill(self) -> None:
        self._process.kill()
        self._process.join(1)


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("slr_tracker").setLevel(logging.INFO)


def _enter(*arguments: Any) -> None:
    # Ctrl-C reaches the whole process group; the other process will ask this one to stop.
    on_stop(signal.SIG_IGN)
    from slr_tracker.daemon.loop import run_loop

    log_to_stderr()
    run_loop(*arguments)
