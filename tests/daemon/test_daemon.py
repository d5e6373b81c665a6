import json
import os
import time
from contextlib import closing

import numpy as np
import pytest
import zmq

from slr_tracker.config.file import load_settings
from slr_tracker.daemon.state_file import StateFile
from slr_tracker.messages import iso_time
from slr_tracker.session.saved_state import SavedState
from slr_tracker.simulation.loopback import free_port
from slr_tracker.sources.header import encode_frame
from tests.running import Rig, cli, press, wait_for
from tests.support import SCALE, SITE, cpf_text

ARMED = {"start_armed": True}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with closing(Rig(tmp_path_factory.mktemp("daemon"), site=SITE, guidance={"point_ahead": False})) as rig:
        yield rig.start()


def test_it_watches_until_armed_then_steers_until_disarmed(rig):
    watching = rig.next_message(state="locked")
    assert (watching["mode"], watching["valid"], watching["reason"]) == ("watch", False, "disarmed") and watching[
        "error_px"
    ]
    assert watching["exposed"] < watching["sent"] < watching["expires"]
    assert rig.call("POST", "/guidance/nudge", {"axis1": 1})[0] == 409
    assert rig.call("POST", "/guidance/arm")[1]["message"]["mode"] == "guide"
    wait_for(lambda: rig.error_arcsec < 0.5)
    assert not rig.call("POST", "/guidance/disarm")[1]["message"]["valid"]
    rig.next_message(reason="disarmed")


def test_status_and_detections(rig):
    target = rig.next_message(state="locked")["target"]
    status = rig.call("GET", "/status")[1]
    assert status["model"]["name"] == "gmf-net" and status["model"]["device"] in ("cpu", "cuda")
    assert status["frames"]["rate_hz"] > 0 and status["latency_ms"]["from_arrival"]["p50"] > 0
    ours = wait_for(
        lambda: [d for d in rig.call("GET", "/detections/latest")[1]["detections"] if d["motion"] == "target"]
    )
    assert ours[0]["class"] == "point" and ours[0]["x"] == pytest.approx(target["x"], abs=2)
    assert "/api/v1/guidance/arm" in rig.call("GET", "/openapi.json")[1]["paths"]
    assert not any("torch" in part.path for part in rig.loop().memory_maps())


def test_listen_prints_the_messages(rig):
    numbers = [json.loads(line)["seq"] for line in cli("listen", rig.address, "--count", 3).stdout.splitlines()]
    assert np.diff(numbers).tolist() == [1, 1]


def test_bad_frames_are_skipped_counted_and_logged(rig):
    before = rig.call("GET", "/status")[1]["frames"]["bad"]
    tiny, blank = (
        encode_frame(pixels, 0, time.time_ns(), 0.04)
        for pixels in (np.zeros((2, 2), "u2"), np.full((112, 144), np.nan, "f4"))
    )
    rig.extra += [[b"junk"], [b"{}", b""], [tiny[0], b"short"], tiny, blank]
    wait_for(lambda: rig.call("GET", "/status")[1]["frames"]["bad"] == before + 4)
    rig.next_message(state="locked")
    assert rig.log.count("skipped a bad frame") == before + 4


def test_messages_go_on_without_frames(rig):
    rig.filming = False
    silent = rig.next_message(state="no-frames")
    assert (silent["frame"], silent["target"], silent["valid"]) == (None, None, False)
    rig.filming = True
    rig.next_message(state="locked")


def test_a_change_of_settings_is_applied_and_saved(rig):
    assert rig.call("PATCH", "/config", {"optics": {"trim_px": [1, 0]}})[1]["optics"]["trim_px"] == [1, 0]
    rig.next_message(aim_px={"x": 71, "y": 52})
    assert load_settings(rig.config).optics.trim_px == (1, 0) and rig.config.read_text().startswith(
        "# A simulated station"
    )
    whole = rig.call("GET", "/config")[1]
    assert rig.call("PATCH", "/config", whole) == (200, whole)
    assert rig.call("PATCH", "/config", {"optics": {"trim_px": None}})[1]["optics"]["trim_px"] == [0, 0]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"mount": {"lag_s": 0.2, "delay_s": -1}}, "mount.delay_s"),
        (b'{"mount": {"lag_s": NaN}}', "mount.lag_s"),
        ({"mount": {"lag_s": 0.2}, "source": {"kind": "folder", "path": "/etc"}}, "edit the file and restart"),
        ({"mount": {"lga_s": None}}, "did you mean lag_s"),
        ({"\ud800": 1}, ""),
        ([1], "body"),
        (b"{", ""),
    ],
)
def test_a_rejected_change_changes_nothing(rig, body, named):
    before = rig.call("GET", "/config"), rig.config.read_bytes()
    status, answer = rig.call("PATCH", "/config", body)
    assert status == 422 and named in answer["detail"]
    assert (rig.call("GET", "/config"), rig.config.read_bytes()) == before


