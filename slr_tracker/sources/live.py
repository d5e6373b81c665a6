"""What the real-time loop needs of any source of live frames."""

import logging
from abc import ABC, abstractmethod
from typing import Any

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
    def take(self) -> Frame | None:
        """The newest frame not yet taken. Never blocks."""

    @abstractmethod
    def close(self) -> None: ...

    def note_bad(self, problem: str) -> None:
        self.bad += 1
        # A camera that sends nothing but bad frames must not fill the log.
        if self.bad <= 20 or self.bad % 100 == 0:
            log.warning("skipped a bad frame (%d so far): %s", self.bad, problem)
        self.last_problem = problem
