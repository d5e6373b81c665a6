import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date

import pytest

from slr_tracker.config.settings import Settings, merged
from slr_tracker.errors import Refusal
from slr_tracker.messages import Mode, Reason, State
from slr_tracker.records.history import History
from slr_tracker.records.history_reader import LATEST_NS, HistoryReader
from slr_tracker.records.report import newest_night, report_night, report_pass
from slr_tracker.records.telemetry import Sent
from slr_tracker.simulation.closed_loop import START_NS
from slr_tracker.wire.message import AlongTrack, Message, Target, TimeBias
from tests.support import spot

NAME = "<script>alert(1)</script>"


def sent(n, rng, pass_id=1, locked=True):
    """Ten frames a second."""
    time_ns, target = START_NS + n * 10**8, Target(10, 20, 0.1, 12.0, 0.9) if locked else None
    state, reason = (State.LOCKED, None) if locked else (State.SEARCHING, Reason.NO_TARGET)
    told = {"run": "run", "seq": n, "frame": n, "pass_id": pass_id, "target_id": NAME, "mode": Mode.GUIDE}
    told |= dict.fromkeys(("sent_ns", "expires_ns", "exposed_ns"), time_ns) | {
        "along_track": AlongTrack(5, 0, -2.5),
        "time_bias": TimeBias(-2.0, 0.7),
    }
    message = Message(
        state=state, valid=locked, reason=reason, target=target, aim_px=10 + 20j, offset_arcsec=3 - 4j, **told
    )
    return Sent(message, 2.0, 0.5 if locked else None, spot((33, 33), 16, 16, 12, rng) if locked else None)


def write(folder, work=lambda history: history.note("daemon", "started"), message_days=None):
    with closing(History(folder, message_days)) as history:
        work(history)
    history._thread.join()
    return HistoryReader(folder)


@pytest.fixture
def reader(tmp_path, rng):
    with closing(History(tmp_path)) as history:
        for n in range(250):
            history.add(sent(n, rng, 1 + (n >= 200), locked=50 <= n < 200))
        history.note_settings(merged(Settings(), {"tracking": {"coast_s": 2}}), "Ada")
    history._thread.join()
    return HistoryReader(tmp_path)


def test_a_pass_is_summed_up(reader):
    second, first = reader.passes()
    figures = "frames", "time_to_lock_s", "locked_share", "error_rms_arcsec"
    assert [first[name] for name in figures] == [200, 5.0, 0.75, 0.5]
    assert [second[name] for name in figures] == [50, None, 0, None]
    opened = reader.one_pass(first["id"])
    assert opened["series"]["snr"][-1] == 12 and opened["series"]["time_bias_ms"][-1] == -2.0
    assert [event["kind"] for event in opened["events"]] == ["lock", "pass"]
    assert reader.passes(before=second["id"]) == [first]
    (change,) = reader.setting_changes()
    assert [change[name] for name in ("key", "old", "new", "who")] == ["tracking.coast_s", 5, 2, "Ada"]


def test_pages_of_messages_miss_and_repeat_none(reader):
    frames, after = [], (0, 0)
    while after:
        rows, after = reader.messages(START_NS + 10**9, LATEST_NS, 1, after, 64)
        frames += [row["frame"] for row in rows]
    assert frames == list(range(10, 200)) and list(rows[0]) == reader.message_columns()
    assert [rows[0][name] for name in ("x", "aim_y", "axis2_arcsec", "time_bias_ms", "state")] == [
        10,
        20,
        -4,
        -2.5,
        "locked",
    ]


def test_reports_stand_alone_and_keep_names_as_text(reader):
    assert newest_night(reader, 15.0) == date(2026, 3, 14) and newest_night(reader, 120.0) == date(2026, 3, 14)
    assert "There was no pass" in report_night(reader, date(2026, 3, 15), 15.0)
    for page in (report_pass(reader, 1), report_night(reader, date(2026, 3, 14), 15.0)):
        assert all(part in page for part in ("5.0 s", "75%", "0.50″", "-2.0 ms", "0.7 ms", "<svg", "data:image/png"))
        assert "&lt;script&gt;" in page and "<script" not in page and not re.search('(src|href)="(?!data:|#)', page)


def test_old_messages_go_only_if_asked_and_their_pass_stays(reader, tmp_path, rng):
    for days, left in ((None, 250), (1, 0)):
        write(tmp_path, message_days=days)
        assert len(reader.messages(0, LATEST_NS, None, (0, 0), 1000)[0]) == left
    assert reader.one_pass(1)["frames"] == 200


@pytest.mark.parametrize("order_is_late", [False, True])
def test_a_beginning_and_an_end_are_filed_under_their_own_pass(tmp_path, rng, order_is_late):
    def work(history):
        for n, pass_id in enumerate([1, 1, 2, 2, 3, 3]):
            one = sent(n, rng, pass_id)
            # A heartbeat announces each pass, before its first frame.
            one = one._replace(message=replace(one.message, frame=n if n % 2 else None, target_id=f"s{pass_id}"))
            if n == 2 + 2 * order_is_late:
                history.note("action", "begin", pass_id=2)
            if n == 4 + order_is_late:
                history.note("action", "end", pass_id=2)
            history.add(one)

    events = write(tmp_path, work).one_pass(2)["events"]
    assert {each["text"] for each in events} == {"begin", "end", "the pass of s2 begins", "the pass of s2 has ended"}


def test_after_an_end_only_a_name_or_another_satellite_begins_a_pass(tmp_path, rng):
    def work(history):
        for n in range(400):
            one = sent(n, rng, 1 + (n >= 10) + (n >= 12), locked=not 200 <= n < 350)
            history.add(one._replace(message=replace(one.message, target_id=None), follows_end=n in (10, 12)))

    assert [each["frames"] for each in write(tmp_path, work).passes()] == [50, 10]


def test_events_are_filtered_and_paged(tmp_path):
    def work(history):
        for n in range(90):
            history.note(("action", "lock", "setting")[n % 3], f"100% of {n}", ("Ada", "Bo")[n % 2])

    reader = write(tmp_path, work)
    first = reader.events(limit=20, kinds=["action", "setting"], containing="ada")
    rest = reader.events(before=first[-1]["id"], kinds=["action", "setting"], containing="ada")
    assert [each["text"] for each in first + rest] == [f"100% of {n}" for n in range(89, -1, -1) if n % 6 in (0, 2)]
    assert not reader.events(containing="1%f")


def test_a_newer_history_is_left_alone(reader, tmp_path):
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(Refusal, match="newer slr-tracker"):
        History(tmp_path)
