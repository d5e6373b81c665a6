"""The frame rate and the latency, which only a process knows."""

from collections import deque

import numpy as np

from slr_tracker.messages import Json
from slr_tracker.wire.message import Message

_RATE_FRAMES = 32


class Meter:
    def __init__(self) -> None:
        self._count = 0
        self._arrivals_ns: deque[int] = deque(maxlen=_RATE_FRAMES)
        self._latencies_ms = np.zeros((2, 1000))

    def add(self, arrived_ns: int, answer: Message, sent_ns: int) -> float:
        """Returns the latency from arrival, in milliseconds."""
        since_ns = sent_ns - arrived_ns, sent_ns - (answer.exposed_ns or arrived_ns)
        self._latencies_ms[:, self._count % self._latencies_ms.shape[1]] = np.divide(since_ns, 1e6)
        self._arrivals_ns.append(arrived_ns)
        self._count += 1
        return since_ns[0] / 1e6

    def read(self, now_ns: int) -> Json:
        rate_hz, arrivals = 0.0, self._arrivals_ns
        if len(arrivals) > 1 and arrivals[-1] > arrivals[0]:
            interval_ns = (arrivals[-1] - arrivals[0]) / (len(arrivals) - 1)
            rate_hz = 1e9 / interval_ns if now_ns - arrivals[-1] < max(3 * interval_ns, 1e9) else 0.0
        latency: Json = {}
        for name, row in zip(
            ("from_arrival", "from_exposure"), np.sort(self._latencies_ms[:, : self._count]), strict=True
        ):
            latency[name] = {f"p{p}": round(float(row[len(row) * p // 100]), 3) if len(row) else None for p in (50, 99)}
        return {"frames": {"processed": self._count, "rate_hz": round(rate_hz, 2)}, "latency_ms": latency}
