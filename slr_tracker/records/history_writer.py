"""Turn the stream of messages into the history's rows: passes, seconds, events and thumbnails."""

import json
import sqlite3
from copy import copy
from typing import Self

from slr_tracker.config.settings import Settings
from slr_tracker.messages import Basis, Json, State
from slr_tracker.records.figures import summed
from slr_tracker.records.history_events import changes, circumstances
from slr_tracker.records.pictures import TargetStack
from slr_tracker.records.telemetry import Sent
from slr_tracker.wire.values import named_pair

_PAUSE_NS, _LONGEST_PASS_NS = 600 * 10**9, 6 * 3600 * 10**9
"""Where nobody says when passes begin, a pause in the frames or their sheer length divides them."""
_EMPTY_SKY_NS = 10 * 10**9
"""What is found sooner after a pass has been ended is still that pass's satellite."""
_THUMBNAIL_EVERY_NS = _REASON_EVERY_NS = 10 * 10**9
_SUMMED_AT_ONCE = 3
_SEEKING = Basis.ECHOES, Basis.SEARCH


class HistoryWriter:
    def __init__(self) -> None:
        self._pass: Json | None = None
        self._previous: Json | None = None
        self._last: Sent | None = None
        self._told_ns: dict[str | None, int] = {}
        self._early: list[tuple[int | None, int | None]] = []
        """The `id` and `pass_id` of events whose pass has no row yet."""
        self._found_ns: int | None = None
        """Between an ended pass and the next: when something was last found."""
        self._columns: list[str] = []
        self._stack, self._thumbnail_ns = TargetStack(), 0

    def bookmark(self) -> Self:
        """To go back to if a transaction fails."""
        other = copy(self)
        other._pass, other._told_ns = copy(self._pass), copy(self._told_ns)
        return other

    def add_message(self, sent: Sent, database: sqlite3.Connection) -> None:
        message, last, self._last = sent.message, self._last, sent
        is_working = bool(message.frame is not None or sent.counts or message.guided_by in _SEEKING)
        self._close_pass_if_over(sent, database)
        if is_working and not self._pass and self._may_open_pass(sent):
            self._open_pass(sent, database)
        if changed := last is None or circumstances(last) != circumstances(sent):
            self._note_changes(last, sent, database)
        # A heartbeat that moves nothing and says nothing new is not kept.
        if changed or message.valid or is_working:
            self._columns = self._columns or [column[1] for column in database.execute("PRAGMA table_info(messages)")]
            row = dict.fromkeys(self._columns) | _flat_message(sent) | {"pass": self._pass and self._pass["id"]}
            database.execute(
                f"INSERT INTO messages VALUES ({', '.join('?' * len(self._columns))})", [*map(row.get, self._columns)]
            )
            if self._pass and is_working:
                self._chart(sent, row, self._pass, database)

    def _close_pass_if_over(self, sent: Sent, database: sqlite3.Connection) -> None:
        now, message, now_ns = self._pass, sent.message, sent.message.sent_ns
        if sent.follows_end:
            self._found_ns = now_ns
        if now and (
            (now["pass_id"], now["target_id"]) != (message.pass_id, message.target_id)
            or abs(now_ns - now["end_ns"]) > _PAUSE_NS
            or now_ns - now["start_ns"] > _LONGEST_PASS_NS
        ):
            _save(now, database)
            self._pass, self._previous = None, now if now["pass_id"] != message.pass_id else None

    def _may_open_pass(self, sent: Sent) -> bool:
        """Noise alone is no pass. Once a pass has been ended, the next needs a name, or another satellite."""
        message, found_ns = sent.message, self._found_ns
        if message.target_id:
            return True
        if found_ns is None:
            return bool(message.frame is not None or sent.echoes_found or message.guided_by in _SEEKING)
        if not (message.target or sent.echoes_found):
            return False
        self._found_ns = message.sent_ns
        return abs(message.sent_ns - found_ns) > _EMPTY_SKY_NS

    def _open_pass(self, sent: Sent, database: sqlite3.Connection) -> None:
        message, number = sent.message, database.execute("INSERT INTO passes DEFAULT VALUES").lastrowid
        self._pass = {"id": number, "pass_id": message.pass_id, "target_id": message.target_id}
        self._pass |= {"start_ns": message.sent_ns, "end_ns": message.sent_ns}
        for event, pass_id in self._early:
            if pass_id == message.pass_id and message.target_id:
                since_ns = message.sent_ns - _PAUSE_NS
                database.execute("UPDATE events SET pass = ? WHERE id = ? AND time_ns > ?", (number, event, since_ns))
        self._early = [each for each in self._early if (each[1] or 0) > message.pass_id]
        self._thumbnail_ns, self._found_ns = 0, None

    def save_passes(self, database: sqlite3.Connection) -> None:
        """The present one, and the sums of a few that are over: also those that a crash or 0.2.0 has left."""
        if self._pass:
            _save(self._pass, database)
        question = "SELECT * FROM passes WHERE summed IS NULL AND id IS NOT ? ORDER BY id DESC LIMIT ?"
        for row in database.execute(question, (self._pass and self._pass["id"], _SUMMED_AT_ONCE)).fetchall():
            _save(summed(dict(row), database), database)

    def _chart(self, sent: Sent, row: Json, now: Json, database: sqlite3.Connection) -> None:
        now_ns, is_locked = row["sent_ns"], row["frame"] is not None and row["state"] is State.LOCKED
        now["start_ns"], now["end_ns"] = min(now["start_ns"], now_ns), max(now["end_ns"], now_ns)
        second = row | {"second": now_ns // 10**9, "locked": is_locked}
        database.execute(
            "INSERT OR IGNORE INTO seconds VALUES (:pass, :second, 0, 0, 0, 0, 0, 0, 0, "
            "NULL, NULL, NULL, NULL, 0, 0, 0)",
            second,
        )
        database.execute(
            """UPDATE seconds SET frames = frames + (:frame IS NOT NULL), locked = locked + :locked,
            snr_sum = snr_sum + coalesce(:snr * :locked, 0),
            error_count = error_count + (:locked AND :error_arcsec IS NOT NULL),
            error_squares = error_squares + coalesce(:locked * :error_arcsec * :error_arcsec, 0),
            latency_sum_ms = latency_sum_ms + coalesce(:latency_ms, 0),
            latency_most_ms = max(latency_most_ms, coalesce(:latency_ms, 0)),
            axis1_arcsec = :axis1_arcsec, axis2_arcsec = :axis2_arcsec,
            time_bias_ms = :orbit_bias_ms, time_bias_sigma_ms = :orbit_bias_sigma_ms,
            echo_count = echo_count + coalesce(:echo_count, 0), echo_noise = echo_noise + coalesce(:echo_noise, 0),
            echo_span_s = echo_span_s + coalesce(:echo_span_s, 0) WHERE pass = :pass AND second = :second""",
            second,
        )
        self._stack.add(sent)
        if abs(now_ns - self._thumbnail_ns) > _THUMBNAIL_EVERY_NS and self._stack.is_ripe:
            database.execute("INSERT INTO thumbnails VALUES (?, ?, ?)", (now["id"], now_ns, self._stack.png()))
            self._thumbnail_ns = now_ns

    def _note_changes(self, last: Sent | None, sent: Sent, database: sqlite3.Connection) -> None:
        now = sent.message
        for kind, text, pass_id in changes(last, sent):
            if kind == "reason":
                # A cause that comes and goes is told once in a while.
                if abs(now.sent_ns - self._told_ns.get(now.reason, 0)) < _REASON_EVERY_NS:
                    continue
                self._told_ns[now.reason] = now.sent_ns
            self.add_event(now.sent_ns, kind, text, "daemon", database, pass_id)

    def add_event(
        self, time_ns: int, kind: str, text: str, who: str, database: sqlite3.Connection, pass_id: int | None = None
    ) -> None:
        """An order and its message come by different ways, in either order, so `pass_id` says where it belongs."""
        candidates = [self._pass] if pass_id is None else [self._pass, self._previous]
        number = next((each["id"] for each in candidates if each and pass_id in (None, each["pass_id"])), None)
        row = time_ns, number, kind, _storable(who), _storable(text)
        event = database.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
        if number is None:
            self._early = [*self._early[-99:], (event, pass_id)]

    def add_settings(self, time_ns: int, settings: Settings, who: str, database: sqlite3.Connection) -> None:
        before = _flat(Settings()) | dict(database.execute("SELECT key, new FROM settings ORDER BY id"))
        for key, new in _flat(settings).items():
            if new != before[key]:
                row = time_ns, _storable(who), key, before[key], new
                database.execute("INSERT INTO settings VALUES (NULL, ?, ?, ?, ?, ?)", row)
                was, now = (_in_words(json.loads(each)) for each in (before[key], new))
                self.add_event(time_ns, "setting", f"{key} changed from {was} to {now}", who, database)


def _save(row: Json, database: sqlite3.Connection) -> None:
    database.execute(f"UPDATE passes SET {', '.join(f'{name} = :{name}' for name in row)} WHERE id = :id", row)


def _flat_message(sent: Sent) -> Json:
    """By the names of columns. The table keeps those that it has."""
    message = sent.message
    flat = vars(message) | sent._asdict()
    for part in filter(None, (message.target, message.along_track)):
        flat |= vars(part)
    if message.time_bias:
        flat |= {f"orbit_bias_{name}": value for name, value in vars(message.time_bias).items()}
    if sent.counts:
        flat |= dict(zip(("echo_count", "echo_noise", "echo_span_s"), sent.counts, strict=True))
    flat |= named_pair(message.aim_px, "aim_x", "aim_y") or {}
    flat |= named_pair(message.offset_arcsec, "axis1_arcsec", "axis2_arcsec") or {}
    flat |= named_pair(sent.pointing_arcsec, "pointing_axis1_arcsec", "pointing_axis2_arcsec") or {}
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in flat.items()}


def _flat(settings: Settings) -> dict[str, str]:
    sections = settings.model_dump(mode="json").items()
    return {f"{section}.{key}": json.dumps(value) for section, values in sections for key, value in values.items()}


def _in_words(value: object) -> str:
    if isinstance(value, dict) and value:
        return f"({', '.join(f'{key} {_in_words(each)}' for key, each in value.items() if each is not None)})"
    if isinstance(value, list) and value:
        return f"({', '.join(map(_in_words, value))})"
    if isinstance(value, bool):
        return "on" if value else "off"
    return "none" if value in (None, [], {}) else f"{value:.10g}" if isinstance(value, float) else str(value)


def _storable(text: str) -> str:
    """File names may hold bytes that are not text."""
    return text.encode(errors="backslashreplace").decode()
