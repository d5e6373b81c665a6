import base64
import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import schemathesis
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from slr_tracker.cli.api_client import Client
from slr_tracker.client import Corrections
from slr_tracker.config.file import load_settings
from tests.running import COMMAND, Rig, cli, in_namespace, need, running, wait_for
from tests.stand_ins import Pwi4
from tests.support import SITE, cpf_text


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    with closing(Rig(folder, bridge={"url": "http://dome:hunter2@127.0.0.1:1"})) as rig:
        token_file = tomlkit.parse(cli("keys", folder / "keys").stdout)["api"]["token_file"]
        rig.config.write_text(rig.config.read_text().replace("[api]", f"[api]\ntoken_file = '{token_file}'"))
        rig.token = Path(token_file).read_text().strip()
        rig.headers = {"Authorization": f"Bearer {rig.token}"}
        yield rig.start()


def stream(rig, path="stream", **options):
    return connect(
        f"ws://127.0.0.1:{rig.port}/api/v1/{path}", proxy=None, **{"additional_headers": rig.headers} | options
    )


def test_nothing_answers_without_the_token(rig):
    for wrong in ("", "Bearer wrong", "Basic ***", "Bearer é"):
        assert {rig.call("GET", path, Authorization=wrong)[0] for path in ("/status", "/health", "/metrics")} == {401}
    as_a_browser = "Basic " + base64.b64encode(f"Ada:{rig.token}".encode()).decode()
    assert rig.call("POST", "/guidance/hold", Authorization=as_a_browser)[0] == 200
    wait_for(lambda: "Ada (127.0.0.1)" in [event["who"] for event in rig.call("GET", "/events")[1]["events"]])
    assert os.name == "nt" or (rig.folder / "keys/token").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("path", ["stream", "view"])
@pytest.mark.parametrize("options", [{"origin": "http://page.example"}, {"additional_headers": {}}])
def test_streams_refuse_a_foreign_page_and_a_missing_token(rig, path, options):
    with pytest.raises(InvalidStatus, match="403"):
        stream(rig, path, **options)


def test_limits(rig):
    with socket.create_connection(("127.0.0.1", rig.port)) as line:
        head = f"PATCH /api/v1/config HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {rig.token}\r\n"
        line.sendall(f"{head}Content-Length: 2000000\r\n\r\n".encode())
        assert b" 413 " in line.recv(99)
    with ExitStack() as streams:
        for _ in range(32):
            streams.enter_context(stream(rig, "view"))
        with pytest.raises(InvalidStatus):
            stream(rig)
        assert rig.call("POST", "/guidance/disarm")[0] == 200


def test_no_secret_is_shown_stored_or_lost_and_no_path_can_be_chosen(rig):
    rig.call("POST", "/recording/start")
    wait_for(lambda: rig.status()["recording"]["writing"])
    whole = rig.call("GET", "/config")[1]
    assert rig.call("PATCH", "/config", whole) == (200, whole) and "hunter2" in rig.config.read_text()
    refused = [
        rig.call("PATCH", "/config", change) for change in ({"camera": {"dark": "a"}}, {"detector": {"model": "a"}})
    ]
    assert {status for status, _ in refused} == {422}
    time.sleep(0.6)
    rig.call("POST", "/recording/stop")
    stored = b"".join(file.read_bytes() for file in (rig.folder / "state").rglob("*") if file.is_file())
    shown = json.dumps([whole, refused, rig.status(), rig.log]).encode()
    assert not any(secret in stored + shown for secret in (b"hunter2", rig.token.encode()))


def test_no_request_that_the_schema_suggests_breaks_the_api(rig):
    url = f"http://127.0.0.1:{rig.port}"
    schema = schemathesis.openapi.from_dict(rig.call("GET", "/openapi.json")[1])
    for operation in (result.ok() for result in schema.get_all_operations()):

        @settings(max_examples=8, suppress_health_check=list(HealthCheck))
        @given(st.one_of([operation.as_strategy(mode) for mode in schemathesis.GenerationMode]))
        def send(case):
            assert case.call(url, headers=rig.headers).status_code < 500

        send()
    assert rig.status()["loop_restarts"] == 0 and "Traceback" not in rig.log


@in_namespace
def test_off_loopback_with_tls_and_curve_and_no_connection_of_its_own(tmp_path):
    """Here 0.0.0.0 is only loopback, and the kernel counts every attempt to reach anything else."""
    need("openssl")
    keys = tmp_path / "keys"
    sections = tomlkit.parse(cli("keys", keys).stdout).unwrap()
    cli("keys", tmp_path / "other")
    certificate = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=dome -keyout tls.key -out tls.crt"
    subprocess.run(certificate.split(), cwd=tmp_path, check=True, capture_output=True)
    sections["api"] |= {"host": "0.0.0.0", "port": 8000, "tls_certificate": "tls.crt", "tls_key": "tls.key"}
    sections["curve"]["station_key"] = "keys/allowed/mount.key"
    ours = {"secret_key": str(keys / "mount.key_secret"), "daemon_key": str(keys / "daemon.key")}
    (tmp_path / "a.cpf").write_text(cpf_text("lageos1", 8820, 5.9e6, time.time_ns(), aside_deg=15))
    sections |= {"site": SITE, "orbits": {"path": "a.cpf", "target": "lageos1"}, "recording": {"when": "always"}}
    with Pwi4() as mount:
        sections |= {
            "bridge": {"kind": "pwi4", "url": mount.url} | ours,
            "station": {"address": "tcp://127.0.0.1:5557"},
            # The rig's stars do not drift as this orbit says, so its lead would be refused.
            "guidance": {"start_armed": True, "point_ahead": False},
        }
        with (
            closing(Rig(tmp_path, to_folder=True, **sections)) as rig,
            running(*COMMAND, "serve", "--config", rig.config),
            running(*COMMAND, "bridge", "--config", rig.config),
            Corrections(rig.address, **ours) as allowed,
            Corrections(rig.address, None, tmp_path / "other/mount.key_secret", keys / "daemon.key") as stranger,
        ):
            mount.moved = lambda totals: rig.orders.append(complex(totals["axis0"] / 2, totals["axis1"]))
            wait_for(lambda: mount.orders > 20, 90)
            wait_for(lambda: (m := allowed.receive(1)) and m["along_track"] and m["valid"])
            assert stranger.receive(0.5) is None and rig.messages == []
            client = Client(load_settings(rig.config).api)
            assert client.call("GET", "/api/v1/status")["prediction"]["name"] == "lageos1"
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    assert counts[names.index("OutNoRoutes")] == "0"
