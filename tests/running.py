"""The real command and the real daemon, on loopback."""

import ctypes
import functools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from slr_tracker.simulation.loopback import COMMAND, LoopbackStation
from slr_tracker.simulation.mount import Drive, SimulatedMount
from slr_tracker.simulation.ranging import Ranging
from slr_tracker.simulation.station import SimulatedStation, plain_scene
from slr_tracker.wire.values import named_pair
from tests.support import AIM_PX, OPTICS, SCALE

OWN_GROUP = {"creationflags": subprocess.CREATE_NO_WINDOW} if os.name == "nt" else {"start_new_session": True}
IS_WINE = os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def cli(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], input="", capture_output=True, text=True, timeout=300)
    # ONNX Runtime's complaint about Wine.
    done.stderr = done.stderr.replace("Failed to create DXGI factory.\n", "")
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
    process = psutil.Popen(list(map(str, command)), **OWN_GROUP | {"stderr": subprocess.DEVNULL} | options)
    try:
        yield process
    finally:
        kill_group(process)


def kill_group(process):
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        if os.name == "nt":
            for each in [process, *process.children(recursive=True)]:
                each.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


_PRESS = """
import ctypes, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN), signal.signal(signal.SIGBREAK, signal.SIG_IGN)
windows = ctypes.windll.kernel32
windows.FreeConsole()
assert windows.AttachConsole(int(sys.argv[1])) and windows.GenerateConsoleCtrlEvent(int(sys.argv[2]), 0)
"""


def press(process, key="C"):
    """Ctrl+C, which is also how Windows' service wrappers stop a program, or Ctrl+Break; SIGTERM stands for that."""
    if os.name == "nt":
        if IS_WINE and key != "C":
            pytest.skip("Wine cannot send Ctrl+Break")
        subprocess.run([sys.executable, "-c", _PRESS, str(process.pid), str(int(key != "C"))])
    else:
        os.killpg(process.pid, signal.SIGINT if key == "C" else signal.SIGTERM)


class Rig(LoopbackStation):
    """A camera and a mount in a thread, and a daemon between them."""

    def __init__(self, folder, error_arcsec=10 - 6j, to_folder=False, reporting=False, **sections):
        mount, rng = SimulatedMount(Drive()), np.random.default_rng(1)
        self.station = SimulatedStation(
            plain_scene(30, (112, 144)), AIM_PX, SCALE, lambda time_s: error_arcsec, mount, rng
        )
        super().__init__(folder, mount, to_folder, reporting, **{"optics": OPTICS} | sections)
        if reporting:
            # On a busy computer this thread pauses for longer than a station would.
            self.config.write_text(self.config.read_text().replace("[station]", "[station]\nsilence_s = 5"))
        self.messages, self.headers, self.clear_share, self.alter = [], {}, 1.0, super().encode
        self.obeys, self.orders, self.extra, self.filming, self._stopping = True, [], [], True, threading.Event()
        self.ranging, self.says = Ranging(self.station.error_arcsec, rng) if reporting else None, {}
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def hear(self, message):
        self.messages.append(message)
        super().hear(message | {"valid": message["valid"] and self.obeys})

    def encode(self, *frame):
        return [self.extra.pop()] if self.extra else self.alter(*frame) if self.filming else []

    def _run(self):
        while not self._stopping.is_set():
            self.shoot(time.time() + 0.043, 0.04, lambda start_s: self.station.expose(start_s, self.clear_share).pixels)
            self.error_arcsec = abs(self.station.error_arcsec(time.time() - self.began_s))
            now_s = time.time() - self.began_s
            for report in self.ranging.take_reports(now_s, round(self.began_s * 1e9)) if self.ranging else ():
                self.tell(report | {"applied_arcsec": named_pair(self.mount.position_arcsec(now_s))} | self.says)
            while self.orders:
                self.mount.order(time.time() - self.began_s, self.orders.pop(0))

    def start(self, prefix=(), **environment):
        command = [*prefix, *COMMAND, "serve", "--config", self.config]
        with (self.folder / "log").open("a") as log:
            self.serve(lambda: time.sleep(0.02), command, log, env=os.environ | environment, **OWN_GROUP)
        wait_for(lambda: self.call("GET", "/health")[0] == 200)
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def next_message(self, **expected):
        seen = len(self.messages)
        return wait_for(lambda: next((m for m in self.messages[seen:] if expected.items() <= m.items()), None))

    def call(self, method, path, body=None, **headers):
        try:
            return super().call(method, path, body, **self.headers | headers)
        except OSError:
            return None, None

    def status(self):
        return self.call("GET", "/status")[1]

    def children(self):
        return psutil.Process(self.process.pid).children()

    def loop(self):
        return next(child for child in self.children() if "spawn_main" in " ".join(child.cmdline()))

    def kill(self):
        kill_group(self.process)

    def close(self):
        self._stopping.set()
        self._thread.join()
        if self.process:
            self.kill()
        super().close()
