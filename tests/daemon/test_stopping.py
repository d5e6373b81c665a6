"""The order to stop always gets through, and nothing is steered while it could not."""

import gzip
import http.client
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest
import zmq
from astropy.io import fits

from slr_tracker.messages import iso_time, parse_time
from slr_tracker.simulation.loopback import free_port
from tests.guidance.test_orbits import OMM
from tests.running import Rig, wait_for
from tests.support import SITE


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with closing(Rig(tmp_path_factory.mktemp("stopping"))) as rig:
        yield rig.start()


def guiding(rig):
    assert rig.call("POST", "/guidance/arm")[0] == 200
    rig.next_message(valid=True)


def catalogue(count, day=0):
    epoch = iso_time(time.time_ns() - day * 86400 * 10**9)[:-1]
    return json.dumps(
        [OMM | {"NORAD_CAT_ID": n + 1, "OBJECT_NAME": f"SAT {n}", "EPOCH": epoch} for n in range(count)]
    ).encode()


def upload(rig, content):
    with closing(http.client.HTTPConnection("127.0.0.1", rig.port, timeout=120)) as line:
        line.request("POST", "/api/v1/predictions", content)
        return line.getresponse().status


def test_a_stop_overtakes_heavy_work(rig):
    guiding(rig)
    content = catalogue(1500)
    with ThreadPoolExecutor(40) as pool:
        uploads = [pool.submit(upload, rig, content) for _ in range(40)]
        wait_for(lambda: any(each.done() for each in uploads))
        assert rig.call("POST", "/guidance/disarm")[1]["message"]["mode"] == "watch"
        assert sum(each.done() for each in uploads) < 20
    assert {each.result() for each in uploads} == {200}


@pytest.mark.parametrize("said", [b"", b"POST /api/v1/pass HTTP/1.1\r\n"], ids=["nothing", "half"])
def test_a_stop_gets_past_idle_connections(rig, said):
    guiding(rig)
    with ExitStack() as lines:
        for _ in range(400):
            lines.enter_context(line := socket.create_connection(("127.0.0.1", rig.port))).sendall(said)
        assert rig.call("POST", "/guidance/hold")[1]["message"]["mode"] == "hold"
        line.settimeout(30)
        assert said or line.recv(1) == b""


def test_nothing_is_valid_three_seconds_after_the_api_froze(rig):
    guiding(rig)
    rig.process.suspend()
    try:
        frozen_ns = time.time_ns()
        rig.next_message(reason="no-api")
        time.sleep(1)
        assert max(parse_time(m["sent"]) for m in rig.messages if m["valid"]) < frozen_ns + 3 * 10**9
    finally:
        rig.process.resume()
    rig.next_message(valid=True)


def zipped_zeros():
    """4 MB that would unzip to 4 GB."""
    header = fits.PrimaryHDU(np.zeros((2, 2), "f4")).header
    header["NAXIS1"] = header["NAXIS2"] = 32_000
    return gzip.compress(header.tostring().encode()) + gzip.compress(bytes(32_000**2 // 64)) * 256


def test_a_zipped_file_of_zeros_is_refused_and_the_next_frame_read(tmp_path):
    with closing(Rig(tmp_path, to_folder=True)) as rig:
        rig.start().next_message(state="locked")
        rig.filming, before_bytes = False, rig.loop().memory_info().rss
        (tmp_path / "frames/zeros.fits.gz").write_bytes(zipped_zeros())
        assert "limit of 300 MB" in wait_for(lambda: rig.status()["frames"]["last_problem"])
        rig.filming = True
        assert rig.next_message(state="locked") and rig.loop().memory_info().rss < before_bytes + 200e6


def test_a_pass_begins_on_its_orbit_from_a_large_catalogue(tmp_path):
    with closing(Rig(tmp_path, site=SITE)) as rig:
        assert [upload(rig.start() if day else rig, catalogue(30_000, day)) for day in (1, 0)] == [200, 200]
        assert rig.call("POST", "/pass", {"target_id": "29000"})[1]["prediction"]["name"] == "SAT 28999"


def test_each_sender_has_its_own_inhibit_and_its_own_silence(tmp_path):
    with zmq.Context.instance().socket(zmq.PUB) as ours:
        ours.bind(address := f"tcp://127.0.0.1:{free_port()}")
        with closing(Rig(tmp_path, reporting=True, guidance={"start_armed": True})) as rig:
            rig.config.write_text(
                rig.config.read_text().replace("[station]", f'[station]\nmore_addresses = ["{address}"]')
            )
            rig.says = {"inhibit": False}
            assert address in rig.start().next_message(reason="inhibited")["detail"]

            def says(**said):
                ours.send_json({"time": iso_time(time.time_ns())} | said)
                return rig.next_message()

            wait_for(lambda: says()["valid"])
            wait_for(lambda: not says(inhibit=True)["valid"])
            assert not any(says()["valid"] for _ in range(20))
            wait_for(lambda: says(inhibit=False)["valid"])
