"""What docs/library.md promises."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import slr_tracker
from slr_tracker import Refusal, Session
from slr_tracker.messages import utc_ns
from slr_tracker.tracking.tracker import Tracker
from tests.running import cli
from tests.support import OPTICS, SITE, cpf_text, network, spot

NOW = datetime(2026, 3, 14, 21, 30, tzinfo=UTC)


def example():
    return re.search(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs/library.md").read_text("utf-8"))[1]


def film(session, count, reuse=None):
    rng, messages = np.random.default_rng(1), []
    for n in range(count):
        pixels, now = 300 + 10 * spot((96, 128), 60 + 0.3 * n, 40, 25, rng), NOW + timedelta(seconds=n / 10)
        if reuse is not None:
            reuse[:] = pixels
        header = {"start": (now - timedelta(seconds=0.05)).isoformat(), "exposure_s": 0.04}
        messages.append(session.frame(pixels if reuse is None else reuse, header, now))
    return messages


def test_the_manuals_closed_loop_holds_the_satellite_and_repeats_itself():
    first, second = {}, {}
    exec(example(), first)
    exec(example(), second)
    assert len(example().splitlines()) <= 20 and abs(first["miss"]) < 0.4
    assert first["message"]["valid"] and first["message"] == second["message"]


def test_messages_and_the_status_are_plain_json_and_asking_changes_nothing():
    asked, left_alone = (Session({"optics": OPTICS, "site": SITE}, network=network()) for _ in range(2))
    for session in (asked, left_alone):
        session.add_orbits(cpf_text("lageos1", 8820, 5.9e6, utc_ns(NOW), aside_deg=20))
        session.command("pass", {"target_id": "LAGEOS-1"}, NOW)
    assert asked.status(NOW + timedelta(days=9))["prediction"] is None
    messages = film(asked, 12)
    status = asked.status(NOW)
    assert messages == film(left_alone, 12) and json.loads(json.dumps([messages, status])) == [messages, status]
    assert status["message"] == messages[-1] and status["prediction"]["az_deg"] == pytest.approx(90, abs=3)


def test_a_camera_may_fill_the_same_buffer_again():
    assert film(Session(network=network()), 12, np.zeros((96, 128), "f4")) == film(Session(network=network()), 12)


def test_an_orbit_may_come_after_its_pass_has_begun_and_a_repeated_pass_is_the_same_one(tmp_path):
    (tmp_path / "station.toml").write_text("[site]\nlatitude_deg = 0\nlongitude_deg = 0")
    session = Session(tmp_path / "station.toml")
    session.command("pass", {"target_id": "lageos1"}, NOW)
    assert "no prediction is loaded" in session.status(NOW)["prediction_problem"]
    session.add_orbits(cpf_text("lageos1", 8820, 5.9e6, utc_ns(NOW)))
    session.command("pass", {"target_id": "Lageos 1"}, NOW)
    assert session.tick(NOW)["pass_id"] == 2 and session.status(NOW)["prediction"]["name"] == "lageos1"


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda s: s.command("guidance/nudge", {"axis1": 1e4}, NOW), "axis1: .* 3600"),
        (lambda s: s.command("guidance/nudge", {"axis1": 1}, NOW), "disarmed"),
        (lambda s: s.command("target/pick", None, NOW), "x: Field required"),
        (lambda s: s.command("guidance/arm", [], NOW), "body"),
        (lambda s: s.command("tick", None, NOW), "no such command"),
        (lambda s: s.command("guidance/hold", None, datetime(2026, 1, 1)), "time zone"),
        (lambda s: s.configure({"detector": {"model": "good-net"}}, NOW), "while running"),
        (lambda s: s.frame(np.zeros((9, 9)), {}, NOW), "smaller"),
        (lambda s: s.frame(np.zeros((3, 99, 99)), {}, NOW), "pixels"),
        (lambda s: s.frame(np.zeros((99, 99)), {"exposure_s": -1}, NOW), "exposure_s"),
        (lambda s: s.add_orbits("hello"), "not an orbit"),
        (lambda s: s.add_orbits(Path("a.tle")), "text of a file"),
        (lambda s: s.frame({}, np.zeros((99, 99)), NOW), "pixels"),
        (lambda s: s.configure({1: 2}, NOW), "1: "),
        (lambda s: slr_tracker.detect(np.zeros((99, 99)), min_score=40), "min_score"),
        (lambda s: Session({"mount": {"delay": 1}}), "did you mean delay_s"),
    ],
)
def test_bad_input_is_refused_by_name_and_the_session_goes_on(call, named):
    session = Session({"optics": OPTICS}, network=network())
    with pytest.raises(Refusal, match=named):
        call(session)
    assert film(session, 8)[-1]["state"] == "locked"


def test_the_message_leaves_before_the_rest_of_the_work_and_an_error_there_costs_only_the_lock(monkeypatch):
    order = []
    session = Session(network=network(), on_message=lambda message: order.append("message"))
    film(session, 8)
    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "catch_up", lambda self: order.append("rest") or 1 / 0)
        assert film(session, 1) and order[-2:] == ["message", "rest"]
    assert session.tick(NOW)["target"] is None and film(session, 8)[-1]["target"]


def test_detect_and_the_version_are_those_of_the_command(tmp_path, rng):
    fits.writeto(tmp_path / "a.fits", pixels := (1000 + 10 * spot((96, 128), 70.3, 40.6, 30, rng)).astype("u2"))
    assert (
        json.loads(cli("detect", tmp_path / "a.fits", "--json").stdout)["detections"]
        == slr_tracker.detect(pixels)
        != []
    )
    assert cli("--version").stdout.split() == ["slr-tracker", slr_tracker.__version__]


def test_importing_the_package_loads_no_library():
    script = "import sys, slr_tracker; assert not {'numpy', 'pydantic', 'numba', 'zmq'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
