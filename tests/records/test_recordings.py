"""The loop's telemetry, its line, the recorder and a replay together, on a simulated clock."""

import json
import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import zmq
from astropy.io import fits

from slr_tracker.daemon import telemetry as telemetry_module
from slr_tracker.daemon.line import Line, Reply
from slr_tracker.daemon.telemetry import Telemetry
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.messages import Frame, iso_time
from slr_tracker.records import recorder as recorder_module
from slr_tracker.records.recorder import Recorder
from slr_tracker.records.recording import RecordingWriter
from slr_tracker.records.recording_store import RecordingStore
from slr_tracker.records.replay_recording import RecordingReplay
from slr_tracker.session.entry import Entry
from slr_tracker.wire.values import adapter
from tests.support import SITE, closed_loop, ephemeris


class Station:
    def __init__(self, folder, monkeypatch, budget_gb=1.0, **settings):
        self.loop = closed_loop(
            site=SITE,
            guidance={"point_ahead": False},
            orbits={"target": "lageos1"},
            recording={"budget_gb": budget_gb} | settings.pop("recording", {}),
            **settings,
        )
        monkeypatch.setattr(telemetry_module, "time", self)
        self.store, self.answers, self._context = RecordingStore(folder, budget_gb * 1e9), [], zmq.Context()
        self.recorder, theirs = Recorder(self.store, lambda text: None), Line(self._context, b"secret")
        self._line = Line(self._context, b"secret", theirs.address)
        heard = iter(lambda: theirs.receive(60), Reply(0))
        self._reader = threading.Thread(target=lambda: list(map(self.recorder.offer, heard)))
        self._reader.start()
        self.telemetry = Telemetry(self._line, self.loop.session)
        self.do("tick")

    def monotonic(self):
        return self.loop.time_s

    def do(self, name, body=None):
        return self.apply(Entry(name, self.loop.now_ns, body, "Ada"))

    def apply(self, entry):
        self.telemetry.note(entry, message := self.loop.session.apply(entry, lambda: entry.now_ns + 1_234_567), 1.0)
        return message

    def film(self, frames, clear_share=1.0):
        loop = self.loop
        for _ in range(frames):
            stamp_ns, pixels = loop.now_ns, loop.station.expose(loop.time_s, clear_share).pixels
            loop.time_s += 0.05
            self.telemetry.before_frame()
            frame = Frame(pixels, len(self.answers), loop.now_ns, stamp_ns, 0.04)
            self.answers.append(message := self.apply(Entry.of(frame, loop.now_ns)))
            self.telemetry.after_frame(frame)
            self.telemetry.flush()
            if message.valid:
                loop.station.mount.order(loop.time_s, message.offset_arcsec)

    def finish(self):
        self._line.send(Reply(0))
        self._reader.join()
        self._context.destroy(0)
        self.recorder.close()
        self.recorder._thread.join()
        return [self.store.folder / each["name"] for each in self.store.recordings()]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Begun on demand in mid-pass, with all that an operator and a station can do."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        station = Station(
            tmp_path_factory.mktemp("recordings"), monkeypatch, source={"kind": "video", "url": "rtsp://a:hunter2@b"}
        )
        station.film(40)
        station.telemetry.record(True)
        station.film(10)
        lageos = ephemeris("lageos1", 8820, 5.9e6, aside_deg=20).prediction
        report = {"time": iso_time(station.loop.now_ns + 15 * 10**8), "manual_arcsec": {"axis1": 0, "axis2": 0}}
        for name, body in {
            "orbits": adapter(Catalogue).dump_python(Catalogue((lageos,))),
            "guidance/nudge": {"axis1": 1, "axis2": 1},
            "config": {"optics": {"trim_px": (1.0, 0.0)}},
            "report": report,
            "aim": {"x": 68.0, "y": 50.0},
        }.items():
            station.do(name, body)
            station.film(10)
        station.film(6, clear_share=0)
        station.do("guidance/scan", {"along_arcsec": 4, "cross_arcsec": 0, "step_arcsec": 2, "dwell_s": 0})
        station.film(10)
        (folder,) = station.finish()
    return folder, station.answers[41:]


def replayed(folder, **changes):
    rerun = RecordingReplay(folder, changes)
    return list(rerun.messages()), rerun.compared


def test_a_replay_repeats_every_decision_exactly(recorded):
    folder, answers = recorded
    messages, compared = replayed(folder)
    assert messages == answers and not compared.differing
    assert messages[0].valid and messages[-1].along_track


