"""A socket that others subscribe to: the daemon's corrections, or the bridge's reports."""

from contextlib import ExitStack

import zmq

from slr_tracker.errors import Refusal
from slr_tracker.wire.curve import Keys


class Publisher:
    def __init__(self, address: str, key: str, keys: Keys | None = None) -> None:
        """`key` names the address in a refusal."""
        with ExitStack() as resources:
            # A context of its own, so that sending never queues behind a large frame being received.
            context = resources.enter_context(zmq.Context[zmq.Socket[bytes]]())
            self._socket = resources.enter_context(context.socket(zmq.PUB))
            # Long enough for the last message to leave, short enough not to hold up a shutdown.
            self._socket.set(zmq.LINGER, 300)
            self._socket.set(zmq.SNDHWM, 100)
            self._socket.set(zmq.MAXMSGSIZE, 4096)
            self._socket.set(zmq.IPV6, "[" in address)
            if keys:
                keys.serve_with(self._socket, resources)
            try:
                self._socket.bind(address.replace("//localhost:", "//127.0.0.1:"))
            except zmq.ZMQError as error:
                raise Refusal(f"{key}: cannot listen on {address}: {zmq.strerror(error.errno or 0)}") from None
            self.close = resources.pop_all().close

    def send(self, text: str) -> None:
        self._socket.send(text.encode())
