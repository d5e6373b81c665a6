"""Arm an autonomous station again after its loop has been replaced, when that is safe and nobody has said no."""

import threading
import time
from collections.abc import Callable

from slr_tracker.messages import Json

_MOST_TIMES, _WITHIN_S, _PATIENCE_S = 3, 3600.0, 600.0


class Rearming:
    def __init__(self) -> None:
        self._lock, self._until_s, self._times_s = threading.Lock(), 0.0, list[float]()
        self._is_ordered_off = False

    def note_order(self, name: str) -> None:
        """Before it is passed on, since a stop counts even if no loop is there to hear it."""
        if name.startswith("guidance/"):
            with self._lock:
                self._until_s, self._is_ordered_off = (
                    0.0,
                    name not in ("guidance/arm", "guidance/resume", "guidance/nudge", "guidance/scan"),
                )

    def note_crash(self, last_status: Json, is_autonomous: bool) -> None:
        with self._lock:
            now_s = time.monotonic()
            self._times_s = [time_s for time_s in self._times_s if now_s - time_s < _WITHIN_S]
            was_guiding = last_status["message"]["mode"] == "guide" or now_s < self._until_s
            if is_autonomous and was_guiding and not self._is_ordered_off and len(self._times_s) < _MOST_TIMES:
                self._until_s = now_s + _PATIENCE_S

    def keep_up(self, status: Json, is_autonomous: bool, arm: Callable[[], object]) -> None:
        """Safe means that fresh reports allow steering, and tell the offset that the mount holds."""
        with self._lock:
            is_due = time.monotonic() < self._until_s and status["message"]["reason"] == "disarmed"
            if is_due and is_autonomous and all(status["station"].values()):
                self._until_s, self._times_s = 0.0, [*self._times_s, time.monotonic()]
                arm()
