"""For a station's own software: the corrections that the mount should apply, and no others."""

import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import zmq

from slr_tracker.errors import Refusal
from slr_tracker.messages import parse_time, target_key
from slr_tracker.wire.curve import Keys


class Corrections:
    """Iterating gives each message that is valid, unexpired and the newest. In between, the mount keeps what it has."""

    def __init__(
        self,
        address: str = "tcp://127.0.0.1:5556",
        target_id: str | None = None,
        secret_key: str | Path | None = None,
        daemon_key: str | Path | None = None,
    ) -> None:
        """With `target_id`, which may be changed later, messages for another satellite are ignored."""
        if (secret_key is None) != (daemon_key is None):
            raise Refusal("secret_key and daemon_key go together")
        self.target_id, keys = target_id, Keys.load(secret_key, [daemon_key])
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        for option, value in {zmq.CONFLATE: 1, zmq.LINGER: 0, zmq.MAXMSGSIZE: 1_000_000}.items():
            self._socket.set(option, value)
        self._socket.subscribe(b"")
        if keys:
            keys.call_with(self._socket)
        self._socket.connect(address)

    def receive(self, timeout_s: float) -> dict[str, Any] | None:
        """The next message, valid or not; None on silence or for what is not one of ours."""
        if not self._socket.poll(math.ceil(1000 * max(timeout_s, 0))):
            return None
        try:
            message = json.loads(self._socket.recv())
            return message if message["schema"] == 1 else None
        except (ValueError, KeyError, TypeError, RecursionError):
            return None

    def applies(self, message: dict[str, Any]) -> bool:
        """Whether the mount should take this message's offset now."""
        try:
            theirs, offset = message["target_id"], message["offset_arcsec"]
            return (
                message["valid"] is True
                and parse_time(message["expires"]) > time.time_ns()
                and math.isfinite(offset["axis1"] + offset["axis2"])
                and not (self.target_id and theirs and target_key(theirs) != target_key(self.target_id))
            )
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            return False

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while True:
            if (message := self.receive(1.0)) and self.applies(message):
                yield message

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
