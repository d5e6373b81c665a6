"""Every figure is worked out again from the CSV, by the definition that the report prints."""

import asyncio
import csv
import html
import io
import json
import math
import re
import statistics
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fastapi import FastAPI
from hypothesis import given, settings
from hypothesis import strategies as st

from slr_tracker.config.settings import Settings
from slr_tracker.daemon.api import records
from slr_tracker.messages import Basis, Counts, Mode, State
from slr_tracker.records.database import open_for_writing
from slr_tracker.records.figures import FIGURES
from slr_tracker.records.history_reader import HistoryReader
from slr_tracker.records.history_writer import HistoryWriter
from slr_tracker.records.telemetry import Sent
from slr_tracker.simulation.closed_loop import START_NS
from slr_tracker.wire.message import Message, Target, TimeBias


def api(folder):
    """The real routes, without a socket."""
    app = FastAPI()
    app.include_router(records.history(SimpleNamespace(reader=HistoryReader(folder), settings=Settings())))

    def get(address):
        (path, _, query), parts = address.partition("?"), []

        async def send(message):
            parts.append(message.get("body", b""))

        scope = {"type": "http", "method": "GET", "path": path, "query_string": query.encode(), "headers": []}
        asyncio.run(app(scope, asyncio.Event().wait, send))
        text = b"".join(parts).decode()
        return json.loads(text) if text.startswith("{") else text

    return get


def from_csv(text):
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    first = datetime.fromisoformat(rows[0]["sent"])
    times_s = [(datetime.fromisoformat(row["sent"]) - first).total_seconds() for row in rows]
    for row, time_s, next_s in zip(rows, times_s, [*times_s[1:], times_s[-1]], strict=True):
        row |= {"time_s": time_s, "lasts_s": next_s - time_s}

    def numbers(column, some=rows):
        return [float(row[column]) for row in some if row[column] != ""]

    def of(values, function):
        return function(values) if values else None

    def share(some):
        return sum(numbers("lasts_s", some)) / times_s[-1] if times_s[-1] else None

    frames = [row for row in rows if row["frame"]]
    locked = [row for row in frames if row["state"] == "locked"]
    steered = [row for row in rows if row["valid"] == "True" and row["mode"] == "guide"]
    errors = numbers("error_arcsec", [row for row in locked if row in steered])
    on_echoes = [row for row in rows if row["guided_by"] == "echoes"]
    found = [row for row in rows if row["echoes_found"] == "1"]
    echoes = sum(numbers("echo_count", found)) - sum(numbers("echo_noise", found)) if numbers("echo_count") else None
    lasts = {"time_bias_ms": "orbit_bias_ms", "time_bias_sigma_ms": "orbit_bias_sigma_ms"}
    pointed = [row for row in rows if row["pointing"]][-1:]
    return {name: of(numbers(column), lambda values: values[-1]) for name, column in lasts.items()} | {
        "duration_s": times_s[-1],
        "frames": len(frames),
        "time_to_lock_s": of(numbers("time_s", locked), min),
        "locked_share": len(locked) / len(frames) if frames else None,
        "steered_share": share(steered),
        "error_rms_arcsec": of(errors, lambda values: math.hypot(*values) / math.sqrt(len(values))),
        "error_median_arcsec": of(errors, statistics.median),
        "snr": of(numbers("snr", locked), statistics.median),
        "latency_ms": of(numbers("latency_ms"), statistics.median),
        "time_to_echo_s": of(numbers("time_s", found + on_echoes), min),
        "echoes": echoes,
        "echo_rate_s": of(numbers("echo_span_s", found), lambda spans_s: echoes / sum(spans_s)),
        "echoes_share": share(on_echoes) if on_echoes else None,
        "pointing": of([row["pointing"] for row in pointed], min),
        **{name: of(numbers(name, pointed), min) for name in ("pointing_axis1_arcsec", "pointing_axis2_arcsec")},
    }


