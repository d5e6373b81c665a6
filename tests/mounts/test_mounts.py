import json
import math
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import tomlkit
import zmq

from slr_tracker.client import Corrections
from slr_tracker.config.settings import validate
from slr_tracker.errors import Refusal
from slr_tracker.messages import Mode, State
from slr_tracker.mounts.indi import IndiMount
from slr_tracker.mounts.pwi4 import Pwi4Mount
from slr_tracker.simulation.loopback import free_port
from slr_tracker.wire.message import AlongTrack, Message
from slr_tracker.wire.publisher import Publisher
from tests.cameras.test_cameras import indi_server, indi_set
from tests.running import COMMAND, Rig, in_namespace, need, running, wait_for
from tests.stand_ins import Pwi4

EXAMPLES = Path(__file__).parents[2] / "examples"


class FakeDaemon:
    """Says one thing twenty times a second, and collects the bridge's reports."""

    def __init__(self, folder, **sections):
        self.address, self._reports = (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))
        self.config, self.reports, self.saying, self._stop = folder / "station.toml", [], None, threading.Event()
        places = {"publisher": {"address": self.address}, "station": {"address": self._reports}}
        self.config.write_text(tomlkit.dumps(places | {"storage": {"directory": "state"}} | sections))
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def say(self, offset_arcsec, valid=True, good_s=0.5, **fields):
        def saying():
            times = {"sent_ns": time.time_ns(), "expires_ns": time.time_ns() + round(good_s * 1e9)}
            usual = {"run": "run", "seq": 1, "pass_id": 1, "state": State.LOCKED, "mode": Mode.GUIDE}
            return Message(valid=valid, offset_arcsec=offset_arcsec, **usual | times | fields).as_json()

        self.saying = saying

    def _run(self):
        with zmq.Context() as context, context.socket(zmq.PUB) as out, context.socket(zmq.SUB) as reports:
            out.linger = reports.linger = 0
            out.bind(self.address)
            reports.subscribe(b"")
            reports.connect(self._reports)
            while not self._stop.wait(0.05):
                if saying := self.saying:
                    out.send_string(saying())
                while reports.poll(0):
                    self.reports.append(reports.recv_json())

    def applied(self):
        said = self.reports[-1].get("applied_arcsec") if self.reports else None
        return complex(*said.values()) if said else complex(math.nan)

    def bridge(self):
        return running(*COMMAND, "bridge", "--config", self.config, stderr=None)

    def close(self):
        self._stop.set()
        self._thread.join()


def say_what_must_not_be_obeyed(daemon):
    for nonsense in ("{", "[1]", '{"schema": 1, "valid": true}'):
        daemon.saying = lambda nonsense=nonsense: nonsense
        time.sleep(0.15)
    for keywords in ({"valid": False}, {"good_s": -0.01}):
        daemon.say(99 + 99j, **keywords)
        time.sleep(0.4)
    daemon.saying = None
    time.sleep(0.3)


def test_pwi4_follows_holds_and_outlives_the_bridge(tmp_path, capfd):
    with Pwi4() as mount, closing(FakeDaemon(tmp_path, bridge={"kind": "pwi4", "url": mount.url})) as daemon:
        with daemon.bridge():
            daemon.say(3 - 2j)
            wait_for(lambda: abs(daemon.applied() - (3 - 2j)) < 1e-3)
            # At an elevation of 60 degrees the azimuth axis turns twice as far as the sky moves.
            assert (mount.totals["axis0"], mount.totals["axis1"], mount.rates["axis1"]) == (6, -2, 0)
            say_what_must_not_be_obeyed(daemon)
            assert mount.totals["axis0"] == 6 and daemon.reports[-1]["el_deg"] == 60
        daemon.reports.clear()
        with daemon.bridge():
            wait_for(lambda: abs(daemon.applied() - (3 - 2j)) < 1e-3)
            mount.awake.clear()
            wait_for(lambda: daemon.reports[-1]["inhibit"])
            mount.awake.set()
            daemon.say(1j)
            wait_for(lambda: abs(daemon.applied() - 1j) < 1e-3)
            daemon.say(5, valid=False, pass_id=2)
            wait_for(lambda: daemon.applied() == 0)
            wait_for(lambda: "the mount works again" in capfd.readouterr().err)


