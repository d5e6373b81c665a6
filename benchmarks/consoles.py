"""What five consoles, one of them stalled, and a recording cost the loop; and how soon a stop takes effect."""

import multiprocessing
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

from slr_tracker.cli.bench.rig import Rig
from slr_tracker.cli.bench.table import spread_ms, table
from slr_tracker.client import Corrections

_QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def five_consoles(port: int) -> None:
    """They ask and receive as the page does. The drawing is left out: five operators have five computers."""
    with ExitStack() as resources:
        url = f"ws://127.0.0.1:{port}/api/v1/view"
        stalled, *views = (
            resources.enter_context(connect(url, proxy=None, max_size=None, max_queue=1)) for _ in range(5)
        )
        for _ in range(1000):
            stalled.send("next")
        for _ in range(600):
            for view in views:
                view.send("next")
            for view in views:
                view.recv()


def load() -> None:
    latencies_s: dict[bool, list[float]] = {False: [], True: []}
    missed = {False: 0, True: 0}
    with Rig(640) as rig:
        rig.film(25, 4)
        for loaded in (False, True) * 3:
            consoles = multiprocessing.get_context("spawn").Process(target=five_consoles, args=(rig.port,))
            if loaded:
                consoles.start()
                rig.film(25, 2)
                rig.call("POST", "/recording/start")
            filmed = rig.film(25, 10)
            latencies_s[loaded] += filmed.latencies_s["locked"]
            missed[loaded] += filmed.frames - filmed.answered
            if loaded:
                assert rig.call("GET", "/status")[1]["recording"]["writing"] and consoles.is_alive()
                consoles.kill()
                rig.call("POST", "/recording/stop")
                rig.film(25, 3)
    rows = [
        (name, spread_ms(latencies_s[on]), missed[on])
        for on, name in ((False, "Alone"), (True, "Five consoles, recording"))
    ]
    print(table(("640 px, 25 a second", "Latency, ms", "Dropped of 750"), rows))


def stops() -> None:
    with (
        Rig(640) as rig,
        sync_playwright() as playwright,
        Corrections(rig.address) as mount,
        ThreadPoolExecutor(1) as camera,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET).new_page()
        filming = camera.submit(rig.film, 25, 20)
        page.goto(f"http://127.0.0.1:{rig.port}/")
        page.evaluate(
            "addEventListener('click', (event) => { window.clicked = performance.timeOrigin + event.timeStamp }, true)"
        )

        def heard_s(**expected: object) -> float:
            while not ((message := mount.receive(1)) and expected.items() <= message.items()):
                pass
            return time.time()

        times_s = []
        with ThreadPoolExecutor(1) as listener:
            for _ in range(20):
                rig.call("POST", "/guidance/arm")
                heard_s(mode="guide")
                hearing = listener.submit(heard_s, mode="watch")
                page.click("#disarm")
                times_s.append(hearing.result() - page.evaluate("clicked") / 1000)
        print(f"From a click on Disarm to the subscriber, ms: {spread_ms(times_s)}")
        page.wait_for_selector("body[data-state=locked]")
        began_s = time.time()
        rig.process.suspend()
        while page.get_attribute("body", "data-state") != "offline" and time.time() < began_s + 5:
            pass
        print(f"A frozen daemon shows as offline after {time.time() - began_s:.2f} s")
        rig.process.resume()
        page.close()
        for stop in (signal.SIGKILL, signal.SIGSTOP):
            time.sleep(1)
            run, began_s = mount.receive(1)["run"], time.time()
            max(rig.process.children(), key=lambda child: child.memory_info().rss).send_signal(stop)
            while (mount.receive(1) or {"run": run})["run"] == run:
                pass
            print(f"After {stop.name} the loop is back in {time.time() - began_s:.1f} s")
        filming.result()
        began_s = time.time()
        rig.process.terminate()
        rig.process.wait()
        print(f"SIGTERM ends the daemon in {time.time() - began_s:.2f} s")


if __name__ == "__main__":
    load()
    stops()
