"""The real daemon for a long time, by night and by day, with all that asks it for work. Does it grow, or lie?"""

import argparse
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import psutil
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from slr_tracker.cli.bench.table import table
from slr_tracker.simulation.mount import random_disturbance
from tests.daemon.test_stopping import catalogue, upload
from tests.running import Rig
from tests.support import SITE

_PATHS = ("/health", "/metrics", "/status", "/detections/latest", "/passes", "/passes/1", "/pointing")
_PASS_S, _BEAM_RADIUS_ARCSEC = 120, 10


class JudgedRig(Rig):
    """A message that rests on the camera or on echoes says that the beam is on the satellite."""

    def __init__(self, folder: Path) -> None:
        self.counts: Counter[str] = Counter()
        guidance = {"start_armed": True, "autonomous": True, "point_ahead": False}
        super().__init__(
            folder, reporting=True, site=SITE, guidance=guidance, recording={"when": "lost-lock", "budget_gb": 0.2}
        )

    def hear(self, message: dict) -> None:
        super().hear(message)
        self.messages.clear()
        self.counts[message["guided_by"] or "not valid"] += 1
        miss_arcsec = abs(self.station.error_arcsec(time.time() - self.began_s))
        if message["guided_by"] in ("camera", "echoes") and miss_arcsec > _BEAM_RADIUS_ARCSEC:
            self.counts["wrong"] += 1
            print(f"wrong by {miss_arcsec:.1f} arcseconds:", message, flush=True)

    def fly(self, number: int, rng: np.random.Generator) -> None:
        """One pass: at night, with half a minute of cloud, or by day."""
        self.says = {"tracking": False}
        time.sleep(1)
        self.filming = number % 2 == 0
        self.station.disturbance = random_disturbance(rng, 20, 0.5 if self.filming else 0.1)
        upload(self, catalogue(3000))
        self.says = {"tracking": True, "target_id": f"satellite {number}"}
        for self.clear_share, share in ((1, 0.5), (0.4, 0.125), (0, 0.125), (1, 0.25)):
            time.sleep(share * (_PASS_S - 2))


def watch(rig: Rig, stop: threading.Event) -> None:
    """Five consoles that are opened anew every few seconds, and ten calls a second."""
    while not stop.is_set():
        with suppress(OSError, WebSocketException), ExitStack() as resources:
            url = f"ws://127.0.0.1:{rig.port}/api/v1/view"
            views = [resources.enter_context(connect(url, proxy=None, max_size=None)) for _ in range(5)]
            for path in _PATHS * 8:
                rig.call("GET", path)
                for view in views:
                    view.send("next")
                for view in views:
                    view.recv()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    arguments, rows, stop = parser.parse_args(), [], threading.Event()
    rng, kinds = np.random.default_rng(arguments.seed), ("camera", "echoes", "model", "search", "not valid", "wrong")
    with tempfile.TemporaryDirectory() as folder, closing(JudgedRig(Path(folder))) as rig:
        rig.ranging.echoes_s = lambda time_s: 200 * rig.clear_share**2
        threading.Thread(target=watch, args=(rig.start(), stop), daemon=True).start()
        for minute in range(10, arguments.minutes + 1, 10):
            rig.counts.clear()
            for number in range((minute - 10) * 60 // _PASS_S, minute * 60 // _PASS_S):
                rig.fly(number, rng)
            processes: list[psutil.Process] = [rig.process, *rig.children()]
            size_mb = round(sum(process.memory_info().rss for process in processes) / 1e6)
            rows.append(
                (minute, size_mb, sum(each.num_fds() for each in processes), *map(rig.counts.__getitem__, kinds))
            )
            print(*rows[-1], flush=True)
        stop.set()
        print("restarts of the loop:", rig.status()["loop_restarts"], "; tracebacks:", rig.log.count("Traceback"))
    print(table(("Minute", "MB", "Open files", *map(str.capitalize, kinds)), rows))


if __name__ == "__main__":
    main()
