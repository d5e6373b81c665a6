"""The real daemon by day: no frames, and echoes over a real socket."""

import json
import time
from contextlib import closing

import pytest

from slr_tracker.daemon.rearming import Rearming
from tests.running import Rig, cli, press, wait_for
from tests.support import SITE, cpf_text

GUIDANCE = {"start_armed": True, "autonomous": True, "point_ahead": False}


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path, 12 - 9j, reporting=True, guidance=GUIDANCE, site=SITE)) as rig:
        rig.filming = False
        rig.start().call("POST", "/predictions", cpf_text("lageos1", 8820, 5.9e6, time.time_ns(), 20).encode())
        yield rig


def test_a_daylight_pass_is_recorded_replayed_exactly_and_learnt_across_a_restart(rig):
    rig.call("POST", "/pass", {"target_id": "lageos1"})
    rig.call("POST", "/recording/start")
    rig.next_message(guided_by="echoes")
    time.sleep(5)
    assert rig.error_arcsec < 5 and rig.next_message()["time_bias"]["sigma_ms"] > 0
    for path in ("/recording/stop", "/pass/end"):
        rig.call("POST", path)
    learnt = wait_for(lambda: (pointing := rig.call("GET", "/pointing")[1])["passes"] and pointing)
    (stored,) = wait_for(lambda: rig.call("GET", "/passes")[1]["passes"])
    assert rig.call("GET", f"/passes/{stored['id']}/report")[0] == 200
    press(rig.process)
    rig.process.wait()
    replayed = cli("replay", *(rig.folder / "state/recordings").iterdir())
    assert (
        "are as recorded" in replayed.stderr and json.loads(replayed.stdout.splitlines()[-1])["guided_by"] == "echoes"
    )
    assert rig.start().call("GET", "/pointing")[1] == learnt


def test_after_a_crash_it_arms_again_only_when_the_station_allows_and_nobody_has_stopped_it(rig):
    def crash():
        run = rig.messages[-1]["run"]
        rig.loop().kill()
        return lambda: rig.messages[-1]["run"] != run

    rig.call("POST", "/pass", {"target_id": "lageos1"})
    rig.next_message(guided_by="echoes")
    rig.says = {"inhibit": True}
    wait_for(crash(), 60)
    time.sleep(1.5)
    assert rig.messages[-1]["mode"] == "watch"
    rig.says = {"inhibit": False}
    rig.next_message(guided_by="echoes")
    is_back = crash()
    rig.call("POST", "/guidance/disarm")
    wait_for(is_back, 60)
    time.sleep(2)
    assert rig.messages[-1]["mode"] == "watch"


def test_it_arms_again_only_three_times_an_hour():
    rearming, armed = Rearming(), []
    for _ in range(5):
        rearming.note_crash({"message": {"mode": "guide"}}, True)
        rearming.keep_up(
            {"message": {"reason": "disarmed"}, "station": {"allows": True}}, True, lambda: armed.append(1)
        )
    assert len(armed) == 3


def test_the_demo_shows_a_daylight_pass():
    assert "echoes  " in cli("demo", "--daylight", "--seconds", 14).stdout
