"""Edge: a simulated camera and mount on real sockets, for the demo, the benchmarks and the tests of the daemon."""

import http.client
import io
import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import tomlkit
import zmq

from slr_tracker.errors import Refusal
from slr_tracker.messages import Json, iso_time, offset_of
from slr_tracker.simulation.mount import SimulatedMount
from slr_tracker.sources.header import encode_frame

COMMAND = [sys.executable, "-m", "slr_tracker"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class LoopbackStation:
    """It uses ports of its own, so that a real mount on the usual one never hears it."""

    def __init__(
        self, folder: Path, mount: SimulatedMount, to_folder: bool = False, reporting: bool = False, **sections: Json
    ) -> None:
        self.folder, self.config, self.mount, self._to_folder = folder, folder / "station.toml", mount, to_folder
        self._context = zmq.Context[zmq.Socket[bytes]]()
        self._camera, self._corrections = self._context.socket(zmq.PUB), self._context.socket(zmq.SUB)
        self.frames_at = f"tcp://127.0.0.1:{self._camera.bind_to_random_port('tcp://127.0.0.1')}"
        self._reports = self._context.socket(zmq.PUB)
        self.reports_at = f"tcp://127.0.0.1:{self._reports.bind_to_random_port('tcp://127.0.0.1')}"
        self.address, self.port = f"tcp://127.0.0.1:{free_port()}", free_port()
        self._corrections.reconnect_ivl = 10
        self._corrections.subscribe(b"")
        self._corrections.connect(self.address)
        settings = {
            "source": {"kind": "folder", "path": "frames"} if to_folder else {"address": self.frames_at},
            "publisher": {"address": self.address},
            "api": {"port": self.port},
            "storage": {"directory": "state"},
        }
        if reporting:
            settings["station"] = {"address": self.reports_at}
        (folder / "frames").mkdir()
        self.config.write_text("# A simulated station.\n" + tomlkit.dumps(settings | sections))
        self.began_s, self.number, self._drawing_s, self.run = time.time(), 0, 0.0, ""
        self.process: Any = None

    def tell(self, report: Json) -> None:
        """The daemon listens if this was made with `reporting`."""
        self._reports.send_json(report)

    def hear(self, message: Json) -> None:
        self.run = message["run"]
        if message["valid"]:
            self.mount.order(time.time() - self.began_s, offset_of(message))

    def listen(self, until_s: float) -> None:
        while self._corrections.poll(int(1000 * max(until_s - time.time(), 0))):
            self.hear(json.loads(self._corrections.recv()))
        time.sleep(max(until_s - time.time(), 0))

    def shoot(self, due_s: float, exposure_s: float, expose: Callable[[float], np.ndarray]) -> int:
        """Send a frame at this time, drawn just before, when the daemon should be resting. Returns its stamp."""
        self.listen(due_s - min(1.5 * self._drawing_s, exposure_s))
        began_s, self.number = time.time(), self.number + 1
        start_ns = round((min(due_s, began_s) - exposure_s) * 1e6) * 1000
        encoded = self.encode(expose(start_ns / 1e9 - self.began_s), self.number, start_ns, exposure_s)
        self._drawing_s = time.time() - began_s
        self.listen(due_s)
        for parts in encoded:
            if self._to_folder:
                (self.folder / f"frames/{self.number}.fits").write_bytes(parts[0])
            self.sent_s = time.time()
            if not self._to_folder:
                self._camera.send_multipart(parts, copy=False)
        return start_ns

    def encode(self, pixels: np.ndarray, number: int, start_ns: int, exposure_s: float) -> list[list[Any]]:
        if not self._to_folder:
            return [encode_frame(pixels, number, start_ns, exposure_s)]
        from astropy.io import fits

        fits.writeto(
            file := io.BytesIO(), pixels, fits.Header({"DATE-OBS": iso_time(start_ns)[:-1], "EXPTIME": exposure_s})
        )
        return [[file.getvalue()]]

    def serve(
        self, wait: Callable[[], None], command: Sequence[str] = (), stderr: Any = subprocess.DEVNULL, **options: Any
    ) -> None:
        """Start the daemon, or another command, and `wait` until it is heard."""
        line, before, until_s = (
            command or [*COMMAND, "serve", "--config", str(self.config)],
            self.run,
            time.time() + 600,
        )
        self.process = psutil.Popen(line, stderr=stderr, **options)
        while self.run == before:
            if self.process.poll() is not None or time.time() > until_s:
                raise Refusal("the daemon did not start")
            wait()

    def call(self, method: str, path: str, body: object = None, **headers: str) -> tuple[int, Any]:
        """A path without /api/v1 gets it, unless it is one of the few outside."""
        content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        path = path if path in ("/", "/health", "/metrics", "/openapi.json") else f"/api/v1{path}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request(method, path, content, {"Content-Type": "application/json"} | headers)
            answer = connection.getresponse()
            return answer.status, json.load(
                answer
            ) if answer.headers.get_content_subtype() == "json" else answer.read().decode()
        finally:
            connection.close()

    def close(self) -> None:
        if self.process and self.process.poll() is None:
            self.process.terminate()
            self.process.wait()
        self._context.destroy(linger=0)
