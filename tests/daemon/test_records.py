import csv
import io
import json
import re
import time
from contextlib import closing

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from slr_tracker.messages import parse_time
from slr_tracker.records.history_reader import LATEST_NS, HistoryReader
from slr_tracker.session.commands import COMMANDS
from tests.running import Rig, cli, wait_for


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with closing(Rig(tmp_path_factory.mktemp("records"), guidance={"start_armed": True})) as rig:
        rig.start().next_message(valid=True)
        yield rig


def test_the_stream_repeats_the_messages_and_they_fit_the_schema(rig):
    with connect(f"ws://127.0.0.1:{rig.port}/api/v1/stream", proxy=None) as stream:
        heard = [json.loads(stream.recv(10)) for _ in range(5)]
    wait_for(lambda: all(message in rig.messages for message in heard))
    schema = jsonschema.Draft202012Validator(rig.call("GET", "/message.schema.json")[1])
    assert all(map(schema.is_valid, rig.messages)) and list(heard[0]) == list(schema.schema["properties"])
    assert not schema.is_valid(heard[0] | {"valid": True, "offset_arcsec": None})


def test_metrics(rig):
    families = text_string_to_metric_families(rig.call("GET", "/metrics")[1])
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert values["slr_loop_up",] == values["slr_mode", "guide"] == 1 and values["slr_frames_processed_total",] > 0


def test_a_recording_on_demand_replays_exactly(rig):
    rig.call("POST", "/recording/start")
    name = wait_for(lambda: rig.status()["recording"]["writing"])
    rig.call("POST", "/guidance/nudge", {"axis1": 2})
    rig.call("PATCH", "/config", {"mount": {"lag_s": 0.06}})
    rig.call("GET", "/detections/latest")
    time.sleep(1)
    rig.call("POST", "/recording/stop")
    wait_for(lambda: not rig.status()["recording"]["writing"])
    done = cli("replay", rig.folder / "state/recordings" / name)
    replayed = list(map(json.loads, done.stdout.splitlines()))
    assert len(replayed) > 5 and all(message in rig.messages for message in replayed) and "as recorded" in done.stderr
    assert rig.call("PUT", f"/recordings/{name}", {"keep": True})[1]["recordings"][0]["keep"]
    assert rig.call("PUT", "/recordings/..", {"keep": True})[0] == rig.call("GET", "/recordings/..")[0] == 404


def test_with_always_an_order_to_record_leaves_no_second_recording(rig):
    rig.call("PATCH", "/config", {"recording": {"when": "always"}})
    name = wait_for(lambda: rig.status()["recording"]["writing"])
    assert not rig.call("POST", "/recording/start")[1]["recording"]["demanded"]
    assert rig.call("GET", f"/recordings/{name}")[0] == 409
    rig.call("PATCH", "/config", {"recording": {"when": None}})
    wait_for(lambda: not rig.status()["recording"]["writing"])


def test_every_order_has_words():
    given = {"x": 1.0, "y": 2.0, "target_id": "{x}", "time_bias_ms": 0.0, "keep_as_trim": True}
    given |= dict.fromkeys(("offset_arcsec", "current_offset_arcsec"), {"axis1": 1, "axis2": -2})
    for command in COMMANDS.values():
        keys = command.body.model_fields.keys() & given.keys() if command.body else ()
        words = command.in_words(command.body(**{key: given[key] for key in keys}).model_dump() if command.body else {})
        assert words and not re.search("_|True|None", words)
    assert COMMANDS["guidance/scan"].in_words({}) == "scan 120″ along and 30″ across, in steps of 15″ for 0.5 s"


@pytest.mark.parametrize(("name", "cell"), [("=1+1", "'=1+1"), ("007", "'007"), ('é,"a";@b', 'é,"a";\'@b')])
def test_names_stay_text_in_a_spreadsheet(rig, name, cell):
    rig.call("POST", "/pass", {"target_id": name})
    newest = wait_for(lambda: (one := rig.call("GET", "/passes")[1]["passes"][0])["target_id"] == name and one)
    text = rig.call("GET", f"/detections.csv?pass={newest['id']}")[1].removeprefix("\ufeff")
    assert {row["target_id"] for row in csv.DictReader(io.StringIO(text))} == {cell}


def test_detections_by_time_and_page(rig):
    framed = [message for message in rig.messages if message["frame"] is not None]
    span = f"/detections?start={framed[2]['sent']}&end={framed[9]['sent']}&limit=4"
    first = rig.call("GET", span)[1]
    rest = rig.call("GET", f"{span}0&after={first['next']}")[1]
    frames = [row["frame"] for row in first["detections"] + rest["detections"] if row["frame"] is not None]
    assert frames == [message["frame"] for message in framed[2:9]] and rest["next"] is None
    assert rig.call("GET", "/detections?start=noon")[0] == 422 and rig.call("GET", "/passes/999")[0] == 404


def test_after_kill_9_the_history_lacks_at_most_a_second_and_gives_a_report(rig):
    rig.kill()
    time.sleep(0.1)
    rows = HistoryReader(rig.folder / "state").messages(0, LATEST_NS, None, (0, 0), 100_000)[0]
    assert parse_time(rig.messages[-1]["sent"]) - parse_time(rows[-1]["sent"]) < 1e9
    cli("report", "--config", rig.config, "--output", rig.folder / "night.html")
    assert "nudge by +2″ on axis 1 and +0″ on axis 2" in (rig.folder / "night.html").read_text("utf-8")
    assert "no pass 999" in cli("report", "--config", rig.config, "--pass", 999, status=2).stderr
