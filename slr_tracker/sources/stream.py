"""Frames over ZeroMQ: a JSON header, then the pixels."""

import time
from contextlib import closing

from slr_tracker.errors import Refusal
from slr_tracker.sources.header import decode_frame
from slr_tracker.sources.live import ThreadedSource
from slr_tracker.sources.picture import LARGEST_PICTURE_PX
from slr_tracker.wire.curve import Keys
from slr_tracker.wire.subscriber import Subscriber


class StreamSource(ThreadedSource):
    """Read by a thread, so that a frame's arrival is noted even while the loop works on the one before."""

    def __init__(self, address: str, keys: Keys | None = None) -> None:
        super().__init__()
        self._subscriber = Subscriber(address, "source.address", 4 * LARGEST_PICTURE_PX, 8, keys)
        self._thread.start()

    def _run(self) -> None:
        count = 0
        with closing(self._subscriber) as subscriber:
            while not self._stop.is_set():
                if subscriber.keep_alive().poll(100):
                    arrived_ns, count = time.time_ns(), count + 1
                    try:
                        self._hand_over(decode_frame(subscriber.drain(1)[0], count - 1, arrived_ns))
                    except Refusal as refusal:
                        self.note_bad(str(refusal))
