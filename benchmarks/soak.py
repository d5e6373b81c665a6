"""The daemon in closed loop for a long time, with passes, cloud, recording and API load. Do its needs grow?"""

import argparse
import math
import threading
import time
from contextlib import suppress

import numpy as np
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from slr_tracker.cli.bench.rig import Rig
from slr_tracker.cli.bench.table import spread_ms, table

_PATHS = ("/health", "/metrics", *(f"/{path}" for path in ("status", "detections/latest", "passes", "passes/1")))


def pester(rig: Rig, stop: threading.Event) -> None:
    """Ten calls a second, and a console that is opened anew every few seconds."""
    while not stop.is_set():
        with (
            suppress(OSError, WebSocketException),
            connect(f"ws://127.0.0.1:{rig.port}/api/v1/view", proxy=None, max_size=None) as view,
        ):
            for path in _PATHS * 8:
                rig.call("GET", path)
                view.send("next")
                view.recv()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--rate", type=float, default=50)
    parser.add_argument("--plain", action="store_true", help="no recording, console or API load")
    parser.add_argument("--clear", action="store_true", help="one pass without cloud")
    arguments, rows, stop = parser.parse_args(), [], threading.Event()
    recording = {"when": "on-demand" if arguments.plain else "lost-lock", "budget_gb": 2}
    with Rig(arguments.size, recording=recording) as rig:
        if not arguments.plain:
            threading.Thread(target=pester, args=(rig, stop), daemon=True).start()
        per_row = max(min(arguments.minutes, 10), 1)
        for first in range(0, arguments.minutes, per_row):
            latencies_s, errors_px, sizes_mb, files, frames, answered, worked_s = [], [], [], [], 0, 0, rig.worked_s()
            for minute in range(first, first + per_row):
                if minute % 5 == 0 and not arguments.clear:
                    rig.call("POST", "/pass", {"target_id": f"satellite {minute}"})
                cloud = minute % 2 and not arguments.clear
                for rig.clear_share, duration_s in (
                    (1, 25),
                    (0.4 if cloud else 1, 10),
                    (0 if cloud else 1, 10),
                    (1, 15),
                ):
                    filmed = rig.film(arguments.rate, duration_s)
                    latencies_s += filmed.latencies_s.get("locked", [])
                    errors_px += filmed.errors_px[len(filmed.errors_px) // 2 :] if rig.clear_share == 1 else []
                    frames, answered = frames + filmed.frames, answered + filmed.answered
                    sizes_mb.append(rig.memory_mb())
                    files.append(sum(process.num_fds() for process in rig.processes()))
            work_ms = 1000 * (rig.worked_s() - worked_s) / answered
            rms_px = math.sqrt(np.mean(np.square(errors_px)))
            rows.append(
                (
                    first + per_row,
                    max(sizes_mb),
                    max(files),
                    spread_ms(latencies_s),
                    work_ms,
                    f"{answered / frames:.1%}",
                    rms_px,
                )
            )
            print(time.strftime("%X"), *rows[-1], flush=True)
        stop.set()
        print(rig.call("GET", "/status")[1])
    print(
        table(
            ("Minute", "Most MB", "Most open files", "Locked latency, ms", "CPU ms a frame", "Answered", "Error, px"),
            rows,
        )
    )


if __name__ == "__main__":
    main()
