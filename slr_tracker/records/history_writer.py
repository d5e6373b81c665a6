"""Turn the stream of messages into the history's rows: passes, seconds, events and thumbnails."""

import json
import sqlite3
from copy import copy
from functools import partial
from typing import Any, Self

from slr_tracker.config.settings import Settings
from slr_tracker.messages import Basis, Json, Mode, Reason, State
from slr_tracker.records.pictures import TargetStack
from slr_tracker.records.telemetry import Sent
from slr_tracker.wire.message import Message
from slr_tracker.wire.values import named_pair

_PAUSE_NS, _LONGEST_PASS_NS = 600 * 10**9, 6 * 3600 * 10**9
"""Where nobody says when passes begin, a pause in the frames or their sheer length divides them."""
_THUMBNAIL_EVERY_NS = 10 * 10**9
_SETTLING_NS = 10**9
"""The first error is the prediction's, and is left out of a pass's pointing error while it is being removed."""
_ORDINARY = (None, Reason.DISARMED, Reason.NO_TARGET, Reason.AMBIGUOUS, Reason.NO_FRAMES)


class HistoryWriter:
    def __init__(self) -> None:
        self._pass: dict[str, Any] | None = None
        self._last: Message | None = None
        self._told_ns: dict[str, int] = {}
        self._columns: list[str] = []
        self._stack, self._thumbnail_ns, self._settled_ns = TargetStack(), 0, 0

    def bookmark(self) -> Self:
        """To go back to if a transaction fails."""
        other = copy(self)
        other._pass, other._told_ns = copy(self._pass), copy(self._told_ns)
        return other

    def add_message(self, sent: Sent, database: sqlite3.Connection) -> None:
        message, last, self._last = sent.message, self._last, sent.message
        self._find_pass(message, database)
        if self._pass and message.frame is not None:
            self._count(sent, self._pass, database)
        elif self._pass and message.guided_by is Basis.ECHOES:
            self._pass["end_ns"] = max(self._pass["end_ns"], message.sent_ns)
        changed = last is None or _circumstances(last) != _circumstances(message)
        if changed:
            self._note_changes(last, message, database)
        # A heartbeat that moves nothing and says nothing new is not kept.
        if changed or message.valid or message.frame is not None:
            self._columns = self._columns or [column[1] for column in database.execute("PRAGMA table_info(messages)")]
            row = _flat_message(sent) | {"pass": self._pass and self._pass["id"]}
            database.execute(
                f"INSERT INTO messages VALUES ({', '.join('?' * len(self._columns))})", [*map(row.get, self._columns)]
            )

    def _find_pass(self, message: Message, database: sqlite3.Connection) -> None:
        now, now_ns = self._pass, message.sent_ns
        if now and (
            (now["pass_id"], now["target_id"]) != (message.pass_id, message.target_id)
            or abs(now_ns - now["end_ns"]) > _PAUSE_NS
            or now_ns - now["start_ns"] > _LONGEST_PASS_NS
        ):
            self.save_pass(database)
            self._pass = None
        if self._pass is None and (message.frame is not None or message.guided_by is Basis.ECHOES):
            number = database.execute("INSERT INTO passes DEFAULT VALUES").lastrowid
            self._pass = {"id": number, "pass_id": message.pass_id, "target_id": message.target_id}
            self._pass |= {"start_ns": now_ns, "end_ns": now_ns, "first_lock_ns": None}
            self._pass |= dict.fromkeys(("frames", "locked", "steered", "error_count", "error_squares"), 0)
            self._thumbnail_ns, self._settled_ns = 0, now_ns + _SETTLING_NS

    def save_pass(self, database: sqlite3.Connection) -> None:
        if self._pass:
            columns = ", ".join(f"{name} = :{name}" for name in self._pass)
            database.execute(f"UPDATE passes SET {columns} WHERE id = :id", self._pass)

    def _count(self, sent: Sent, now: dict[str, Any], database: sqlite3.Connection) -> None:
        message, now_ns = sent.message, sent.message.sent_ns
        locked = message.state is State.LOCKED
        errors = [sent.error_arcsec**2] if locked and sent.error_arcsec is not None else []
        steered = message.valid and message.mode is Mode.GUIDE
        now["start_ns"], now["end_ns"] = min(now["start_ns"], now_ns), max(now["end_ns"], now_ns)
        now["first_lock_ns"] = now["first_lock_ns"] or (now_ns if locked else None)
        for name, more in {"frames": 1, "locked": locked, "steered": steered}.items():
            now[name] += more
        if not steered or message.limited == "unproven":
            self._settled_ns = now_ns + _SETTLING_NS
        elif now_ns > self._settled_ns:
            now["error_count"], now["error_squares"] = (
                now["error_count"] + len(errors),
                now["error_squares"] + sum(errors),
            )
        snr = message.target.snr if locked and message.target else 0
        latest = map(_flat_message(sent).get, ("axis1_arcsec", "axis2_arcsec", "orbit_bias_ms", "orbit_bias_sigma_ms"))
        database.execute(
            """INSERT INTO seconds VALUES (?1, ?2, 1, ?3, ?4, ?5, ?6, ?7, ?7, ?8, ?9, ?10, ?11)
            ON CONFLICT DO UPDATE SET frames = frames + 1, locked = locked + ?3, snr_sum = snr_sum + ?4,
            error_count = error_count + ?5, time_bias_sigma_ms = ?11,
            error_squares = error_squares + ?6, latency_sum_ms = latency_sum_ms + ?7,
            latency_most_ms = max(latency_most_ms, ?7), axis1_arcsec = ?8, axis2_arcsec = ?9, time_bias_ms = ?10""",
            (now["id"], now_ns // 10**9, locked, float(snr), len(errors), sum(errors), sent.latency_ms, *latest),
        )
        self._stack.add(sent)
        if abs(now_ns - self._thumbnail_ns) > _THUMBNAIL_EVERY_NS and self._stack.is_ripe:
            database.execute("INSERT INTO thumbnails VALUES (?, ?, ?)", (now["id"], now_ns, self._stack.png()))
            self._thumbnail_ns = now_ns

    def _note_changes(self, last: Message | None, now: Message, database: sqlite3.Connection) -> None:
        told = partial(self.add_event, now.sent_ns, who="daemon", database=database)
        if last and now.pass_id != last.pass_id:
            told("pass", f"pass of {now.target_id} begins" if now.target_id else "the pass has ended")
        if now.target and not (last and last.target):
            told("lock", f"locked, at a signal-to-noise ratio of {now.target.snr:.1f}")
        elif last and last.target and not now.target and now.state is State.SEARCHING and now.pass_id == last.pass_id:
            told("lock", "lock lost")
        if last and (now.guided_by is Basis.ECHOES) != (last.guided_by is Basis.ECHOES):
            told("lock", "steering on echoes" if now.guided_by is Basis.ECHOES else "no longer steering on echoes")
        if last and now.state is State.NO_FRAMES is not last.state:
            told("problem", "frames have stopped")
        if last and now.mode is not last.mode:
            told("mode", f"{last.mode} → {now.mode}")
        # A cause that comes and goes is told once in a while.
        new = now.reason not in _ORDINARY and now.reason != (last and last.reason)
        if now.reason and new and abs(now.sent_ns - self._told_ns.get(now.reason, 0)) > 10 * 10**9:
            self._told_ns[now.reason] = now.sent_ns
            told("reason", f"{now.reason}: {now.detail}")

    def add_event(self, time_ns: int, kind: str, text: str, who: str, database: sqlite3.Connection) -> None:
        row = time_ns, self._pass and self._pass["id"], kind, _storable(who), _storable(text)
        database.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", row)

    def add_settings(self, time_ns: int, settings: Settings, who: str, database: sqlite3.Connection) -> None:
        before = _flat(Settings()) | dict(database.execute("SELECT key, new FROM settings ORDER BY id"))
        for key, new in _flat(settings).items():
            if new != before[key]:
                row = time_ns, _storable(who), key, before[key], new
                database.execute("INSERT INTO settings VALUES (NULL, ?, ?, ?, ?, ?)", row)
                self.add_event(time_ns, "setting", f"{key}: {before[key]} → {new}", who, database)


def _flat_message(sent: Sent) -> Json:
    """By the names of columns. The table keeps those that it has."""
    message = sent.message
    flat = vars(message) | {"error_arcsec": sent.error_arcsec, "latency_ms": sent.latency_ms}
    for part in filter(None, (message.target, message.along_track)):
        flat |= vars(part)
    flat |= (
        {f"orbit_bias_{name}": value for name, value in vars(message.time_bias).items()} if message.time_bias else {}
    )
    flat |= named_pair(message.aim_px, "aim_x", "aim_y") or {}
    flat |= named_pair(message.offset_arcsec, "axis1_arcsec", "axis2_arcsec") or {}
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in flat.items()}


def _circumstances(message: Message) -> tuple[object, ...]:
    return message.run, message.pass_id, message.state, message.mode, message.reason, message.guided_by is Basis.ECHOES


def _flat(settings: Settings) -> dict[str, str]:
    sections = settings.model_dump(mode="json").items()
    return {f"{section}.{key}": json.dumps(value) for section, values in sections for key, value in values.items()}


def _storable(text: str) -> str:
    """File names may hold bytes that are not text."""
    return text.encode(errors="backslashreplace").decode()
