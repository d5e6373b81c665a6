"""The fault table of docs/faults.md, against the real daemon. Each fault ends in right corrections or a reason."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import zmq

from slr_tracker.config.file import load_settings
from slr_tracker.detection.shipped import shipped_file
from slr_tracker.simulation.loopback import free_port
from slr_tracker.sources.header import encode_frame
from tests.running import Rig, cli, in_namespace, linux_only, need, wait_for
from tests.support import cpf_text

ARMED, ERROR_ARCSEC = {"start_armed": True}, 10 - 6j


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with closing(Rig(tmp_path_factory.mktemp("faults"), ERROR_ARCSEC, guidance=ARMED)) as rig:
        yield rig.start()


def guides(rig):
    if rig.status().get("message", {}).get("mode") != "guide":
        wait_for(lambda: rig.call("POST", "/guidance/arm")[0] == 200)
    rig.next_message(valid=True, state="locked", limited=None)
    wait_for(lambda: rig.error_arcsec < 0.6)


@contextmanager
def never_wrong(rig):
    guides(rig)
    seen, usual = len(rig.messages), rig.alter
    try:
        yield
    finally:
        rig.alter = usual
    guides(rig)
    for message in rig.messages[seen:]:
        assert (
            message["reason"]
            if not message["valid"]
            else abs(complex(*message["offset_arcsec"].values()) - ERROR_ARCSEC) < (9 if message["limited"] else 4)
        )


def repeating():
    first = []
    return lambda pixels, *rest: first.append(pixels) or [encode_frame(first[0], *rest)]


def swapping():
    """Every third frame comes after the next, and so much later that neither is dropped."""
    held = []

    def swap(pixels, number, *rest):
        held.append(encode_frame(pixels, number, *rest))
        return [held[-3]] if number % 3 == 2 and len(held) > 2 else held[-1:] if number % 3 else []

    return swap


def with_pixels(change):
    return lambda pixels, *rest: [encode_frame(change(pixels), *rest)]


FRAME_FAULTS = {
    "repeated": (repeating(), {"frozen"}),
    "out of order": (swapping(), {"bad-time"}),
    "late": (lambda pixels, n, start_ns, time_s: [encode_frame(pixels, n, start_ns - 3 * 10**9, time_s)], {"bad-time"}),
    "of another size": (with_pixels(lambda pixels: pixels[10:, 20:]), {"geometry"}),
    "all NaN": (with_pixels(lambda pixels: np.full(pixels.shape, np.nan, "f4")), {"no-target"}),
    "saturated": (with_pixels(lambda pixels: np.full_like(pixels, 65535)), {"saturated"}),
    "cut short": (lambda *frame: [[(parts := encode_frame(*frame))[0], parts[1][:9000]]], {"no-frames"}),
}


@pytest.mark.parametrize("fault", FRAME_FAULTS)
def test_faulty_frames(rig, fault):
    rig.call("PATCH", "/config", {"tracking": {"coast_s": 0.5}})
    with never_wrong(rig):
        seen, (rig.alter, reasons) = len(rig.messages), FRAME_FAULTS[fault]
        wait_for(lambda: reasons & {m["reason"] for m in rig.messages[seen:]})


def test_a_stalled_subscriber_holds_nothing_up(rig):
    with never_wrong(rig), zmq.Context.instance().socket(zmq.SUB) as stalled:
        stalled.rcvhwm, stalled.rcvbuf, stalled.linger = 1, 1024, 0
        stalled.subscribe(b"")
        stalled.connect(rig.address)
        # Each command is answered by a message, so this fills every queue on the way to it.
        seen = len(rig.messages)
        for _ in range(600):
            assert rig.call("POST", "/target/auto")[0] == 200
        assert set(np.diff([message["seq"] for message in rig.messages[seen:]])) == {1}


@pytest.mark.parametrize("stop", [psutil.Process.kill, psutil.Process.suspend], ids=["killed", "frozen"])
def test_a_dead_loop_comes_back_disarmed_and_a_late_order_is_not_obeyed(rig, stop):
    with never_wrong(rig):
        time.sleep(0.3)
        loop, run = rig.loop(), rig.messages[-1]["run"]
        stop(loop)
        assert rig.call("GET", "/health")[0] == rig.call("POST", "/guidance/arm")[0] == 503
        wait_for(lambda: rig.messages[-1]["run"] != run, 60)
        back = rig.next_message(state="locked")
        assert (back["mode"], back["valid"]) == ("watch", False) and not loop.is_running()
        assert complex(*back["offset_arcsec"].values()) == pytest.approx(ERROR_ARCSEC, abs=2)


def test_without_the_api_process_the_loop_stops_and_says_so(rig):
    guides(rig)
    children = rig.children()
    rig.process.kill()
    wait_for(lambda: rig.messages[-1]["reason"] == "stopping")
    wait_for(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children))


def test_a_camera_that_stalls_in_mid_frame(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as camera:
        source = {"address": f"tcp://127.0.0.1:{camera.getsockname()[1]}"}
        with closing(Rig(tmp_path, source=source)) as rig:
            rig.start()
            line = camera.accept()[0]
            # ZeroMQ's greeting and handshake, then the first 100 of a frame's 32,256 bytes.
            line.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0"))
            line.sendall(
                b"\x04\x19\x05READY\x0bSocket-Type\0\0\0\x03PUB\x01\x02{}\x02" + (32256).to_bytes(8) + bytes(100)
            )
            assert rig.next_message()["state"] == "no-frames" and rig.call("POST", "/guidance/arm")[0] == 200
            rig.next_message(reason="no-frames")
            line.close()


STEPPED_CLOCK = """
import os, pathlib, time
_real, _file = time.time_ns, pathlib.Path(os.environ["CLOCK_STEP_FILE"])
time.time_ns = lambda: _real() + (_file.stat().st_size - 3600) * 10**9
time.time = lambda: time.time_ns() / 1e9
"""


def test_the_system_clock_steps(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(STEPPED_CLOCK)
    (step := tmp_path / "step").write_bytes(bytes(3600))
    with closing(Rig(tmp_path, ERROR_ARCSEC, guidance=ARMED)) as rig:
        rig.start(
            PYTHONPATH=os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])]), CLOCK_STEP_FILE=str(step)
        )
        for step_s in (3600, -3600):
            with never_wrong(rig):
                os.truncate(step, 3600 + step_s)
                rig.next_message(reason="bad-time")
                os.truncate(step, 3600)


def test_a_port_in_use_and_a_damaged_model_are_refused_and_a_damaged_history_is_set_aside(tmp_path):
    with closing(Rig(tmp_path, ERROR_ARCSEC, guidance=ARMED, detector={"model": "ours.onnx"})) as rig:
        model = shipped_file("gmf-net", ".onnx").read_bytes()
        (tmp_path / "ours.onnx").write_bytes(model[:100_000])
        assert "ours.onnx: not a model" in cli("serve", "--config", rig.config, status=2).stderr
        (tmp_path / "ours.onnx").write_bytes(model)
        with socket.create_server(("127.0.0.1", int(rig.address.rpartition(":")[2]))):
            assert "publisher.address: cannot listen" in cli("serve", "--config", rig.config, status=2).stderr
        (tmp_path / "state/history.sqlite").write_bytes(b"damaged" * 1000)
        guides(rig.start())
        assert wait_for(lambda: rig.call("GET", "/passes")[1]["passes"])
        assert [file.read_bytes()[:7] for file in tmp_path.glob("state/history-damaged-*.sqlite")] == [b"damaged"]


@in_namespace
def test_a_full_and_a_read_only_disk(tmp_path):
    need("mount")
    (disk := tmp_path / "state").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "small", disk]).returncode:
        pytest.skip("needs to mount a small disk")
    # The daemon's other writers give room back at any time, so uploads have a disk of their own, of one block.
    (uploads := disk / "predictions").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "smaller", uploads], check=True)
    fill = ["dd", "if=/dev/zero", f"of={disk}/filler", "oflag=append", "conv=notrunc"]
    with closing(Rig(tmp_path, ERROR_ARCSEC, guidance=ARMED, recording={"when": "always"})) as rig:
        with never_wrong(rig.start()):
            assert re.search("full|space", wait_for(lambda: rig.status()["recording"]["problem"], 60))
            assert "full" in wait_for(
                lambda: subprocess.run(fill, capture_output=True) and rig.status()["history_problem"]
            )
            upload = 2 * cpf_text("lageos1", 8820, 5.9e6).encode()
            assert "cannot be saved" in rig.call("POST", "/predictions", upload)[1]["detail"]
            assert not list(uploads.iterdir())
        (disk / "filler").unlink()
        wait_for(lambda: not rig.status()["history_problem"])
        assert "recording has stopped" in json.dumps(rig.call("GET", "/events")[1])
        # The settings file's folder turns read-only under the running daemon.
        subprocess.run(
            f"mount --rbind {tmp_path} {tmp_path} && mount -o remount,bind,ro {tmp_path}", shell=True, check=True
        )
        with never_wrong(rig):
            assert "cannot be saved" in rig.call("PATCH", "/config", {"mount": {"lag_s": 9}})[1]["detail"]
        rig.kill()
        subprocess.run(["mount", "-o", "remount,bind,ro", disk], check=True)
        assert "storage.directory: cannot use" in cli("serve", "--config", rig.config, status=2).stderr


def test_a_kill_while_settings_are_being_saved_leaves_a_whole_file(tmp_path):
    with closing(Rig(tmp_path)) as rig:
        before = rig.start().config.read_bytes()
        # The draft is written before the loop is asked, so a stopped loop holds the daemon in mid-save.
        rig.loop().suspend()
        with socket.create_connection(("127.0.0.1", rig.port)) as line:
            body = b'{"mount": {"lag_s": 0.2}}'
            head = b"PATCH /api/v1/config HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            line.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            wait_for((tmp_path / ".station.toml.new").exists)
            rig.kill()
        assert rig.config.read_bytes() == before
        assert rig.start().call("PATCH", "/config", body)[0] == 200 and load_settings(rig.config).mount.lag_s == 0.2


@linux_only
def test_systemd_hears_of_readiness_and_of_the_loop_and_sigterm_leaves_nothing(tmp_path):
    name = f"slr-tracker-test-{os.getpid()}-{free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, closing(Rig(tmp_path)) as rig:
        systemd.bind(f"\0{name}")
        systemd.settimeout(20)
        rig.start(NOTIFY_SOCKET=f"@{name}")
        assert {systemd.recv(99) for _ in range(4)} == {b"READY=1", b"WATCHDOG=1"}
        children = rig.children()
        rig.process.terminate()
        assert rig.process.wait(10) == 0
        wait_for(lambda: rig.messages[-1]["reason"] == "stopping")
        wait_for(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children))


def test_the_units_wait_for_the_network_and_its_shares():
    for unit in (Path(__file__).parents[2] / "deploy").glob("*.service"):
        for key in ("Wants", "After"):
            assert "network-online.target" in re.search(f"^{key}=(.*)", unit.read_text(), re.MULTILINE)[1].split()


def test_the_units_pass_systemd_analyze(tmp_path):
    need("systemd-analyze")
    for unit in (Path(__file__).parents[2] / "deploy").glob("*.service"):
        copy = tmp_path / unit.name.replace("@", "@one")
        copy.write_text(unit.read_text().replace("/opt/slr-tracker", sys.prefix))
    done = subprocess.run(["systemd-analyze", "verify", *tmp_path.glob("*.service")], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
