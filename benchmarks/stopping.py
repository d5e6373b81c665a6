"""How soon does a stop show in the messages, whatever else the API is doing? And how soon does a pass begin?"""

import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from slr_tracker.messages import parse_time
from tests.daemon.test_stopping import catalogue, guiding, upload, zipped_zeros
from tests.running import Rig, wait_for
from tests.support import SITE


def slowest_stop_s(rig: Rig, times: int = 10) -> float:
    taken_s = []
    for _ in range(times):
        guiding(rig)
        began_s = time.monotonic()
        rig.call("POST", "/guidance/disarm")
        wait_for(lambda: rig.messages[-1]["mode"] == "watch")
        taken_s.append(time.monotonic() - began_s)
        time.sleep(0.3)
    return max(taken_s)


def zipped_file_and_frozen_api() -> None:
    with tempfile.TemporaryDirectory() as folder, closing(Rig(Path(folder), to_folder=True)) as rig:
        guiding(rig.start())
        frozen_ns = time.time_ns()
        rig.process.suspend()
        rig.next_message(reason="no-api")
        last_ns = max(parse_time(message["sent"]) for message in rig.messages if message["valid"])
        print(f"the last valid message after the API froze: {(last_ns - frozen_ns) / 1e9:.2f} s")
        rig.process.resume()
        rig.filming, content, began_s = False, zipped_zeros(), time.monotonic()
        (rig.folder / "frames/zeros.fits.gz").write_bytes(content)
        wait_for(lambda: rig.status().get("frames", {}).get("last_problem"))
        size_mb = rig.loop().memory_info().rss / 1e6
        print(f"a zipped file of zeros is refused after {time.monotonic() - began_s:.2f} s, at {size_mb:.0f} MB")


def main() -> None:
    zipped_file_and_frozen_api()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Rig(Path(folder), site=SITE, guidance={"point_ahead": False})) as rig,
    ):
        rig.start()
        with ExitStack() as lines:
            for _ in range(400):
                lines.enter_context(socket.create_connection(("127.0.0.1", rig.port)))
            print(f"400 idle connections: {slowest_stop_s(rig):.2f} s", flush=True)
        with ThreadPoolExecutor(40) as pool:
            pool.map(lambda _: [rig.call("GET", "/passes/1/report") for _ in range(20)], range(40))
            print(f"40 callers of reports: {slowest_stop_s(rig):.2f} s", flush=True)
        month = [catalogue(30_000, day) for day in reversed(range(30))]
        with ThreadPoolExecutor(30) as pool:
            pool.map(lambda content: upload(rig, content), month)
            print(f"30 uploads of 30,000 objects: {slowest_stop_s(rig, 30):.2f} s", flush=True)
        began_s = time.monotonic()
        status = rig.call("POST", "/pass", {"target_id": "29000"})[1]
        print(
            f"then a pass: {time.monotonic() - began_s:.2f} s, with",
            status["prediction"] or status["prediction_problem"],
        )
        print("messages without the API:", sum(message["reason"] == "no-api" for message in rig.messages))


if __name__ == "__main__":
    main()
