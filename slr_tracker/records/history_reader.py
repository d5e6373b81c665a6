"""Questions to the history. Only a pass that has no sums yet, or a search of events, reads more than it answers."""

import json
import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from slr_tracker.errors import NotFound, Refusal
from slr_tracker.messages import Json, iso_time
from slr_tracker.records.database import open_for_reading
from slr_tracker.records.figures import as_text, figures, summed

LATEST_NS = 2**63 - 1
_CHART_POINTS, MOST_EVENTS = 600, 500


class HistoryReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with open_for_reading(self._folder) as database:
                yield database
        except sqlite3.Error as error:
            raise Refusal(f"the history cannot be read: {error}") from None

    def _rows(self, question: str, values: Sequence[Any] | Json = ()) -> list[Json]:
        with self._database() as database:
            return [dict(row) for row in database.execute(question, values)]

    def _summaries(self, rows: list[Json]) -> list[Json]:
        with self._database() as database:
            values = [figures(summed(row, database)) for row in rows]
        return [_heading(row) | each | {"text": as_text(each)} for row, each in zip(rows, values, strict=True)]

    def passes(
        self, start_ns: int = 0, end_ns: int = LATEST_NS, before: int = LATEST_NS, limit: int = 100
    ) -> list[Json]:
        """Newest first: those that began in that time."""
        question = "SELECT * FROM passes WHERE +start_ns >= ? AND +start_ns < ? AND id < ? ORDER BY id DESC LIMIT ?"
        return self._summaries(self._rows(question, (start_ns, end_ns, before, limit)))

    def _pass(self, number: int) -> Json:
        if rows := self._rows("SELECT * FROM passes WHERE id = ?", [number]):
            return rows[0]
        raise NotFound(f"the history has no pass {number}")

    def heading(self, number: int) -> Json:
        return _heading(self._pass(number))

    def one_pass(self, number: int) -> Json:
        """Its summary, its course as columns for charts, and its events."""
        row = self._pass(number)
        first_s, last_s = row["start_ns"] // 10**9, row["end_ns"] // 10**9
        points = self._rows(
            """SELECT min(second) AS time_s, avg(time_bias_sigma_ms) AS time_bias_sigma_ms,
            sum(echo_count) / sum(echo_span_s) AS count_rate_s, sum(echo_noise) / sum(echo_span_s) AS noise_rate_s,
            1.0 * sum(locked) / sum(frames) AS locked_share,
            sum(error_squares) / sum(error_count) AS error_arcsec, sum(snr_sum) / sum(locked) AS snr,
            avg(axis1_arcsec) AS axis1_arcsec, avg(axis2_arcsec) AS axis2_arcsec, avg(time_bias_ms) AS time_bias_ms,
            sum(latency_sum_ms) / sum(frames) AS latency_ms,
            max(latency_most_ms) FILTER (WHERE frames) AS latency_most_ms
            FROM seconds WHERE pass = ? GROUP BY (second - ?) / ? ORDER BY time_s""",
            (number, first_s, (last_s - first_s) // _CHART_POINTS + 1),
        )
        series = {name: [point[name] for point in points] for name in (points[0] if points else ())}
        series["error_arcsec"] = [square and math.sqrt(square) for square in series.get("error_arcsec", ())]
        events = self._rows("SELECT * FROM events WHERE pass = ? ORDER BY time_ns, id LIMIT ?", (number, MOST_EVENTS))
        return self._summaries([row])[0] | {"series": series, "events": list(map(_readable, events))}

    def thumbnails(self, number: int, most: int) -> list[Json]:
        rows = self._rows("SELECT time_ns, png FROM thumbnails WHERE pass = ? ORDER BY time_ns", [number])
        return [_readable(row) for row in rows[:: len(rows) // most + 1]]

    def messages(
        self, start_ns: int, end_ns: int, number: int | None, after: tuple[int, int], limit: int
    ) -> tuple[list[Json], tuple[int, int] | None]:
        """Oldest first, and the `after` that gives the next page."""
        if number is not None:
            row = self._pass(number)
            start_ns, end_ns = max(start_ns, row["start_ns"]), min(end_ns, row["end_ns"] + 1)
        rows = self._rows(
            """SELECT * FROM messages WHERE sent_ns >= ?1 AND sent_ns < ?2 AND (sent_ns > ?3 OR id > ?4)
            AND (?5 IS NULL OR pass = ?5) ORDER BY sent_ns, id LIMIT ?6""",
            (max(start_ns, after[0]), end_ns, *after, number, limit),
        )
        more = (rows[-1]["sent_ns"], rows[-1]["id"]) if len(rows) == limit else None
        return [_readable(row) | {"valid": bool(row["valid"])} for row in rows], more

    def message_columns(self) -> list[str]:
        return [row["name"].removesuffix("_ns") for row in self._rows("PRAGMA table_info(messages)")]

    def events(
        self,
        start_ns: int = 0,
        end_ns: int = LATEST_NS,
        before: int = LATEST_NS,
        limit: int = 100,
        kinds: Sequence[str] = (),
        containing: str = "",
    ) -> list[Json]:
        """Newest first. `containing` is sought in the text and in who did it."""
        of_kinds = f"AND kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
        question = f"""SELECT * FROM events WHERE time_ns >= ? AND time_ns < ? AND id < ? {of_kinds}
            AND instr(lower(text || ' ' || who), lower(?)) ORDER BY id DESC LIMIT ?"""
        return list(map(_readable, self._rows(question, (start_ns, end_ns, before, *kinds, containing, limit))))

    def setting_changes(self, before: int = LATEST_NS, limit: int = 100) -> list[Json]:
        rows = self._rows("SELECT * FROM settings WHERE id < ? ORDER BY id DESC LIMIT ?", (before, limit))
        return [_readable(row) | {side: json.loads(row[side]) for side in ("old", "new")} for row in rows]


def _readable(row: Json) -> Json:
    return {
        name.removesuffix("_ns"): iso_time(value) if name.endswith("_ns") and value is not None else value
        for name, value in row.items()
    }


def _heading(row: Json) -> Json:
    return _readable({name: row[name] for name in ("id", "pass_id", "target_id", "start_ns", "end_ns")})
