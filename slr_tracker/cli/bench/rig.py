"""A camera and a mount on loopback with the real daemon between them, timed from outside."""

import http.client
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil
import tomlkit
import zmq
from astropy.io import fits

from slr_tracker.cli.demo import free_port
from slr_tracker.errors import Refusal
from slr_tracker.messages import iso_time
from slr_tracker.simulation.mount import Drive, SimulatedMount
from slr_tracker.simulation.quick_sky import QuickSky
from slr_tracker.sources.stream import encode_frame

_ECHO = """
import json, sys, zmq
frames, answers = zmq.Context.instance().socket(zmq.SUB), zmq.Context.instance().socket(zmq.PUB)
frames.subscribe(b""); frames.connect(sys.argv[1]); answers.bind(sys.argv[2])
while True:
    number = json.loads(frames.recv_multipart(copy=False)[0].bytes)["frame"] if frames.poll(100) else None
    answers.send_json({"frame": number, "state": "locked", "valid": False})
"""


class Filmed(NamedTuple):
    frames: int
    answered: int
    latencies_s: dict[str, list[float]]
    """By state: from the frame being sent, or its file closed, to its message being heard."""
    errors_px: list[float]


class Rig(ExitStack):
    def __init__(
        self, side_px: int, kind: str = "zmq", prepare: Callable[[Path], None] | None = None, **sections: Any
    ) -> None:
        """`kind` is `zmq`, `folder`, or `echo` for a process that only receives each frame and answers."""
        super().__init__()
        self.sky, self._kind, self._sections, self._prepare = QuickSky(side_px), kind, sections, prepare
        self.snr, self.clear_share, self.mount = 20.0, 1.0, SimulatedMount(Drive())
        self._number, self._began_s = 0, time.time()

    def __enter__(self) -> Self:
        self.folder, context = Path(self.enter_context(tempfile.TemporaryDirectory())), zmq.Context[zmq.Socket[bytes]]()
        self.callback(context.destroy, 0)
        self._camera, self._heard, self.port = context.socket(zmq.PUB), context.socket(zmq.SUB), free_port()
        frames, self.address = (
            f"tcp://127.0.0.1:{p}" for p in (self._camera.bind_to_random_port("tcp://127.0.0.1"), free_port())
        )
        self._heard.set(zmq.RECONNECT_IVL, 10)
        self._heard.subscribe(b"")
        self._heard.connect(self.address)
        (self.folder / "frames").mkdir()
        settings = {
            "source": {"kind": "folder", "path": "frames"} if self._kind == "folder" else {"address": frames},
            "publisher": {"address": self.address},
            "api": {"port": self.port},
            "storage": {"directory": "state"},
            "optics": {"aim_px": [self.sky.side_px / 2] * 2, "arcsec_per_px": [[1, 0], [0, 1]]},
            "guidance": {"start_armed": True},
        }
        (self.folder / "bench.toml").write_text(tomlkit.dumps(settings | self._sections))
        if self._prepare:
            self._prepare(self.folder)
        serve = ["-m", "slr_tracker", "serve", "--config", str(self.folder / "bench.toml")]
        began_s, line = time.perf_counter(), ["-c", _ECHO, frames, self.address] if self._kind == "echo" else serve
        self.process = psutil.Popen([sys.executable, *line], stderr=subprocess.DEVNULL)
        self.callback(self.stop)
        if not self._heard.poll(120_000):
            self.close()
            raise Refusal("the daemon did not start")
        self.start_s = time.perf_counter() - began_s
        time.sleep(1)
        return self

    def stop(self) -> None:
        if self.process.poll() is None:
            self.process.terminate()
            self.process.wait()

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]

    def memory_mb(self) -> int:
        return round(sum(process.memory_info().rss for process in self.processes()) / 1e6)

    def worked_s(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())

    def call(self, method: str, path: str, body: object = None) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})  # type: ignore[arg-type]
            return connection.getresponse().read()
        finally:
            connection.close()

    def film(self, rate_hz: float, duration_s: float) -> Filmed:
        """In closed loop. Each frame is drawn late in the interval before it, when the daemon should be resting."""
        filmed, sent_s = Filmed(round(rate_hz * duration_s), 0, {}, []), dict[int, float]()
        middle_px, exposure_s, first_s, drawing_s = self.sky.side_px * (0.5 + 0.5j), 0.5 / rate_hz, time.time(), 0.0

        def listen(until_s: float) -> None:
            while self._heard.poll(int(1000 * max(until_s - time.time(), 0))):
                heard_s, message = time.time(), json.loads(self._heard.recv())
                if message["frame"] is not None and sent_s:
                    # A folder's frames are numbered by the daemon, and timed by their header.
                    number = message["frame"] if self._kind != "folder" else stamps.get(message["exposed"], -1)
                    if number in sent_s:
                        filmed.latencies_s.setdefault(message["state"], []).append(heard_s - sent_s.pop(number))
                if message["valid"]:
                    self.mount.order(heard_s - self._began_s, complex(*message["offset_arcsec"].values()))
            time.sleep(max(until_s - time.time(), 0))

        stamps: dict[str, int] = {}
        for n in range(filmed.frames):
            due_s, self._number = first_s + (n + 1) / rate_hz, self._number + 1
            listen(due_s - min(1.5 * drawing_s, 0.5 / rate_hz))
            began_s = time.time()
            start_ns, half_ns = round((min(due_s, began_s) - exposure_s) * 1e6) * 1000, round(exposure_s * 5e5) * 1000
            time_s = (start_ns + half_ns) / 1e9 - self._began_s
            error_px = 5 - 3j + 2 * math.sin(time_s / 2) - self.mount.position_arcsec(time_s)
            pixels = self.sky.frame(time_s, middle_px, self.snr, self.clear_share, error_px)
            filmed.errors_px.append(abs(error_px))
            if self._kind == "folder":
                header = fits.Header({"DATE-OBS": iso_time(start_ns)[:-1], "EXPTIME": 2 * half_ns / 1e9})
                fits.writeto(draft := self.folder / "draft", pixels, header, overwrite=True)
                content, stamps[iso_time(start_ns + half_ns)] = draft.read_bytes(), self._number
            else:
                parts = encode_frame(pixels, self._number, start_ns, exposure_s)
            drawing_s = time.time() - began_s
            listen(due_s)
            if self._kind == "folder":
                (self.folder / f"frames/{self._number}.fits").write_bytes(content)
            sent_s[self._number] = time.time()
            if self._kind != "folder":
                self._camera.send_multipart(parts, copy=False)
        end_s = time.time() + 0.5
        while sent_s.get(self._number) and time.time() < end_s:
            listen(time.time() + 0.002)
        return filmed._replace(answered=sum(map(len, filmed.latencies_s.values())))