def test_pwi4_along_the_track(tmp_path):
    with Pwi4() as mount:
        sections = {"bridge": {"kind": "pwi4", "url": mount.url, "reverse": [False, True]}}
        with closing(FakeDaemon(tmp_path, mount={"applies": "along_track"}, **sections)) as daemon, daemon.bridge():
            daemon.say(-1 + 4j, along_track=AlongTrack(4.0, 1.0, -2.0))
            wait_for(lambda: abs(daemon.applied() - (-1 + 4j)) < 1e-3)
            assert (mount.totals["path"], mount.totals["transverse"], mount.totals["axis0"]) == (4, -1, 0)


def test_daemon_bridge_and_pwi4_close_the_loop(tmp_path):
    with Pwi4() as mount:
        sections = {
            "bridge": {"kind": "pwi4", "url": mount.url},
            "station": {"address": f"tcp://127.0.0.1:{free_port()}"},
        }
        with closing(Rig(tmp_path, guidance={"start_armed": True}, **sections)) as rig:
            rig.obeys = False
            mount.moved = lambda totals: rig.orders.append(complex(totals["axis0"] / 2, totals["axis1"]))
            rig.start().next_message(reason="inhibited")
            with running(*COMMAND, "bridge", "--config", rig.config):
                wait_for(lambda: rig.error_arcsec < 0.5, 40)
                assert rig.next_message(valid=True)["mode"] == "guide"
                mount.tracking = False
                rig.next_message(reason="slewing")


def indi_place_arcsec():
    said = subprocess.getoutput("indi_getprop 'Telescope Simulator.EQUATORIAL_EOD_COORD.*'").splitlines()
    ra_hours, dec_deg = (float(line.partition("=")[2]) for line in said[:2])
    return complex(ra_hours * 15 * 3600 * math.cos(math.radians(60)), dec_deg * 3600)


@in_namespace
def test_indi_pulses_add_up_across_a_kill_and_never_overlap(tmp_path):
    name = "Telescope Simulator"
    sections = {"bridge": {"kind": "indi"}, "mount": {"axes": "radec"}}
    with indi_server(tmp_path, "indi_simulator_telescope"), closing(FakeDaemon(tmp_path, **sections)) as daemon:
        steps = "CONNECTION.CONNECT=On", "ON_COORD_SET.SYNC=On", "EQUATORIAL_EOD_COORD.RA;DEC=5;60"
        indi_set(*(f"{name}.{step}" for step in (*steps, "ON_COORD_SET.TRACK=On", "TELESCOPE_TRACK_STATE.TRACK_ON=On")))
        time.sleep(1.5)
        start, wanted = indi_place_arcsec(), 6 - 9j
        states = (
            "indi_getprop",
            "-m",
            "-t",
            "0",
            *(f"{name}.TELESCOPE_TIMED_GUIDE_{axis}._STATE" for axis in ("NS", "WE")),
        )
        with (tmp_path / "states").open("w") as file, running("stdbuf", "-oL", *states, stdout=file):
            daemon.say(wanted)
            with daemon.bridge():
                wait_for(lambda: abs(daemon.applied()) > 2)
            with daemon.bridge():
                wait_for(lambda: abs(daemon.applied() - wanted) < 0.1)
                say_what_must_not_be_obeyed(daemon)
                assert abs(daemon.applied() - wanted) < 0.1
                # The simulator's right ascension jitters with its clock.
                missed = indi_place_arcsec() - start - wanted
                assert abs(missed.real) < 1.2 and abs(missed.imag) < 0.2
                indi_set(f"{name}.EQUATORIAL_EOD_COORD.RA;DEC=5.5;50")
                wait_for(lambda: not daemon.reports[-1]["tracking"] and daemon.applied() == 0)
    busy, most = {}, 0
    for line in (tmp_path / "states").read_text().splitlines():
        busy[line.partition("=")[0]] = line.endswith("Busy")
        most = max(most, sum(busy.values()))
    assert most == 1


@contextmanager
def example(language, folder, *arguments):
    command = [sys.executable, EXAMPLES / "mount.py"]
    if language == "c":
        need("cc", "pkg-config")
        if subprocess.run(["pkg-config", "libzmq", "libcjson"]).returncode:
            pytest.skip("needs libzmq3-dev and libcjson-dev")
        command = [folder / "mount"]
        subprocess.run(["cc", "-Wall", "-Werror", EXAMPLES / "mount.c", "-o", *command, "-lzmq", "-lcjson"], check=True)
    with (folder / "printed").open("w") as file, running(*command, *arguments, stdout=file):
        yield lambda: set((folder / "printed").read_text().splitlines())


