"""The history's events: what has changed between two messages, in words."""

from collections.abc import Iterator

from slr_tracker.messages import Basis, Mode, Reason, State
from slr_tracker.records.telemetry import Sent

_ORDINARY = (None, Reason.DISARMED, Reason.NO_TARGET, Reason.AMBIGUOUS, Reason.NO_FRAMES)
_MODES = {
    Mode.WATCH: "disarmed",
    Mode.GUIDE: "guiding",
    Mode.HOLD: "holding",
    Mode.CALIBRATE: "calibrating",
    Mode.SCAN: "scanning",
}


def circumstances(sent: Sent) -> tuple[object, ...]:
    """There is no event while these stay the same."""
    now = sent.message
    return now.run, now.pass_id, now.state, now.mode, now.reason, now.guided_by is Basis.ECHOES, sent.echoes_found


def changes(before: Sent | None, sent: Sent) -> Iterator[tuple[str, str, int]]:
    """The kind and the text of each, and the `pass_id` that it belongs to."""
    last, now = before.message if before else None, sent.message
    if last and now.pass_id != last.pass_id:
        if last.target_id:
            yield "pass", f"the pass of {last.target_id} has ended", last.pass_id
        if now.target_id:
            yield "pass", f"the pass of {now.target_id} begins", now.pass_id
    for kind, text in _within_a_pass(before, sent):
        yield kind, text, now.pass_id


def _within_a_pass(before: Sent | None, sent: Sent) -> Iterator[tuple[str, str]]:
    last, now = before.message if before else None, sent.message
    if now.target and not (last and last.target):
        yield "lock", f"locked, at a signal-to-noise ratio of {now.target.snr:.1f}"
    if before and last and now.pass_id == last.pass_id:
        if last.target and not now.target and now.state is State.SEARCHING:
            yield "lock", "lock lost"
        if bool(sent.echoes_found) != bool(before.echoes_found):
            yield "lock", "echoes found" if sent.echoes_found else "echoes lost"
        if (now.guided_by is Basis.ECHOES) != (last.guided_by is Basis.ECHOES):
            yield "lock", "steering on echoes" if now.guided_by is Basis.ECHOES else "no longer steering on echoes"
    if last and now.state is State.NO_FRAMES is not last.state:
        yield "problem", "frames have stopped"
    if last and now.mode is not last.mode:
        yield "mode", f"now {_MODES[now.mode]}"
    if now.reason not in _ORDINARY and now.reason != (last and last.reason):
        yield "reason", f"not steering: {now.detail}"
