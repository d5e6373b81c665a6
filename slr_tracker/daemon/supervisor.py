"""Keep a real-time loop alive: start it, hear it, save its state, and replace it when it dies or freezes."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from slr_tracker.config.settings import merged
from slr_tracker.daemon.line import Reply, Snapshot
from slr_tracker.daemon.link import LoopDown, LoopLink
from slr_tracker.errors import Refusal
from slr_tracker.session.saved_state import SavedState

log = logging.getLogger(__name__)
_FROZEN_S, _BUSY_S = 1.0, 30.0
"""A silent loop is given the longer time only while it is seen to work, as on a huge frame."""
_FRESH_S = 2.0
_MOST_FAILED_STARTS = 3


class Supervisor:
    def __init__(self, link: LoopLink, hear: Callable[[Any], None], tell: Callable[[str], None]) -> None:
        """`hear` gets all that the loop sends, and `tell` an event for the history."""
        self._hear, self._tell = hear, tell
        self.restarts = 0
        self._lock, self._stopped = threading.Lock(), False
        self._link = link
        first = link.wait_until_warm().snapshot
        assert first is not None
        self.snapshot, self.settings = first, link.settings
        self._listen(link)

    def _listen(self, link: LoopLink) -> None:
        def listen() -> None:
            for item in link.telemetry():
                if isinstance(item, Snapshot):
                    self._take(item)
                else:
                    self._hear(item)

        self._up, self._worked = True, (time.monotonic(), 0.0)
        self._listener = threading.Thread(target=listen, daemon=True)
        self._listener.start()

    def _take(self, snapshot: Snapshot | None) -> None:
        with self._lock:
            if snapshot and snapshot.taken_s >= self.snapshot.taken_s:
                if snapshot.changes != self.snapshot.changes:
                    self.settings = merged(self._link.settings, snapshot.changes)
                self.snapshot = snapshot

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self.snapshot.taken_s

    def fresh_snapshot(self) -> Snapshot:
        if not self._up or self.silent_s > _FRESH_S:
            raise LoopDown
        return self.snapshot

    def call(self, name: str, body: Any = None, who: str | None = None) -> Reply:
        if not self._up:
            raise LoopDown
        reply = self._link.call(name, body, who)
        self._take(reply.snapshot)
        return reply

    def check_for_failure(self) -> bool:
        """Call several times a second."""
        now_s = time.monotonic()
        if self.silent_s < _FROZEN_S / 2:
            self._worked = now_s, -1.0
        elif (worked_s := self._link.worked_s()) > self._worked[1] + 0.05:
            self._worked = now_s, worked_s
        frozen = now_s - self._worked[0] > _FROZEN_S or self.silent_s > _BUSY_S
        return self._up and (frozen or not self._link.alive)

    def restart(self, saved: Callable[[], SavedState]) -> None:
        """The new loop starts disarmed, since the saved state says that the last one was running."""
        problem = f"the real-time loop has {'frozen' if self._link.alive else 'died'}; starting another, disarmed"
        log.error("%s", problem)
        self._tell(problem)
        self._up = False
        self._link.kill()
        self._listener.join(1)
        for attempts_left in reversed(range(_MOST_FAILED_STARTS)):
            with self._lock:
                if self._stopped:
                    return
                self._link = LoopLink(self.settings, saved())
            try:
                self._take(self._link.wait_until_warm().snapshot)
                break
            except (LoopDown, Refusal) as error:
                if not attempts_left:
                    raise LoopDown(str(error)) from None
                time.sleep(0.5)
        self.restarts += 1
        self._listen(self._link)

    def stop(self) -> Snapshot | None:
        with self._lock:
            up, self._up, self._stopped = self._up, False, True
        if not up:
            self._link.kill()
            return None
        if last := self._link.stop():
            self._take(last.snapshot)
        self._listener.join(0.2)
        return last and last.snapshot