def check_against_csv(get, limit=100):
    """Returns the passes."""
    passes = get(f"/passes?limit={limit}")["passes"]
    for one in passes:
        expected = from_csv(get(f"/detections.csv?pass={one['id']}"))
        assert {name: one[name] for name in FIGURES} == pytest.approx(expected, abs=2e-6)
        page = html.unescape(get(f"/passes/{one['id']}/report"))
        printed = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page))
        assert printed == {each.label: one["text"][name] for name, each in FIGURES.items()}
        for name, value in expected.items():
            if value is None or isinstance(value, str):
                assert one["text"][name] == (value or "–")
            else:
                whole, decimals, unit = re.fullmatch(r"([-+]?\d+)\.?(\d*)(.*)", one["text"][name]).groups()
                wanted = value * (100 if unit == "%" else 1)
                assert float(f"{whole}.{decimals}") == pytest.approx(wanted, abs=0.501 * 10 ** -len(decimals))
    return passes


stretches = st.fixed_dictionaries(
    {
        "messages": st.integers(1, 12),
        "state": st.sampled_from([State.LOCKED, State.NO_FRAMES, *State]),
        "mode": st.sampled_from([Mode.GUIDE, Mode.GUIDE, *Mode]),
        "guided_by": st.sampled_from([*Basis, None]),
        "limited": st.sampled_from([None, "unproven", "rate"]),
        "echoes_found": st.sampled_from([None, False, True]),
        "pointing": st.sampled_from([None, "none", "model"]),
        "has_bias": st.booleans(),
        "begins_pass": st.sampled_from([False, False, False, True]),
    }
)


def random_night(night, rng):
    time_ns, pass_id = START_NS, 1
    for now in night:
        pass_id += now["begins_pass"]
        for _ in range(now["messages"]):
            time_ns += int(rng.choice([20_000, 100_000, 3_000_000])) * 1000 + 1000 * int(rng.integers(999))
            is_framed = now["state"] is not State.NO_FRAMES and rng.random() < 0.9
            is_seen = now["state"] in (State.LOCKED, State.COASTING)
            message = Message(
                **{name: now[name] for name in ("state", "mode", "guided_by", "limited")},
                **{"run": "run", "seq": 0, "pass_id": pass_id, "target_id": "lares"},
                **{"sent_ns": time_ns, "expires_ns": time_ns, "frame": 7 if is_framed else None},
                valid=bool(now["guided_by"]),
                target=Target(1, 2, 0.1, rng.lognormal(2), 0.9) if is_seen else None,
                time_bias=TimeBias(rng.normal(), rng.random()) if now["has_bias"] else None,
            )
            has_counts = now["echoes_found"] is not None and rng.random() < 0.7
            yield Sent(
                message,
                latency_ms=rng.lognormal() if is_framed else None,
                error_arcsec=rng.lognormal() if is_framed and is_seen else None,
                counts=Counts(int(rng.poisson(9)), 3 * rng.random(), 0.1) if has_counts else None,
                echoes_found=now["echoes_found"],
                pointing=now["pointing"],
                pointing_arcsec=complex(*rng.normal(0, 9, 2)) if now["pointing"] == "model" else None,
            )


@settings(max_examples=30)
@given(st.lists(stretches, min_size=3, max_size=10), st.integers(0, 99))
def test_each_figure_of_a_random_pass_is_that_of_its_csv(night, seed):
    with tempfile.TemporaryDirectory() as folder, closing(open_for_writing(Path(folder))) as database:
        writer, get = HistoryWriter(), api(Path(folder))
        with database:
            for sent in random_night(night, np.random.default_rng(seed)):
                writer.add_message(sent, database)
            writer.save_passes(database)
        passes = check_against_csv(get)
        # After a crash, and once the messages are gone.
        with database:
            for _ in passes:
                HistoryWriter().save_passes(database)
            database.execute("DELETE FROM messages")
        assert get("/passes")["passes"] == passes