@pytest.mark.parametrize("language", ["py", "c"])
def test_the_examples_apply_only_what_they_should(tmp_path, language):
    assert len((EXAMPLES / f"mount.{language}").read_text().splitlines()) < 70
    with closing(FakeDaemon(tmp_path)) as daemon, example(language, tmp_path, daemon.address, "LAGEOS-1") as printed:
        daemon.say(3 - 2j)
        wait_for(printed)
        say_what_must_not_be_obeyed(daemon)
        daemon.say(7, target_id="lageos2", pass_id=2)
        time.sleep(0.4)
        daemon.say(1j, target_id="lageos1")
        wait_for(lambda: len(printed()) > 1)
        assert printed() == {"3.000 -2.000", "0.000 1.000"}
        daemon.say(9, valid=False, pass_id=3)
        assert wait_for(lambda: printed() - {"3.000 -2.000", "0.000 1.000"}) == {"0.000 0.000"}


def test_the_client_ignores_another_satellite(tmp_path):
    with closing(FakeDaemon(tmp_path)) as daemon, Corrections(daemon.address, "LAGEOS-1") as corrections:
        daemon.say(1j, target_id="lageos1")
        message = json.loads(daemon.saying())
        assert not corrections.applies(message | {"target_id": "lares"})
        assert next(iter(corrections))["offset_arcsec"] == {"axis1": 0, "axis2": 1}


def test_pwi4_refuses_azimuth_on_an_equatorial_mount():
    with Pwi4() as server:
        server.geometry, bridge = 1, {"kind": "pwi4", "url": server.url}
        with closing(Pwi4Mount(validate({"bridge": bridge}))) as mount, pytest.raises(Refusal, match="radec"):
            mount.status()
        with closing(Pwi4Mount(validate({"bridge": bridge, "mount": {"axes": "radec"}}))) as mount:
            assert mount.status().tracking


@contextmanager
def real_driver(folder, driver, name):
    with indi_server(folder, driver):
        indi_set(f"{name}.SIMULATION.ENABLE=On", f"{name}.CONNECTION.CONNECT=On")
        with closing(IndiMount(validate({"storage": {"directory": str(folder)}}))) as mount:
            yield mount


@in_namespace
def test_ioptrons_guide_rate_is_read(tmp_path):
    with real_driver(tmp_path, "indi_ioptronv3_telescope", "iOptronV3") as mount:
        indi_set("iOptronV3.GUIDE_RATE.RA_GUIDE_RATE;DE_GUIDE_RATE=0.3;0.9")
        wait_for(lambda: mount.status() and mount._speeds_arcsec_s()[1] == pytest.approx(0.9 * 15.041))
        assert 3 < mount.status().max_rate_arcsec_s < 0.9 * 15.041


@in_namespace
def test_a_parked_lx200_is_not_tracking(tmp_path):
    with real_driver(tmp_path, "indi_lx200generic", "Standard LX200") as mount:
        assert mount.status().tracking
        indi_set("Standard LX200.TELESCOPE_PARK.PARK=On")
        wait_for(lambda: not mount.status().tracking and mount._device.vector("TELESCOPE_PARK").state == "Ok")


@in_namespace
def test_a_pulse_that_does_not_end_is_stopped(tmp_path):
    name = "Telescope Simulator"
    with indi_server(tmp_path, "indi_simulator_telescope"):
        indi_set(f"{name}.CONNECTION.CONNECT=On", f"{name}.TELESCOPE_TRACK_STATE.TRACK_ON=On")
        with closing(IndiMount(validate({"storage": {"directory": str(tmp_path)}}))) as mount:
            indi_set(f"{name}.TELESCOPE_TIMED_GUIDE_NS.TIMED_GUIDE_N;TIMED_GUIDE_S=50000;0")
            with pytest.raises(TimeoutError):
                wait_for(lambda: not mount.status())
        time.sleep(1)
        before = indi_place_arcsec()
        time.sleep(1.5)
        assert abs((indi_place_arcsec() - before).imag) < 0.5


def test_the_client_outlives_a_daemon_that_vanished_without_a_word():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with Corrections(address) as corrections, server.accept()[0] as forgotten:
            # ZeroMQ's greeting and handshake, and then nothing.
            forgotten.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0"))
            forgotten.sendall(b"\x04\x19\x05READY\x0bSocket-Type\0\0\0\x03PUB")
            server.close()
            with closing(Publisher(address, "address")) as daemon:
                wait_for(lambda: daemon.send('{"schema": 1}') or corrections.receive(0.1))


@in_namespace
def test_ipv6():
    address = f"tcp://[::1]:{free_port()}"
    with closing(Publisher(address, "address")) as daemon, Corrections(address) as corrections:
        assert wait_for(lambda: daemon.send('{"schema": 1}') or corrections.receive(0.1)) == {"schema": 1}
