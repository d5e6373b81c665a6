"""The whole daemon, from outside."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from slr_tracker.cli.bench.rig import Rig
from slr_tracker.cli.bench.table import spread_ms, table, times_of

_RATES_HZ = (2, 5, 10, 15, 25, 50, 100, 150, 200, 250)
_READ = "health metrics  status detections/latest config predictions passes passes/1 passes/1/report detections events"
_CALLS = [
    *(("GET", f"/{path}", None) for path in (*_READ.split(" "), "detections.csv", "recordings")),
    ("PATCH", "/config", {"tracking": {"coast_s": 4}}),
    ("POST", "/guidance/nudge", {"axis1": 0.001}),
    *(("POST", f"/{path}", None) for path in ("target/auto", "guidance/hold", "guidance/resume", "guidance/disarm")),
    ("POST", "/pass", {"target_id": "a"}),
]


def daemon(sizes_px: list[int], duration_s: float) -> Iterator[str]:
    yield _calls(min(sizes_px, key=lambda side_px: abs(side_px - 640)))
    rows, advice = [], []
    for side_px in sizes_px:
        rate_hz, latencies = min(25, 40e6 / side_px**2), {}
        for kind in ("echo", "folder", "zmq"):
            with Rig(side_px, kind) as rig:
                rig.film(rate_hz, max(2, 10 / rate_hz))
                latencies[kind] = spread_ms(rig.film(rate_hz, duration_s).latencies_s.get("locked", []))
                if kind == "zmq":
                    locked_hz, memory_mb = _sustained_hz(rig, rate_hz, duration_s / 2), rig.memory_mb()
                    rig.snr = 0
                    rig.call("POST", "/pass/end")
                    rig.film(rate_hz, 36 / rate_hz)
                    searching_s = statistics.median(
                        rig.film(rate_hz, duration_s / 2).latencies_s.get("searching", [1e9])
                    )
                    rows.append((side_px, *reversed(latencies.values()), rig.start_s, max(memory_mb, rig.memory_mb())))
        advice.append(
            f"  {side_px} px square: {locked_hz} a second when locked, and about {1 / searching_s:.0f} when searching"
        )
    header = "Side, px", "ZeroMQ", "FITS folder", "Receiving alone", "Start, s", "All processes, MB"
    yield f"The daemon, locked: ms from frame to correction (median / 99th percentile)\n\n{table(header, rows)}"
    yield "\n".join(["This computer sustains, while it also plays the camera:", *advice])


def _sustained_hz(rig: Rig, known_hz: float, duration_s: float) -> int:
    """The highest rate at which no frame is dropped."""
    best_hz = 0
    for rate_hz in (rate for rate in _RATES_HZ if rate >= known_hz / 1.3):
        # A star that crosses the target breaks the lock, so such a run is made again.
        for _ in range(3):
            began_s, filmed = time.perf_counter(), rig.film(rate_hz, duration_s)
            if "coasting" not in filmed.latencies_s:
                break
        if filmed.answered < filmed.frames or time.perf_counter() - began_s > 1.05 * duration_s + 0.3:
            break
        best_hz = rate_hz
    return best_hz


def _calls(side_px: int) -> str:
    with Rig(side_px) as rig, ThreadPoolExecutor(1) as camera:
        worked_s = rig.worked_s()
        time.sleep(10)
        idle = (rig.worked_s() - worked_s) / 10
        rig.film(10, 2)
        rows = []
        for method, path, body in _CALLS:
            filming = camera.submit(rig.film, 10, 0.5)
            rows.append((f"`{method} {path}`", spread_ms(times_of(partial(rig.call, method, path, body), 100, 0.4))))
            filming.result()
    return (
        f"REST calls while guiding at {side_px} px\n\n{table(('Call', 'ms (median / 99th percentile)'), rows)}\n\n"
        f"Waiting for frames takes {idle:.1%} of a core."
    )
