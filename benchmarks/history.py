"""Time the history's calls with ten million messages in it."""

from functools import partial
from pathlib import Path

from slr_tracker.cli.bench.rig import Rig
from slr_tracker.cli.bench.table import spread_ms, table, times_of
from slr_tracker.messages import iso_time
from slr_tracker.records.database import open_for_writing
from slr_tracker.records.figures import summed
from slr_tracker.records.history_writer import HistoryWriter
from slr_tracker.simulation.closed_loop import START_NS

_MESSAGES, _LONGEST, _USUAL = 10_000_000, 540_000, 5000
"""The first pass lasts six hours at 25 frames a second."""


def fill(folder: Path) -> None:
    (folder / "state").mkdir()
    database = open_for_writing(folder / "state")
    database.executescript(f"""
        PRAGMA journal_mode = OFF;
        WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {_MESSAGES})
        INSERT INTO messages SELECT NULL, iif(i < {_LONGEST}, 1, 2 + (i - {_LONGEST}) / {_USUAL}), t, '7f3a9c', i, 1,
            'lageos1', i, t, 'header', t, 'locked', 'guide', 1, NULL, NULL, r, r, r, r, r, r, r, r, r, r, r, r, r, r,
            'camera', r, r, 7, 1.8, 0.1, 1, NULL, NULL, NULL
            FROM (SELECT i, {START_NS} + i * 40000000 AS t, i % 997 / 7.1 AS r FROM n);
        INSERT INTO seconds SELECT pass, sent_ns / 1000000000, 25, 25, snr, 25, snr, snr, snr, x, y, x, y, 70, 18, 1
            FROM messages WHERE id % 25 = 0;
        INSERT INTO passes (id, pass_id, target_id, start_ns, end_ns)
            SELECT pass, pass, 'lageos1', min(second) * 1000000000, max(second) * 1000000000 FROM seconds GROUP BY pass;
    """)
    longest = dict(database.execute("SELECT * FROM passes WHERE id = 1").fetchone())
    print(f"The figures of six hours, ms: {spread_ms(times_of(partial(summed, longest, database), 3))}")
    with database:
        while database.execute("SELECT 1 FROM passes WHERE summed IS NULL").fetchone():
            HistoryWriter().save_passes(database)
    database.close()


def main() -> None:
    with Rig(256, prepare=fill) as rig:
        late = iso_time(START_NS + 9_000_000 * 40_000_000)
        paths = (
            "passes",
            "passes?limit=10000",
            "passes/900",
            "passes/1",
            f"detections?start={late}",
            "detections?pass=900",
        )
        rows = [(f"`{path}`", spread_ms(times_of(partial(rig.call, "GET", f"/{path}"), 20))) for path in paths]
        size_gb = (rig.folder / "state/history.sqlite").stat().st_size / 1e9
        print(rig.call("GET", "/passes?limit=1")[1])
    print(table(("Call", "ms (median / 99th percentile)"), rows), f"\n\nThe file has {size_gb:.1f} GB.")


if __name__ == "__main__":
    main()
