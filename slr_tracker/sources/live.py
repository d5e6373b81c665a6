"""What the real-time loop needs of any source of live frames."""

import logging
import socket
import threading
from abc import ABC, abstractmethod
from typing import Any

from slr_tracker.config.settings import CameraSettings
from slr_tracker.errors import Refusal
from slr_tracker.messages import Frame

log = logging.getLogger(__name__)


class LiveSource(ABC):
    def __init__(self) -> None:
        self.dropped = self.bad = 0
        """Frames passed over for a newer one, and frames that could not be used."""
        self.last_problem: str | None = None

    @property
    @abstractmethod
    def waitable(self) -> Any:
        """A ZeroMQ socket or a file descriptor that is readable when `take` may have a frame."""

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
    """A thread does all that may block, and leaves the newest frame for the loop."""

    def __init__(self) -> None:
        super().__init__()
        self._newest: Frame | None = None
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
            frame, self._newest = self._newest, None
            if frame:
                self._bell.recv(1)
        return frame

    def close(self) -> None:
        self._stop.set()
        self._thread.join(0.5)
        with self._lock:
            self._bell.close()
            self._ringer.close()

    def _hand_over(self, frame: Frame) -> None:
        with self._lock:
            if self._newest:
                self.dropped += 1
            elif not self._stop.is_set():
                self._ringer.send(b".")
            self._newest = frame
