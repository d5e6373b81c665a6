"""The real daemon between a camera and a mount on loopback, timed from outside."""

import math
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import psutil

from slr_tracker.messages import Json, parse_time
from slr_tracker.simulation.loopback import LoopbackStation
from slr_tracker.simulation.mount import Drive, SimulatedMount
from slr_tracker.simulation.quick_sky import QuickSky

_ECHO = """
import json, sys, zmq
frames, answers = zmq.Context.instance().socket(zmq.SUB), zmq.Context.instance().socket(zmq.PUB)
frames.subscribe(b""); frames.connect(sys.argv[1]); answers.bind(sys.argv[2])
while True:
    start = json.loads(frames.recv_multipart(copy=False)[0].bytes)["start"] if frames.poll(100) else None
    answers.send_json({"run": "echo", "exposed": start, "state": "locked", "valid": False})
"""


class Filmed(NamedTuple):
    frames: int
    answered: int
    latencies_s: dict[str, list[float]]
    """By state: from the frame being sent, or its file closed, to its message being heard."""
    errors_px: list[float]


class Rig(LoopbackStation):
    def __init__(
        self, side_px: int, kind: str = "zmq", prepare: Callable[[Path], None] | None = None, **sections: Json
    ) -> None:
        """`kind` is `zmq`, `folder`, or `echo` for a process that only receives each frame and answers."""
        self._home = tempfile.TemporaryDirectory()
        optics: Json = {"aim_px": [side_px / 2] * 2, "arcsec_per_px": [[1, 0], [0, 1]]}
        sections = {"optics": optics, "guidance": {"start_armed": True}, **sections}
        super().__init__(Path(self._home.name), SimulatedMount(Drive()), kind == "folder", False, **sections)
        self.sky, self.snr, self.clear_share, self._filmed = QuickSky(side_px), 20.0, 1.0, Filmed(0, 0, {}, [])
        self._echo = [sys.executable, "-c", _ECHO, self.frames_at, self.address] if kind == "echo" else []
        self._unanswered: dict[int, float] = {}
        if prepare:
            prepare(self.folder)

    def __enter__(self) -> Self:
        began_s = time.perf_counter()
        self.serve(lambda: self.listen(time.time() + 0.005), self._echo)
        self.start_s = time.perf_counter() - began_s
        self.listen(time.time() + 1)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._home.cleanup()

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]

    def memory_mb(self) -> int:
        return round(sum(process.memory_info().rss for process in self.processes()) / 1e6)

    def worked_s(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())

    def hear(self, message: Json) -> None:
        heard_s, exposed_ns = time.time(), parse_time(message["exposed"]) if message["exposed"] else 0
        # A folder's frames are numbered by the daemon, so all are known by their time.
        for start_ns in sorted(start_ns for start_ns in self._unanswered if start_ns <= exposed_ns)[-1:]:
            self._filmed.latencies_s.setdefault(message["state"], []).append(heard_s - self._unanswered[start_ns])
            self._unanswered = {
                later_ns: sent_s for later_ns, sent_s in self._unanswered.items() if later_ns > start_ns
            }
        super().hear(message)

    def film(self, rate_hz: float, duration_s: float) -> Filmed:
        """In closed loop."""
        filmed = self._filmed = Filmed(round(rate_hz * duration_s), 0, {}, [])
        first_s, exposure_s, self._unanswered = time.time(), 0.5 / rate_hz, {}

        def expose(start_s: float) -> np.ndarray:
            time_s = start_s + exposure_s / 2
            error_px = 5 - 3j + 2 * math.sin(time_s / 2) - self.mount.position_arcsec(time_s)
            filmed.errors_px.append(abs(error_px))
            return self.sky.frame(time_s, self.sky.side_px * (0.5 + 0.5j), self.snr, self.clear_share, error_px)

        for n in range(filmed.frames):
            start_ns = self.shoot(first_s + (n + 1) / rate_hz, exposure_s, expose)
            self._unanswered[start_ns] = self.sent_s
        while self._unanswered and time.time() < self.sent_s + 0.5:
            self.listen(time.time() + 0.002)
        return filmed._replace(answered=sum(map(len, filmed.latencies_s.values())))
