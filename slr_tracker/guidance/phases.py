"""Who moves the mount: the states of the steering, and their one table of transitions. The manual shows it."""

from enum import StrEnum

from slr_tracker.messages import Mode


class Phase(StrEnum):
    DISARMED = "disarmed"
    GUIDING = "guiding"
    HELD = "held"
    """By the operator."""
    PAUSED = "paused"
    """By the daemon."""
    SCANNING = "scanning"
    CALIBRATING = "calibrating"
    CALIBRATING_DISARMED = "calibrating while disarmed"


class Event(StrEnum):
    ARM = "arm, resume"
    DISARM = "disarm, or a fault"
    HOLD = "hold"
    PAUSE = "paddle, step, echoes"
    MOVE = "nudge, zero"
    SCAN = "scan"
    CALIBRATE = "calibrate"
    LOCK = "the target is seen"
    DONE = "the routine ends"
    PASS = "a new pass"


_D, _G, _H, _P, _S, _C, _CD = Phase
MODES = dict(zip(Phase, map(Mode, ("watch", "guide", "hold", "hold", "scan", "calibrate", "calibrate")), strict=True))
STAY, BACK, REFUSE = "·", "as before", "refused"
# fmt: off
TRANSITIONS: dict[Event, tuple[str, ...]] = {
    #                 _D      _G    _H    _P    _S      _C      _CD
    Event.ARM:       (_G,     STAY, _G,   _G,   STAY,   STAY,   STAY),
    Event.DISARM:    (_D,     _D,   _D,   _D,   _D,     _D,     _D),
    Event.HOLD:      (STAY,   _H,   _H,   _H,   _H,     _H,     BACK),
    Event.PAUSE:     (STAY,   _P,   STAY, _P,   _P,     _P,     BACK),
    Event.MOVE:      (REFUSE, STAY, STAY, STAY, REFUSE, REFUSE, REFUSE),
    Event.SCAN:      (REFUSE, _S,   _S,   _S,   REFUSE, REFUSE, REFUSE),
    Event.CALIBRATE: (_CD,    _C,   _C,   _C,   REFUSE, REFUSE, REFUSE),
    Event.LOCK:      (STAY,   STAY, STAY, STAY, _G,     STAY,   STAY),
    Event.DONE:      (STAY,   STAY, STAY, STAY, BACK,   BACK,   BACK),
    Event.PASS:      (STAY,   _G,   _H,   _G,   STAY,   STAY,   STAY),
}
# fmt: on


def next_phase(phase: Phase, event: Event) -> str:
    return TRANSITIONS[event][list(Phase).index(phase)]
