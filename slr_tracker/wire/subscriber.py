"""A ZeroMQ subscription that never blocks and never stays dead."""

import time

import zmq

from slr_tracker.errors import Refusal
from slr_tracker.wire.curve import Keys


class Subscriber:
    def __init__(
        self, address: str, key: str, largest_bytes: int, backlog: int, keys: Keys | None = None, renew_s: float = 30.0
    ) -> None:
        """`key` names the address in a refusal. With a `backlog` of 1, only the newest message is kept."""
        self._address, self._key, self._largest_bytes, self._backlog = address, key, largest_bytes, backlog
        self._keys, self._renew_s = keys, renew_s
        self._connect()

    def _connect(self) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set(zmq.RCVHWM, self._backlog)
        self._socket.set(zmq.MAXMSGSIZE, self._largest_bytes)
        self._socket.set(zmq.CONFLATE, self._backlog == 1)
        self._socket.set(zmq.IPV6, "[" in self._address)
        self._socket.subscribe(b"")
        if self._keys:
            self._keys.call_with(self._socket)
        self._heard_s = time.monotonic()
        try:
            self._socket.connect(self._address)
        except zmq.ZMQError as error:
            raise Refusal(f"{self._key}: cannot connect to {self._address}: {zmq.strerror(error.errno or 0)}") from None

    def keep_alive(self) -> zmq.Socket[bytes]:
        """Returns the socket to wait on.

        ZeroMQ gives up on a peer for good after one oversized message or a refused key, and never notices one that has
        lost power. So a long silence makes a new socket.
        """
        if time.monotonic() - self._heard_s > self._renew_s:
            self.close()
            self._connect()
        return self._socket

    @property
    def has_more(self) -> bool:
        return bool(int(self._socket.get(zmq.EVENTS)) & zmq.POLLIN)

    def drain(self, most: int | None = None) -> list[list[memoryview]]:
        """The waiting messages, oldest first, each as its parts."""
        messages: list[list[memoryview]] = []
        while len(messages) < (most or 4 * self._backlog) and self.has_more:
            messages.append([part.buffer for part in self._socket.recv_multipart(copy=False)])
            self._heard_s = time.monotonic()
        return messages

    def close(self) -> None:
        self._socket.close()
