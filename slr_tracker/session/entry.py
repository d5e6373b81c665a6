"""What goes into a session."""

from typing import Any, NamedTuple

from slr_tracker.messages import Frame
from slr_tracker.wire.packing import Pixels


class Entry(NamedTuple):
    """One input to a session, as plain data. A recording is a journal of these."""

    name: str
    """`frame`, `tick`, `stop`, `report`, `config`, `orbits`, `clock`, or the path of a command."""
    now_ns: int
    body: Any = None
    who: str | None = None
    pixels: Pixels | None = None
    sent_ns: int | None = None
    """When the message was made, if the work took time."""

    @classmethod
    def of(cls, frame: Frame, now_ns: int) -> Entry:
        return cls("frame", now_ns, dict(zip(frame._fields[1:], frame[1:], strict=True)), pixels=frame.pixels)