@pytest.mark.parametrize(
    "header",
    [
        {"Host": "rebound.example"},
        {"Origin": "http://page.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_web_page_can_neither_steer_nor_read(rig, header):
    assert rig.call("POST", "/guidance/arm", **header)[0] == rig.call("GET", "/status", **header)[0] == 403
    assert rig.call("GET", "/status", Origin=f"http://127.0.0.1:{rig.port}")[1]["message"]["mode"] == "watch"


def test_targets_are_picked_and_predictions_uploaded(rig):
    target = rig.next_message(state="locked")["target"]
    assert rig.call("POST", "/target/pick", {"x": 5000, "y": 0})[0] == 409
    assert rig.call("POST", "/target/pick", {"x": 140, "y": 108})[0] == 409
    assert not rig.status()["camera"]["target_picked"]
    assert rig.call("POST", "/target/pick", b'{"x": NaN, "y": 0}')[0] == 422
    assert (
        rig.call("POST", "/target/reject", {"x": target["x"], "y": target["y"]})[1]["camera"]["objects_rejected"] == 1
    )
    rig.next_message(state="searching")
    rig.call("POST", "/target/auto")
    rig.next_message(state="locked")

    assert "no prediction is loaded" in rig.call("POST", "/pass", {"target_id": "LAGEOS-1"})[1]["prediction_problem"]
    text = cpf_text("lageos1", 8820, 5.9e6, time.time_ns(), aside_deg=20).encode()
    assert rig.call("POST", "/predictions", text[:900])[0] == 422
    assert (
        rig.call("POST", "/predictions", text)[1]["targets"]
        == rig.call("GET", "/predictions")[1]["targets"]
        == ["lageos1"]
    )
    status = wait_for(lambda: (s := rig.call("GET", "/status")[1])["prediction"] and s["message"]["along_track"] and s)
    assert status["prediction"]["az_deg"] == pytest.approx(90, abs=3)
    assert rig.call("POST", "/pass", {"target_id": "lageos1"})[1]["message"]["pass_id"] == status["message"]["pass_id"]
    assert rig.call("POST", "/pass/end")[1]["message"]["target_id"] is None


def test_an_orbit_file_is_kept_under_its_name_and_only_a_good_one_replaces_it(rig):
    text, folder = cpf_text("lares", 38077, 1.4e6).encode(), rig.folder / "state/predictions"
    assert rig.call("POST", "/predictions?name=l%C3%A4res.cpf", text)[1]["name"] == "läres.cpf"
    assert rig.call("POST", "/predictions?name=l%C3%A4res.cpf", text[:900])[0] == 422
    for name in ("../state.json", ".hidden", "", "a%00", "a%5Cb", "NUL.txt", "x" * 300):
        assert rig.call("POST", f"/predictions?name={name}", text)[0] == 422
    assert (folder / "läres.cpf").read_bytes() == text
    assert [rig.call("DELETE", f"/predictions/{name}")[0] for name in ("..", *["l%C3%A4res.cpf"] * 2)] == [
        404,
        200,
        404,
    ]
    assert "lares" not in rig.call("GET", "/predictions")[1]["targets"]


def test_a_second_daemon_is_refused(rig, tmp_path):
    assert "api.port: cannot listen" in cli("serve", "--config", rig.config, status=2).stderr
    other = rig.folder / "other.toml"
    other.write_text(rig.config.read_text().replace(f"port = {rig.port}", f"port = {free_port()}"))
    assert "another daemon is using" in cli("serve", "--config", other, status=2).stderr


def test_a_watched_folder_closes_the_loop_and_sigterm_ends_it_with_a_last_message(tmp_path):
    with closing(Rig(tmp_path, to_folder=True, guidance=ARMED)) as rig:
        rig.start()
        wait_for(lambda: rig.error_arcsec < 0.5)
        loop = rig.loop()
        press(rig.process, "C" if os.name == "nt" else "Break")
        assert rig.process.wait(10) == 0 and not loop.is_running()
        wait_for(lambda: rig.messages[-1]["reason"] == "stopping")
        held = rig.station.mount.goal_arcsec
        assert complex(*rig.start().next_message(valid=True)["offset_arcsec"].values()) == pytest.approx(held, abs=4)


def test_kill_9_while_the_mount_holds_40_arcseconds(tmp_path):
    with closing(Rig(tmp_path, error_arcsec=40, guidance=ARMED)) as rig:
        rig.start().call("POST", "/pass", {"target_id": "ajisai"})
        wait_for(lambda: rig.error_arcsec < 0.5)
        time.sleep(1)
        rig.kill()
        seen = len(rig.messages)
        restarted = rig.start().next_message(state="locked")
        assert (restarted["mode"], restarted["pass_id"], restarted["target_id"]) == ("watch", 2, "ajisai")
        rig.call("POST", "/guidance/arm")
        rig.next_message(valid=True)
        time.sleep(2)
        assert all(abs(m["offset_arcsec"]["axis1"] - 40) < 4 for m in rig.messages[seen:] if m["valid"])

        rig.kill()
        (tmp_path / "state/state.json").write_text("{")
        assert rig.start().next_message()["reason"] == "unknown-offset" and rig.call("POST", "/guidance/arm")[0] == 409
        rig.call("POST", "/guidance/arm", {"current_offset_arcsec": {"axis1": 40, "axis2": 0}})
        assert rig.next_message(valid=True)["offset_arcsec"]["axis1"] == pytest.approx(40, abs=4)

        # The loop must not steer on once nobody can stop it.
        rig.process.kill()
        rig.next_message(reason="stopping")


def test_the_station_inhibits_and_names_the_target(tmp_path):
    with zmq.Context.instance().socket(zmq.PUB) as station:
        address = f"tcp://127.0.0.1:{station.bind_to_random_port('tcp://127.0.0.1')}"
        with closing(Rig(tmp_path, guidance=ARMED, station={"address": address})) as rig:

            def after_saying(**said):
                station.send(b"junk")
                station.send_json({"time": iso_time(time.time_ns()), **said})
                return rig.messages[-1]

            rig.start().next_message(state="locked", reason="inhibited")
            wait_for(lambda: (m := after_saying(target_id="lares"))["valid"] and m["target_id"] == "lares")
            wait_for(lambda: after_saying(inhibit=True)["reason"] == "inhibited")


def test_the_calibrate_command_saves_what_it_measures(tmp_path):
    with closing(Rig(tmp_path, error_arcsec=0, optics={})) as rig:
        printed = cli("calibrate", "--config", rig.config).stdout
        settings = load_settings(rig.config)
        assert "residuals" in printed and rig.station.mount.goal_arcsec == 0
        assert np.array(settings.optics.arcsec_per_px) == pytest.approx(np.array(SCALE.matrix), abs=0.02)
        assert settings.mount.delay_s == pytest.approx(0.08, abs=0.05)


def test_a_saved_offset_is_trusted_only_while_it_can_be_true(tmp_path):
    # The file as the first release writes it.
    (tmp_path / "state.json").write_text(
        '{"format":1,"saved_ns":1000,"running":true,"pass_id":7,"target_id":"lageos1",'
        '"offset_arcsec":[40.0,-1.0],"ramping":false,"biases":{"8820":[0.002,900,800]}}'
    )
    with closing(StateFile(tmp_path)) as file:
        assert file.state.aged(10**9).offset_arcsec == (40, -1) and file.state.biases == {
            "8820": (0.002, 900, 800, None)
        }
        assert file.state.aged(10**12).offset_arcsec is None
        file.save(SavedState(saved_ns=2000, running=True, offset_arcsec=(50, 0)))
        assert file.state.aged(3000).offset_arcsec is None