def test_the_frames_are_plain_fits_and_the_journal_says_who_and_no_secret(recorded):
    folder, answers = recorded
    with fits.open(folder / "frames/000000.fits") as units:
        units.verify("exception")
        assert units[0].data.shape == (112, 144) and units[0].header["FRAMENO"] == answers[0].frame
    lines = list(map(json.loads, (folder / "journal.jsonl").read_text().splitlines()))
    assert [(line["with"], line["who"]) for line in lines if line.get("do") == "aim"] == [({"x": 68, "y": 50}, "Ada")]
    assert not any(b"hunter2" in file.read_bytes() for file in folder.rglob("*.*"))


@pytest.mark.parametrize("changes", [{"detector": {"model": "good-net"}}, {"optics": {"trim_px": (5, 0)}}])
def test_another_model_or_setting_shows_what_would_have_changed(recorded, changes):
    messages, compared = replayed(recorded[0], **changes)
    assert compared.differing > 40 and all(message.valid for message in messages[:50])
    apart_arcsec = abs(messages[5].offset_arcsec - recorded[1][5].offset_arcsec)
    assert 3 < apart_arcsec < 6 if "optics" in changes else apart_arcsec < 0.1


def test_a_recording_of_another_release_replays_from_its_frames_alone(recorded, tmp_path, caplog):
    folder = Path(shutil.copytree(recorded[0], tmp_path / "copy"))
    about = json.loads((folder / "recording.json").read_text())
    (folder / "recording.json").write_text(json.dumps(about | {"code_sha256": "of another release"}))
    with (folder / "journal.jsonl").open("a") as journal:
        journal.write('{"do": "obs')
    messages, _ = replayed(folder)
    assert "starts afresh" in caplog.text and len(messages) == len(recorded[1])
    assert abs(messages[50].offset_arcsec - recorded[1][50].offset_arcsec) < 6


def test_a_journal_that_was_cut_short_in_copying_is_no_success(recorded, tmp_path):
    folder = Path(shutil.copytree(recorded[0], tmp_path / "copy"))
    os.truncate(folder / "journal.jsonl", 20_000)
    with pytest.raises(Refusal, match="cut short after"):
        replayed(folder)


def test_the_seconds_before_a_lost_lock_are_saved_and_nothing_else(tmp_path, monkeypatch):
    station = Station(
        tmp_path, monkeypatch, recording={"when": "lost-lock", "before_loss_s": 1}, tracking={"coast_s": 0.5}
    )
    station.film(90)
    station.film(120, clear_share=0)
    (folder,) = station.finish()
    messages, compared = replayed(folder)
    assert 45 <= messages[0].frame <= 70 and 150 < messages[-1].frame < 175 and not compared.differing


def test_pruning_spares_what_is_kept_and_what_is_not_ours(tmp_path, monkeypatch):
    station = Station(tmp_path, monkeypatch, budget_gb=0.012, recording={"when": "always"})
    for _ in range(3):
        station.film(8)
        station.do("pass/end")
    while len(station.store.recordings()) < 3:
        time.sleep(0.02)
    kept, annotated = (tmp_path / each["name"] for each in station.store.recordings()[:2])
    station.store.keep(kept.name, True)
    shutil.copytree(annotated, tmp_path / "0-my-copy")
    theirs = [annotated / "notes.txt", annotated / "frames/999999.fits", annotated / "frames/000003.fits"]
    time.sleep(0.02)
    for file in theirs:
        file.write_text("mine")
    station.film(400)
    folders = station.finish()
    assert kept in folders and annotated not in folders and len(list(kept.glob("frames/*"))) == 9
    assert sorted(annotated.rglob("*.*")) == sorted(theirs) and (tmp_path / "0-my-copy/checkpoint.npz").exists()
    assert 6e6 < sum(file.stat().st_size for folder in folders for file in folder.rglob("*.*")) <= 12e6


def test_a_slow_disk_stops_the_recording_and_holds_nothing_up(tmp_path, monkeypatch):
    disk, write = threading.Event(), RecordingWriter._write_fits
    monkeypatch.setattr(RecordingWriter, "_write_fits", lambda *arguments: disk.wait() and write(*arguments))
    monkeypatch.setattr(recorder_module, "_BACKLOG_BYTES", 1e6)
    station = Station(tmp_path, monkeypatch, recording={"when": "always"})
    station.film(60)
    assert station.answers[-1].valid and "too slow" in station.recorder.problem and not station.recorder.writing
    disk.set()
    messages, compared = replayed(*station.finish())
    assert 10 < len(messages) < 40 and not compared.differing
    assert np.diff([message.frame for message in messages]).max() == 1
