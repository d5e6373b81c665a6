"""The two lines between the processes, over ZeroMQ: requests with their replies, and telemetry."""

from collections import deque
from typing import Any, NamedTuple

import zmq

from slr_tracker.messages import Json
from slr_tracker.records.telemetry import Begin, End, Preview, Save, SearchMap, Sent
from slr_tracker.session.entry import Entry
from slr_tracker.session.saved_state import SavedState
from slr_tracker.wire.packing import pack, unpack


class Request(NamedTuple):
    number: int
    name: str
    """That of an `Entry`, or one that the loop answers itself."""
    body: Any
    who: str | None
    deadline_s: float
    """On the monotonic clock. The caller has been told of failure by then, so it must not be carried out later."""


class Snapshot(NamedTuple):
    taken_s: float
    """On the monotonic clock."""
    status: Json
    state: SavedState
    changes: Json
    """Of the settings, since the loop started."""


class Reply(NamedTuple):
    number: int
    snapshot: Snapshot | None = None
    refusal: str | None = None
    detections: Json | None = None


_KINDS = {
    kind.__name__.encode(): kind
    for kind in (Request, Reply, Snapshot, Entry, Sent, Preview, SearchMap, Begin, Save, End)
}


class Line:
    """Other users of this computer can reach its port, but nothing passes without the secret name of the loop's end."""

    def __init__(self, context: zmq.Context[Any], secret: bytes, address: str | None = None) -> None:
        """Without an address it listens, and `self.address` says where."""
        self.socket = context.socket(zmq.DEALER if address else zmq.ROUTER)
        self.socket.sndhwm, self.socket.rcvhwm, self.socket.linger = 20_000, 64, 400 if address else 0
        self._envelope, self._unsent = [] if address else [secret], deque[tuple[zmq.MessageTracker, int]]()
        if address:
            self.socket.routing_id = secret
            self.socket.connect(address)
        self.address = address or f"tcp://127.0.0.1:{self.socket.bind('tcp://127.0.0.1:0').addr.rpartition(':')[2]}"

    @property
    def waiting_bytes(self) -> int:
        return sum(size for tracker, size in self._unsent if not tracker.done)

    def send(self, item: Any) -> bool:
        """Never waits, and does not copy large arrays. False if it had to be dropped."""
        parts = pack(item)
        size_bytes = sum(map(len, parts))
        try:
            name, large = type(item).__name__.encode(), size_bytes > zmq.COPY_THRESHOLD
            last = [zmq.Frame(b".", track=True, copy=False) if large else b"."]
            tracker = self.socket.send_multipart([*self._envelope, name, *parts, *last], zmq.NOBLOCK, False, large)
        except zmq.Again:
            return False
        while self._unsent and self._unsent[0][0].done:
            self._unsent.popleft()
        self._unsent += [(tracker, size_bytes)] if large else []
        return True

    def receive(self, timeout_s: float = 0) -> Any:
        """None if nothing of ours comes."""
        if not self.socket.poll(round(1000 * timeout_s)):
            return None
        parts, skipped = [part.buffer for part in self.socket.recv_multipart(copy=False)], len(self._envelope)
        return (
            unpack(_KINDS[bytes(parts[skipped])], parts[skipped + 1 : -1])
            if parts[:skipped] == self._envelope
            else None
        )
