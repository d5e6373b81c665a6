"""The real command and the real daemon, on loopback."""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import tomlkit
import zmq
from astropy.io import fits

from slr_tracker.cli.demo import free_port
from slr_tracker.messages import iso_time
from slr_tracker.simulation.mount import Drive, SimulatedMount
from slr_tracker.simulation.station import SimulatedStation, plain_scene
from slr_tracker.sources.stream import encode_frame
from tests.support import AIM_PX, OPTICS, SCALE

COMMAND = [sys.executable, "-m", "slr_tracker"]


def cli(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def wait_for(condition, timeout_s=20):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return result


def need(*programs):
    """Skips the test where a program is missing. `.ci/run` lets no test be skipped."""
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {' and '.join(missing)}; .ci/run lists the packages")


def in_namespace(test):
    """Runs the test again in a network namespace with only loopback, where it may also mount a small disk."""

    @functools.wraps(test)
    def outer(*arguments, **keywords):
        if os.environ.get("IN_TEST_NAMESPACE"):
            return test(*arguments, **keywords)
        need("unshare", "ip")
        if subprocess.run(["unshare", "-rnm", "true"], capture_output=True).returncode:
            pytest.skip("needs user namespaces, to keep test servers off the network")
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        inner = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-rs",
            "-n0",
            "-p",
            "no:cacheprovider",
            "-p",
            "no:schemathesis",
            name,
        ]
        done = subprocess.run(
            ["unshare", "-rnm", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *inner],
            env=os.environ | {"IN_TEST_NAMESPACE": "1"},
            cwd=Path(__file__).parents[1],
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
        if "SKIPPED" in done.stdout:
            pytest.skip(done.stdout.partition("SKIPPED")[2].splitlines()[0])
        return None

    return outer


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(
        list(map(str, command)), start_new_session=True, **{"stderr": subprocess.DEVNULL} | options
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Rig:
    """A camera and a mount in a thread, and a daemon between them."""

    def __init__(self, folder, error_arcsec=10 - 6j, to_folder=False, **sections):
        self.folder, self.config, self.messages, self.process = folder, folder / "station.toml", [], None
        self.port, frames, self.address = (
            free_port(),
            f"tcp://127.0.0.1:{free_port()}",
            f"tcp://127.0.0.1:{free_port()}",
        )
        self.station = SimulatedStation(
            plain_scene(30, (112, 144)),
            AIM_PX,
            SCALE,
            lambda time_s: error_arcsec,
            SimulatedMount(Drive()),
            np.random.default_rng(1),
        )
        (folder / "frames").mkdir()
        settings = {"source": {"kind": "folder", "path": "frames"} if to_folder else {"address": frames}}
        settings |= {
            "publisher": {"address": self.address},
            "api": {"port": self.port},
            "storage": {"directory": "state"},
        }
        self.config.write_text("# our station\n" + tomlkit.dumps(settings | {"optics": OPTICS} | sections))
        self.headers, self.clear_share, self.alter = {}, 1.0, lambda *frame: [encode_frame(*frame)]
        self.obeys, self.orders = True, []
        self.extra, self.filming, self._stopping = [], True, threading.Event()
        self._thread = threading.Thread(target=self._run, args=(None if to_folder else frames,))
        self._thread.start()

    def _run(self, frames):
        context = zmq.Context.instance()
        with context.socket(zmq.PUB) as camera, context.socket(zmq.SUB) as mount:
            if frames:
                camera.bind(frames)
            mount.subscribe(b"")
            mount.reconnect_ivl = 10
            mount.connect(self.address)
            began_s, number = time.time(), 0
            while not self._stopping.is_set():
                start_s = time.time() - began_s
                while mount.poll(max(began_s + start_s + 0.043 - time.time(), 0) * 1000):
                    self.messages.append(message := mount.recv_json())
                    if message["valid"] and self.obeys:
                        self.station.mount.order(time.time() - began_s, complex(*message["offset_arcsec"].values()))
                while self.orders:
                    self.station.mount.order(time.time() - began_s, self.orders.pop(0))
                pixels, start_ns, number = (
                    self.station.expose(start_s, self.clear_share).pixels,
                    round((began_s + start_s) * 1e9),
                    number + 1,
                )
                self.error_arcsec = abs(self.station.error_arcsec(start_s))
                while self.extra:
                    camera.send_multipart(self.extra.pop())
                    time.sleep(0.05)
                if self.filming and frames:
                    for parts in self.alter(pixels, number, start_ns, 0.04):
                        camera.send_multipart(parts)
                elif self.filming:
                    header = fits.Header({"DATE-OBS": iso_time(start_ns)[:-1], "EXPTIME": 0.04})
                    fits.writeto(self.folder / f"frames/{number}.fits", pixels, header)

    def start(self, prefix=(), **environment):
        runs = {message["run"] for message in self.messages}
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*prefix, *COMMAND, "serve", "--config", self.config],
                env=os.environ | environment,
                stderr=log,
                start_new_session=True,
            )
        wait_for(
            lambda: self.process.poll() is not None or (self.messages and self.messages[-1]["run"] not in runs), 120
        )
        assert self.process.poll() is None, self.log
        wait_for(lambda: self.call("GET", "/health")[0] == 200)
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def next_message(self, **expected):
        seen = len(self.messages)
        return wait_for(lambda: next((m for m in self.messages[seen:] if expected.items() <= m.items()), None))

    def call(self, method, path, body=None, **headers):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = ({"Content-Type": "application/json"} if data else {}) | self.headers | headers
        url = f"http://127.0.0.1:{self.port}{'/api/v1' * (path not in ('/health', '/openapi.json', '/metrics'))}{path}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                urllib.request.Request(url, data, headers, method=method), timeout=10
            ) as answer:
                is_json = answer.headers.get_content_type() == "application/json"
                return answer.status, json.load(answer) if is_json else answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)
        except OSError:
            return None, None

    def status(self):
        return self.call("GET", "/status")[1]

    def children(self):
        return psutil.Process(self.process.pid).children()

    def loop(self):
        return next(child for child in self.children() if "spawn_main" in " ".join(child.cmdline()))

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self):
        self._stopping.set()
        self._thread.join()
        if self.process:
            self.kill()
