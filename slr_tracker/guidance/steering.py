"""Send the offset that the present phase wants, within the limits, or say why not."""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from slr_tracker.errors import Refusal
from slr_tracker.guidance.calibration import Calibration
from slr_tracker.guidance.limits import Limits
from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.guidance.phases import BACK, MODES, REFUSE, STAY, Event, Phase, next_phase
from slr_tracker.guidance.scan import Scan
from slr_tracker.messages import Basis, InhibitReason, Mode, Reason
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
    basis: Basis | None = None


Wish = tuple[complex, Basis] | InhibitReason


@dataclass
class Steering:
    _offsets: Given[OffsetHistory]
    limits: Limits
    phase: Phase = Phase.DISARMED
    why: InhibitReason = DISARMED
    """The reason for not steering."""
    offset_known: bool = True
    arm_when_known: bool = False
    wanted_arcsec: complex | None = None
    """In the newest message, before the limits."""
    routine: Scan | Calibration | None = None
    finished: Calibration | None = None
    """A calibration that has ended, for the session to collect."""
    steered_s: float = -math.inf
    _decided_s: float = -math.inf
    _before_routine: tuple[Phase, InhibitReason] = Phase.DISARMED, DISARMED
    _goal_arcsec: complex | None = None
    _goal_until_s: float = math.inf
    _goal_basis: Basis = Basis.OPERATOR

    @property
    def mode(self) -> Mode:
        return MODES[self.phase]

    def check(self, event: Event) -> None:
        if next_phase(self.phase, event) == REFUSE:
            busy = f"the mount is busy with `{self.mode}`; hold to stop that"
            raise Refusal(busy if self.routine else "steering is disarmed; arm it first")

    def handle(self, event: Event, why: InhibitReason | None = None, routine: Scan | Calibration | None = None) -> None:
        self.check(event)
        if (phase := next_phase(self.phase, event)) == STAY:
            return
        if isinstance(self.routine, Calibration):
            if self._goal_until_s == math.inf:
                self.routine.failure = self.routine.failure or "it was stopped before its end"
            self.finished = self.routine
        before = self.phase, self.why
        self.phase, self.why = self._before_routine if phase == BACK else (Phase(phase), why or self.why)
        self.routine, self._before_routine, self.arm_when_known = routine, before, False
        self._goal_arcsec, self._goal_until_s = None, math.inf

    def go_to(self, offset_arcsec: complex, basis: Basis = Basis.OPERATOR) -> None:
        self._goal_arcsec, self._goal_until_s, self._goal_basis = offset_arcsec, math.inf, basis

    def go_by(self, step_arcsec: complex) -> complex:
        self.go_to(
            goal := (self._offsets.sent_arcsec if self._goal_arcsec is None else self._goal_arcsec) + step_arcsec
        )
        return goal

    def begin_pass(self, now_s: float) -> None:
        """The mount drops its offset in one step, told or not."""
        self._goal_until_s = math.inf
        self.handle(Event.DONE)
        self.handle(Event.PASS)
        self._offsets.send(now_s, 0j)
        if self.phase is not Phase.DISARMED:
            self.go_to(0j, Basis.MODEL)

    def decide(
        self,
        now_s: float,
        blocked: InhibitReason | None,
        guide: Callable[[], Wish],
        scan: Callable[[Scan], Wish | None],
    ) -> Decision:
        elapsed_s, self._decided_s, sent = (
            min(max(now_s - self._decided_s, 0), HEARTBEAT_S),
            now_s,
            self._offsets.sent_arcsec,
        )
        self.wanted_arcsec = None
        if self._goal_arcsec is not None and now_s > self._goal_until_s:
            self.handle(Event.DONE)
            self._goal_arcsec = None
        if self.phase is not Phase.DISARMED and abs(sent) > self.limits.offset_arcsec:
            self.handle(Event.DISARM, InhibitReason(Reason.RUNAWAY, "the offset was beyond guidance.max_offset_arcsec"))
        if self.phase is Phase.DISARMED:
            return Decision(self.why)
        if blocked:
            if isinstance(self.routine, Calibration):
                self._end_routine(blocked.detail)
            return Decision(blocked)
        if isinstance(wish := self._want(now_s, guide, scan), InhibitReason):
            return Decision(wish)
        wanted, basis = wish
        if not cmath.isfinite(wanted):
            self.handle(Event.DISARM, InhibitReason(Reason.RUNAWAY, "the correction was not a number"))
            return Decision(self.why)
        offset, limited = self.limits.apply(wanted, sent, elapsed_s)
        self._offsets.send(now_s, offset)
        self.wanted_arcsec, self.steered_s = wanted, now_s
        if self._goal_arcsec is not None and (limited is None or (limited == "total" and offset == sent)):
            self._goal_until_s = min(self._goal_until_s, now_s + _REPEAT_S)
        return Decision(None, limited, basis)

    def _want(self, now_s: float, guide: Callable[[], Wish], scan: Callable[[Scan], Wish | None]) -> Wish:
        if (routine := self.routine) and self._goal_arcsec is None:
            if isinstance(routine, Scan):
                if wish := scan(routine):
                    return wish
            elif (wanted := routine.advance_arcsec(now_s, self._offsets.model, self.limits.rate_arcsec_s)) is not None:
                return wanted, Basis.OPERATOR
            self._end_routine(None)
        ordered = None if self._goal_arcsec is None else (self._goal_arcsec, self._goal_basis)
        if self.phase is not Phase.GUIDING or (ordered and self._goal_until_s == math.inf):
            return ordered or self.why
        if isinstance(guided := guide(), InhibitReason) and ordered:
            return ordered
        self._goal_arcsec = None
        return guided

    def _end_routine(self, failure: str | None) -> None:
        """Go back to where it began. It ends once the mount is there."""
        if self.routine and self._goal_arcsec is None:
            if isinstance(self.routine, Calibration):
                self.routine.failure = self.routine.failure or failure
            self.go_to(self.routine.start_arcsec, Basis.SEARCH if isinstance(self.routine, Scan) else Basis.OPERATOR)
