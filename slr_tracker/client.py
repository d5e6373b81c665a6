"""For a station's own software: the corrections that the mount should apply, and no others."""

import copy
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from slr_tracker.errors import Refusal
from slr_tracker.messages import parse_time, target_key
from slr_tracker.wire.curve import Keys
from slr_tracker.wire.subscriber import Subscriber

_RENEW_S = 3.0
"""The daemon sends five messages a second."""
_DROP = {
    "offset_arcsec": {"axis1": 0.0, "axis2": 0.0},
    "along_track": {"along_arcsec": 0.0, "cross_arcsec": 0.0, "time_bias_ms": 0.0},
}


class Corrections:
    """Iterating gives each message whose offset the mount should take. In between, it keeps what it has."""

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
        self._pass_id: object = None
        self._subscriber = Subscriber(address, "address", 1_000_000, 1, keys, _RENEW_S)

    def receive(self, timeout_s: float) -> dict[str, Any] | None:
        """The next message, valid or not; None on silence or for what is not one of ours."""
        until_s = time.monotonic() + timeout_s
        while not self._subscriber.keep_alive().poll(math.ceil(1000 * min(max(until_s - time.monotonic(), 0), 1))):
            if time.monotonic() >= until_s:
                return None
        try:
            message = json.loads(bytes(self._subscriber.drain(1)[0][0]))
            return message if message["schema"] == 1 else None
        except ValueError, KeyError, TypeError, RecursionError:
            return None

    def applies(self, message: dict[str, Any]) -> bool:
        """Whether the mount should take this message's offset now."""
        try:
            offset = message["offset_arcsec"]
            return (
                message["valid"] is True
                and parse_time(message["expires"]) > time.time_ns()
                and math.isfinite(offset["axis1"] + offset["axis2"])
                and self._is_ours(message)
            )
        except ValueError, KeyError, TypeError, AttributeError, OverflowError:
            return False

    def order(self, message: dict[str, Any]) -> dict[str, Any] | None:
        """Give it every message. Returns that one if it applies, one with zero offsets if it begins a pass, or None."""
        if not self._is_ours(message):
            return None
        before, self._pass_id = self._pass_id, message.get("pass_id", self._pass_id)
        if self.applies(message):
            return message
        return message | copy.deepcopy(_DROP) if before not in (None, self._pass_id) else None

    def _is_ours(self, message: dict[str, Any]) -> bool:
        theirs = message.get("target_id")
        return not (self.target_id and theirs and target_key(str(theirs)) != target_key(self.target_id))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while True:
            if (message := self.receive(1.0)) and (order := self.order(message)):
                yield order

    def close(self) -> None:
        self._subscriber.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
