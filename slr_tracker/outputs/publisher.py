"""The socket that the mount subscribes to."""

import zmq

from slr_tracker.errors import Refusal
from slr_tracker.messages import Message


class Publisher:
    def __init__(self, address: str) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PUB)
        # Long enough for the last message to leave, short enough not to hold up a shutdown.
        self._socket.set(zmq.LINGER, 300)
        self._socket.set(zmq.SNDHWM, 100)
        self._socket.set(zmq.MAXMSGSIZE, 4096)
        try:
            self._socket.bind(address.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            raise Refusal(f"publisher.address: cannot listen on {address}: {zmq.strerror(error.errno or 0)}") from None

    def send(self, message: Message) -> None:
        self._socket.send(message.as_json().encode())

    def close(self) -> None:
        self._socket.close()
