"""Who moves the mount just now: nobody, the controller, the operator, a scan or a calibration."""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from slr_tracker.errors import Refusal
from slr_tracker.guidance.calibration import Calibration
from slr_tracker.guidance.limits import Limits
from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.guidance.scan import Scan
from slr_tracker.messages import InhibitReason, Mode, Reason
from slr_tracker.wire.packing import Given

HEARTBEAT_S = 0.2
"""The longest time between messages."""
DISARMED = InhibitReason(Reason.DISARMED, "steering is disarmed")
HELD = InhibitReason(Reason.HELD, "the operator holds the offset")
UNKNOWN_OFFSET = InhibitReason(
    Reason.UNKNOWN_OFFSET, "the offset that the mount holds is unknown; give it as current_offset_arcsec when arming"
)
_REPEAT_S = 0.5
"""A move that the operator asked for is sent this long after it is complete, in case a message is lost."""


class Decision(NamedTuple):
    inhibit: InhibitReason | None
    limited: str | None = None


@dataclass
class Steering:
    _offsets: Given[OffsetHistory]
    limits: Limits
    mode: Mode = Mode.WATCH
    why: InhibitReason = DISARMED
    """The reason for watching or holding."""
    offset_known: bool = True
    arm_when_known: bool = False
    routine: Scan | Calibration | None = None
    finished: Calibration | None = None
    """A calibration that has ended, for the session to collect."""
    steered_s: float = -math.inf
    cleared_s: float = -math.inf
    _decided_s: float = -math.inf
    _before_routine: tuple[Mode, InhibitReason] = Mode.WATCH, DISARMED
    _goal_arcsec: complex | None = None
    _goal_until_s: float = math.inf

    def arm(self) -> None:
        if not self.offset_known:
            raise Refusal(UNKNOWN_OFFSET.detail)
        self._switch(Mode.GUIDE, DISARMED)

    def disarm(self, why: InhibitReason = DISARMED) -> None:
        self._switch(Mode.WATCH, why)
        self.arm_when_known = False

    def hold(self, why: InhibitReason = HELD) -> None:
        armed = self.mode is not Mode.WATCH and not (self.routine and self._before_routine[0] is Mode.WATCH)
        if armed or self.routine:
            self._switch(*((Mode.HOLD, why) if armed else self._before_routine))

    def require_armed(self) -> None:
        if self.mode is Mode.WATCH:
            raise Refusal("steering is disarmed; arm it first")
        if self.routine:
            raise Refusal(f"the mount is busy with `{self.mode}`; hold to stop that")

    def go_to(self, offset_arcsec: complex) -> None:
        self._goal_arcsec, self._goal_until_s = offset_arcsec, math.inf

    def go_by(self, step_arcsec: complex) -> None:
        self.go_to((self._offsets.commanded_arcsec if self._goal_arcsec is None else self._goal_arcsec) + step_arcsec)

    def start(self, routine: Scan | Calibration) -> None:
        before = self.mode, self.why
        self._switch(Mode.SCAN if isinstance(routine, Scan) else Mode.CALIBRATE, self.why)
        self.routine, self._before_routine = routine, before

    def clear(self, now_s: float) -> None:
        """A new pass starts from no offset, in one step. A hold was about the old pass, unless the operator set it."""
        mode, why = self._before_routine if self.routine else (self.mode, self.why)
        self._switch(Mode.GUIDE if mode is Mode.HOLD and why != HELD else mode, why)
        self._offsets.command(now_s, 0j)
        self.cleared_s = now_s
        if self.mode is not Mode.WATCH:
            self.go_to(0j)

    def decide(
        self, now_s: float, blocked: InhibitReason | None, along: complex, guide: Callable[[], complex | InhibitReason]
    ) -> Decision:
        """Command the next offset, or say why not. `along` is the direction of the track."""
        elapsed_s, self._decided_s = min(max(now_s - self._decided_s, 0), HEARTBEAT_S), now_s
        if self.mode is Mode.WATCH:
            return Decision(self.why)
        if blocked:
            if self.routine:
                self._wind_up(blocked.detail)
            return Decision(blocked)
        held = self._offsets.commanded_arcsec
        if abs(held) > self.limits.offset_arcsec:
            self.disarm(InhibitReason(Reason.RUNAWAY, "the offset in force is beyond guidance.max_offset_arcsec"))
            return Decision(self.why)
        wanted = self._wanted(now_s, held, along, guide)
        if isinstance(wanted, InhibitReason):
            return Decision(wanted)
        if not cmath.isfinite(wanted):
            self.disarm(InhibitReason(Reason.RUNAWAY, "the correction was not a number"))
            return Decision(self.why)
        offset, limited = self.limits.apply(wanted, held, elapsed_s)
        self._offsets.command(now_s, offset)
        self.steered_s = now_s
        if isinstance(self.routine, Calibration):
            self.routine.sent(now_s, offset)
        if self._goal_arcsec is not None and (limited is None or (limited == "total" and offset == held)):
            self._goal_until_s = min(self._goal_until_s, now_s + _REPEAT_S)
        return Decision(None, limited)

    def _wanted(
        self, now_s: float, held: complex, along: complex, guide: Callable[[], complex | InhibitReason]
    ) -> complex | InhibitReason:
        if self._goal_arcsec is not None and now_s > self._goal_until_s:
            self._goal_arcsec = None
            if self.routine:
                self._switch(*self._before_routine)
                if self.mode is Mode.WATCH:
                    return self.why
        if self.routine and self._goal_arcsec is None:
            routine = self.routine
            wanted = (
                routine.advance_arcsec(now_s, held, along)
                if isinstance(routine, Scan)
                else routine.advance_arcsec(now_s, self.limits.rate_arcsec_s)
            )
            if wanted is not None:
                return wanted
            self._wind_up(None)
        if self._goal_arcsec is not None and (self._goal_until_s == math.inf or self.mode is not Mode.GUIDE):
            return self._goal_arcsec
        if self.mode is not Mode.GUIDE:
            return self.why
        guided = guide()
        if isinstance(guided, InhibitReason) and self._goal_arcsec is not None:
            return self._goal_arcsec
        self._goal_arcsec = None
        return guided

    def _wind_up(self, failure: str | None) -> None:
        """Go back to where the routine began. It ends once the mount is there."""
        assert self.routine is not None
        if self._goal_arcsec is None:
            if isinstance(self.routine, Calibration):
                self.routine.failure = self.routine.failure or failure
            self.go_to(self.routine.start_arcsec)

    def _switch(self, mode: Mode, why: InhibitReason) -> None:
        if isinstance(self.routine, Calibration):
            if self._goal_until_s == math.inf:
                self.routine.failure = self.routine.failure or "it was stopped before its end"
            self.finished = self.routine
        self.mode, self.why, self.routine = mode, why, None
        self._goal_arcsec, self._goal_until_s = None, math.inf
