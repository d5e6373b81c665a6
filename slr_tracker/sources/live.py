"""What the real-time loop needs of any source of live frames."""

import logging
import math
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

from slr_tracker.config.settings import CameraSettings
from slr_tracker.errors import Refusal
from slr_tracker.messages import Frame

log = logging.getLogger(__name__)
_IN_TURN_NS = 50_000_000
"""No frame taken in turn has waited longer than this."""


class LiveSource(ABC):
    def __init__(self) -> None:
        self.dropped = self.bad = 0
        """Frames passed over for a newer one, and frames that could not be used."""
        self.last_problem: str | None = None

    @property
    @abstractmethod
    def waitable(self) -> int:
        """A file descriptor that is readable when `take` may have a frame."""

    @abstractmethod
    def take(self, in_turn: bool = False) -> Frame | None:
        """The newest frame not yet taken; or with `in_turn`, the next if it has hardly waited. Never blocks."""

    @abstractmethod
    def close(self) -> None: ...

    def control(self, wanted: CameraSettings) -> None:
        """Ask for an exposure and a gain. Never blocks."""
        for name in ("exposure_s", "gain", "auto_exposure"):
            if getattr(wanted, name) not in (None, False):
                raise Refusal(f"camera.{name}: this kind of source cannot set it; use the camera's own program")

    def controls(self) -> dict[str, Any] | None:
        """What is in force, and the ranges, if a camera is under our control."""
        return None

    def note_bad(self, problem: str) -> None:
        self.bad += 1
        # A camera that sends nothing but bad frames must not fill the log.
        if self.bad <= 20 or self.bad % 100 == 0:
            log.warning("skipped a bad frame (%d so far): %s", self.bad, problem)
        self.last_problem = problem


class ThreadedSource(LiveSource):
    """A thread does all that may block, and leaves the newest frames for the loop."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting = deque[Frame]()
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._bell, self._ringer = socket.socketpair()
        self._thread = threading.Thread(target=self._run, daemon=True)

    @abstractmethod
    def _run(self) -> None: ...

    @property
    def waitable(self) -> int:
        return self._bell.fileno()

    def take(self, in_turn: bool = False) -> Frame | None:
        with self._lock:
            if not self._waiting:
                return None
            self._drop_until(time.time_ns() - _IN_TURN_NS if in_turn else math.inf)
            if len(self._waiting) == 1:
                self._bell.recv(1)
            return self._waiting.popleft()

    def close(self) -> None:
        self._stop.set()
        self._thread.join(0.5)
        with self._lock:
            self._bell.close()
            self._ringer.close()

    def _hand_over(self, frame: Frame) -> None:
        with self._lock:
            if self._stop.is_set():
                return
            if not self._waiting:
                self._ringer.send(b".")
            self._waiting.append(frame)
            self._drop_until(frame.arrived_ns - _IN_TURN_NS)

    def _drop_until(self, arrived_ns: float) -> None:
        while len(self._waiting) > 1 and self._waiting[0].arrived_ns < arrived_ns:
            self._waiting.popleft()
            self.dropped += 1
