"""What 0.2.0 stored opens whole. The archive is a station as that release left it, after a short simulated night."""

import json
import pickle
import sqlite3
import statistics
import subprocess
import tarfile
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from slr_tracker.config.file import load_settings, saving
from slr_tracker.daemon.state_file import StateFile
from slr_tracker.messages import offset_of
from slr_tracker.mounts.indi import read_ledger
from slr_tracker.records.database import open_for_reading, open_for_writing
from slr_tracker.records.history import History
from slr_tracker.records.history_reader import LATEST_NS, HistoryReader
from slr_tracker.records.recording_store import RecordingStore
from slr_tracker.records.replay_recording import RecordingReplay
from slr_tracker.records.report import report_night
from slr_tracker.session.orbit_files import OrbitFiles
from slr_tracker.session.session import Session
from tests.records.test_figures import api, check_against_csv
from tests.records.test_history import sent, write
from tests.running import in_namespace


@pytest.fixture
def state(tmp_path):
    with tarfile.open(Path(__file__).with_name("station-0.2.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "state"


def test_settings_load_and_keep_their_comments(state):
    path = state.parent / "station.toml"
    settings, text = load_settings(path), path.read_text()
    assert (settings.optics.trim_px, settings.tracking.coast_s) == ((-0.324, -2.032), 4)
    assert Path(settings.storage.directory) == state and settings.site.latitude_deg == 0
    with saving(path, {"tracking": {"coast_s": 3.0}}):
        pass
    assert path.read_text() == text.replace("coast_s = 4.0", "coast_s = 3.0")


def test_a_session_goes_on_from_the_saved_state(state):
    with closing(StateFile(state)) as file:
        session = Session(state.parent / "station.toml", saved=file.state.aged(file.state.saved_ns))
    stored = json.loads((state / "state.json").read_text())
    saved = session.save(file.state.saved_ns, running=False).model_dump(mode="json")
    saved["biases"] = {name: bias[:3] for name, bias in saved["biases"].items()}
    assert stored == {key: saved[key] for key in stored}


def test_the_uploaded_orbits_and_the_sum_of_the_pulses(state):
    catalogue = OrbitFiles([state / "predictions"]).read()
    assert {each.name for each in catalogue.predictions} == {"lageos1", "TESTSAT"} and not catalogue.refused
    stored = json.loads((state / "pulses.json").read_text())
    assert stored.items() <= read_ledger(state / "pulses.json").model_dump(mode="json").items()


def test_the_history_is_read_and_written_on(state, rng):
    with closing(History(state)) as history:
        history.add(sent(0, rng))
    history._thread.join()
    reader = HistoryReader(state)
    assert [each["target_id"] for each in reader.passes()][1:] == ["lageos1", None, "testsat", "lageos1", None]
    assert len(reader.messages(0, LATEST_NS, None, (0, 0), 1000)[0]) == 386 + 1
    assert len(reader.events(limit=1000)) >= 67 and len(reader.setting_changes()) == 12
    assert "night shift" in report_night(reader, date(2027, 1, 4), 0)


def test_its_passes_get_the_figures_of_today_before_and_after_the_migration(state):
    before = check_against_csv(api(state))
    assert len(before) == 5 and before[3]["text"]["time_bias_ms"] == before[3]["text"]["echoes"] == "–"
    for _ in range(2):
        write(state)
    with open_for_reading(state) as database:
        assert database.execute("SELECT sum(summed) FROM passes").fetchone()[0] == 5
    assert check_against_csv(api(state)) == before


def test_a_pass_whose_messages_that_release_deleted_keeps_its_figures(state):
    with closing(sqlite3.connect(state / "history.sqlite")) as database, database:
        database.execute("DELETE FROM messages WHERE id < 100")
    for _ in range(2):
        write(state)
    one = HistoryReader(state).one_pass(2)
    assert (one["frames"], one["steered_share"], one["latency_ms"]) == (246, 210 / 246, None)
    assert len(one["series"]["snr"]) == 12 and "lageos1" in report_night(HistoryReader(state), date(2027, 1, 4), 0)


def test_recordings_are_listed_kept_and_pruned_whole(state):
    store = RecordingStore(state / "recordings", 1.5e6)
    assert [(each["frames"], each["keep"]) for each in store.recordings()] == [(85, False), (5, False), (2, True)]
    store.make_room(1, "", 0)
    assert len(list(store.folder.iterdir())) == 1


class Trap:
    def __reduce__(self):
        return pytest.fail, ("state.bin was loaded",)


def test_recordings_replay_from_their_frames_and_journal_and_never_from_a_pickle(state):
    for folder in sorted((state / "recordings").iterdir()):
        (folder / "state.bin").write_bytes(pickle.dumps(Trap()))
        lines = map(json.loads, (folder / "journal.jsonl").read_text().splitlines())
        recorded = [line["sent"] for line in lines if line.get("sent", {}).get("frame") is not None]
        replayed = [message.as_dict() for message in RecordingReplay(folder, {}).messages()]
        assert len(replayed) == len(list(folder.glob("frames/*")))
        for ours, theirs in zip(replayed, recorded, strict=True):
            same = "frame", "sent", "exposed", "pass_id", "target_id", "mode"
            assert [ours[key] for key in same] == [theirs[key] for key in same]
            assert bool(ours["along_track"]) == bool(theirs["along_track"])
            # That release led the beam by an orbit even where the mount's reports contradicted it.
            lead_px = 0.5 if ours["point_ahead_arcsec"] else 12
            assert ours["aim_px"] == pytest.approx(theirs["aim_px"], abs=lead_px)
        # The tracker starts without a lock, and probes the spot.
        apart_arcsec = [
            abs(offset_of(ours) - offset_of(theirs)) for ours, theirs in zip(replayed, recorded, strict=True)
        ]
        assert max(apart_arcsec) < 12 and (len(replayed) < 20 or statistics.median(apart_arcsec) < 0.3)


@in_namespace
def test_a_stopped_daemons_history_is_read_from_a_read_only_folder(state):
    open_for_writing(state).close()
    subprocess.run(["mount", "--bind", "-o", "ro", state, state], check=True)
    assert HistoryReader(state).passes()
