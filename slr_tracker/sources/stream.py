"""Frames over ZeroMQ: a JSON header, then the pixels."""

import math
import time

import zmq

from slr_tracker.errors import Refusal
from slr_tracker.messages import Frame
from slr_tracker.sources.header import decode_frame
from slr_tracker.sources.live import LiveSource
from slr_tracker.sources.picture import LARGEST_PICTURE_PX
from slr_tracker.wire.curve import Keys
from slr_tracker.wire.subscriber import Subscriber

_IN_TURN_S = 0.05
"""No frame taken in turn has waited longer than this."""


class StreamSource(LiveSource):
    def __init__(self, address: str, keys: Keys | None = None) -> None:
        super().__init__()
        self._emptied_s = -math.inf
        self._subscriber, self._count = Subscriber(address, "source.address", 4 * LARGEST_PICTURE_PX, 8, keys), 0

    @property
    def waitable(self) -> zmq.Socket[bytes]:
        return self._subscriber.keep_alive()

    def take(self, in_turn: bool = False) -> Frame | None:
        in_turn &= time.monotonic() - self._emptied_s < _IN_TURN_S
        waiting, arrived_ns = self._subscriber.drain(1 if in_turn else None), time.time_ns()
        if not (in_turn and self._subscriber.has_more):
            self._emptied_s = time.monotonic()
        self._count += len(waiting)
        for skipped, parts in enumerate(reversed(waiting)):
            try:
                frame = decode_frame(parts, self._count - 1 - skipped, arrived_ns)
            except Refusal as refusal:
                self.note_bad(str(refusal))
            else:
                self.dropped += len(waiting) - 1 - skipped
                return frame
        return None

    def close(self) -> None:
        self._subscriber.close()
