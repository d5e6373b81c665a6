"""The one-way line from the real-time loop to the other process. The loop never waits for it."""

import pickle
import queue
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

_LENGTH = struct.Struct("<Q")
_MOST_BATCHES = 10_000


class FeedSender:
    def __init__(self, line: socket.socket) -> None:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        self._line = line
        self._queue: queue.SimpleQueue[tuple[list[Any], int] | None] = queue.SimpleQueue()
        self._put_bytes = self._sent_bytes = 0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def waiting_bytes(self) -> int:
        return self._put_bytes - self._sent_bytes

    def put(self, batch: list[Any], size_bytes: int) -> bool:
        """False if it had to be dropped."""
        if self._queue.qsize() > _MOST_BATCHES:
            return False
        self._put_bytes += size_bytes
        self._queue.put((batch, size_bytes))
        return True

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(0.4)

    def _run(self) -> None:
        with suppress(OSError), self._line:
            for batch, size_bytes in iter(self._queue.get, None):
                # Pixels go from where they lie to the socket, without a copy.
                arrays: list[pickle.PickleBuffer] = []
                body = pickle.dumps(batch, 5, buffer_callback=arrays.append)
                head = pickle.dumps((body, [array.raw().nbytes for array in arrays]))
                self._line.sendall(_LENGTH.pack(len(head)) + head)
                for array in arrays:
                    self._line.sendall(array.raw())
                self._sent_bytes += size_bytes


def read_feed(line: socket.socket) -> Iterator[Any]:
    """Until the loop ends."""

    def read(size_bytes: int) -> Any:
        content, done = np.empty(size_bytes, np.uint8).data, 0
        while done < size_bytes:
            if not (more := line.recv_into(content[done:], 0, getattr(socket, "MSG_WAITALL", 0))):
                raise EOFError
            done += more
        return content

    with suppress(EOFError, OSError), line:
        while True:
            body, sizes_bytes = pickle.loads(read(*_LENGTH.unpack(read(_LENGTH.size))))
            yield from pickle.loads(body, buffers=[read(size) for size in sizes_bytes])
