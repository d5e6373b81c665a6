"""The history's tables, and opening them. docs/records.md describes the format."""

import logging
import os
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from slr_tracker.errors import Refusal

log = logging.getLogger(__name__)
FILE_NAME = "history.sqlite"


def _adding(**columns: str) -> str:
    return "".join(
        f"ALTER TABLE {table} ADD COLUMN {each.strip()};" for table in columns for each in columns[table].split(",")
    )


_VERSIONS = [
    """
    CREATE TABLE passes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, pass_id INTEGER, target_id TEXT, start_ns INTEGER, end_ns INTEGER,
        first_lock_ns INTEGER, frames INTEGER, locked INTEGER, steered INTEGER, error_count INTEGER, error_squares REAL
    );
    CREATE INDEX passes_by_time ON passes (start_ns);
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY, pass INTEGER, sent_ns INTEGER, run TEXT, seq INTEGER, pass_id INTEGER, target_id TEXT,
        frame INTEGER, exposed_ns INTEGER, time_source TEXT, expires_ns INTEGER, state TEXT, mode TEXT, valid INTEGER,
        reason TEXT, limited TEXT, x REAL, y REAL, sigma_px REAL, snr REAL, score REAL, aim_x REAL, aim_y REAL,
        axis1_arcsec REAL, axis2_arcsec REAL, along_arcsec REAL, cross_arcsec REAL, time_bias_ms REAL,
        error_arcsec REAL, latency_ms REAL
    );
    CREATE INDEX messages_by_time ON messages (sent_ns);
    CREATE TABLE seconds (
        pass INTEGER, second INTEGER, frames INTEGER, locked INTEGER, snr_sum REAL, error_count INTEGER,
        error_squares REAL, latency_sum_ms REAL, latency_most_ms REAL, axis1_arcsec REAL, axis2_arcsec REAL,
        time_bias_ms REAL, PRIMARY KEY (pass, second)
    ) WITHOUT ROWID;
    CREATE TABLE events (id INTEGER PRIMARY KEY, time_ns INTEGER, pass INTEGER, kind TEXT, who TEXT, text TEXT);
    CREATE INDEX events_by_time ON events (time_ns);
    CREATE INDEX events_by_pass ON events (pass);
    CREATE TABLE settings (id INTEGER PRIMARY KEY, time_ns INTEGER, who TEXT, key TEXT, old TEXT, new TEXT);
    CREATE TABLE thumbnails (pass INTEGER, time_ns INTEGER, png BLOB);
    CREATE INDEX thumbnails_by_pass ON thumbnails (pass, time_ns);
    """,
    _adding(
        messages="""guided_by TEXT, orbit_bias_ms REAL, orbit_bias_sigma_ms REAL, echo_count INTEGER, echo_noise REAL,
            echo_span_s REAL, echoes_found INTEGER, pointing TEXT, pointing_axis1_arcsec REAL,
            pointing_axis2_arcsec REAL""",
        seconds="time_bias_sigma_ms REAL, echo_count INTEGER, echo_noise REAL, echo_span_s REAL",
        passes="""summed INTEGER, steered_ns INTEGER, error_median_arcsec REAL, snr REAL, latency_ms REAL,
            time_bias_ms REAL, time_bias_sigma_ms REAL, first_echo_ns INTEGER, echoes REAL, echo_span_s REAL,
            on_echoes_ns INTEGER, pointing TEXT, pointing_axis1_arcsec REAL, pointing_axis2_arcsec REAL""",
    )
    + "CREATE INDEX passes_to_sum ON passes (id) WHERE summed IS NULL",
]
"""Each brings a file from the version before to its own. A released one is never edited."""


def open_for_writing(folder: Path) -> sqlite3.Connection:
    """A damaged file is set aside, not lost, and the night goes on with a new one."""
    path = folder / FILE_NAME
    try:
        return _open(path)
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    set_aside(folder)
    return _open(path)


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside(folder: Path) -> None:
    name = f"history-damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.sqlite"
    log.error("the history is damaged; it is kept as %s, and a new one begins", name)
    for ending in ("", "-wal", "-shm"):
        if (path := folder / f"{FILE_NAME}{ending}").exists():
            path.rename(folder / f"{name}{ending}")


def _open(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=2, check_same_thread=False)
    database.row_factory = sqlite3.Row
    try:
        version = _version(database, path)
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        for number, change in enumerate(_VERSIONS[version:], version + 1):
            database.executescript(f"BEGIN; {change}; PRAGMA user_version = {number}; COMMIT")
    except BaseException:
        database.close()
        raise
    return database


def open_for_reading(folder: Path) -> closing[sqlite3.Connection]:
    """For one question only: a reader that stays keeps the write-ahead log growing."""
    path = folder / FILE_NAME
    if not path.exists():
        raise Refusal(f"{folder}: holds no history")
    # SQLite would have to make its side files, which a reader of the service's folder may not.
    is_sealed = not (os.access(folder, os.W_OK) or (folder / f"{FILE_NAME}-wal").exists())
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable={is_sealed:d}", uri=True, timeout=2)
    database.row_factory = sqlite3.Row
    database.execute("PRAGMA temp_store = MEMORY")
    # A file that no daemon of this release has opened is read as if it had the new columns, empty.
    lacking = re.findall(r"ALTER TABLE (\w+) ADD COLUMN (\w+)", "".join(_VERSIONS[_version(database, path) :]))
    for table in dict(lacking):
        columns = ", ".join(f"NULL AS {column}" for its, column in lacking if its == table)
        database.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {columns} FROM main.{table}")
    return closing(database)


def _version(database: sqlite3.Connection, path: Path) -> int:
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > len(_VERSIONS):
        raise Refusal(f"{path}: written by a newer slr-tracker; upgrade, or move the file away")
    return version
