"""The console in a real browser, against the demo."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from slr_tracker.client import Corrections
from slr_tracker.simulation.loopback import free_port
from tests.running import COMMAND, need, running, wait_for

expect.set_options(timeout=30_000)
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


class Console:
    def __init__(self, page, demo, url, mount):
        self.page, self.demo, self.url, self.mount, self.faults = page, demo, url, mount, []
        page.on("pageerror", self.faults.append)
        page.on("request", lambda asked: asked.url.startswith((url, "data:", "blob:")) or self.faults.append(asked.url))
        page.goto(url)

    def get(self, path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}api/v1{path}") as answer:
            return json.load(answer)

    def hears(self, **expected):
        return wait_for(lambda: (m := self.mount.receive(1)) and expected.items() <= m.items() and m, 30)

    def click_pixel(self, x, y):
        box = self.page.locator("#picture").bounding_box()
        zoom = min(box["width"] / 320, box["height"] / 240)
        place = {"x": box["width"] / 2 + zoom * (x - 159.5), "y": box["height"] / 2 + zoom * (y - 119.5)}
        self.page.click("#picture", position=place)


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    environment = os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("demo"))}
    with (
        chromium() as browser,
        running(*COMMAND, "demo", "--port", free_port(), stdout=subprocess.PIPE, text=True, env=environment) as demo,
    ):
        _, url, address = (demo.stdout.readline().split()[-1] for _ in range(3))
        with Corrections(address) as mount:
            console = Console(browser.new_page(viewport={"width": 1366, "height": 700}), demo, url, mount)
            yield console
            assert console.faults == []


def test_it_locks_and_shows_it(console):
    page = console.page
    expect(page.locator("#state")).to_have_text("locked")
    expect(page.locator("#snr")).to_have_text(re.compile(r"1\d\.\d"))
    expect(page.locator("#banner")).to_be_hidden()
    level = "(at) => stack.getContext('2d').getImageData(at, at, 1, 1).data[1]"
    wait_for(lambda: page.evaluate(level, 66) > page.evaluate(level, 8) + 80)


def test_disarm_reaches_the_mount_and_keys_steer(console):
    page = console.page
    page.click("#disarm")
    console.hears(mode="watch", valid=False)
    page.click("#arm")
    console.hears(mode="guide")
    page.keyboard.press("h")
    held = console.hears(mode="hold", valid=False)["offset_arcsec"]
    page.keyboard.press("ArrowUp")
    wait_for(lambda: console.hears(mode="hold")["offset_arcsec"]["axis2"] == pytest.approx(held["axis2"] + 1, abs=1e-3))
    page.keyboard.press("Escape")
    console.hears(mode="watch")


def test_a_click_rejects_chooses_and_aims(console):
    page = console.page
    page.click("text=Reject")
    console.click_pixel(*(target := list(console.hears(state="locked")["target"].values())[:2]))
    expect(page.locator("#state")).to_have_text("searching")
    console.click_pixel(*target)
    expect(page.locator("#state")).to_have_text("locked")
    assert console.get("/status")["camera"]["target_picked"]
    page.click("#auto")
    page.click("text=Set aim point")
    console.click_pixel(170, 105)
    wait_for(lambda: list(console.hears()["aim_px"].values()) == pytest.approx([170, 105], abs=0.8))


def test_cloud_loses_the_lock_with_a_sound(console):
    page = console.page
    page.evaluate(
        "OscillatorNode.prototype.start = () => { window.rang = true }; OscillatorNode.prototype.stop = () => {}"
    )
    page.click("#sound")
    page.fill("[name=cloud]", "1")
    expect(page.locator("#state")).to_have_text("searching")
    expect(page.locator("#snr")).to_have_text("–")
    assert page.evaluate("window.rang")
    page.fill("[name=cloud]", "0")
    expect(page.locator("#state")).to_have_text("locked")


def test_settings_names_history_and_report(console):
    page, name = console.page, "<img src=x onerror=alert(1)>"
    page.click("#open-settings")
    page.fill("#operator", "Åsa")
    page.fill("[name='tracking.coast_s']", "-1")
    page.click("text=Save")
    expect(page.locator("#toast")).to_contain_text("tracking.coast_s")
    page.fill("[name='tracking.coast_s']", "3")
    page.click("text=Save")
    expect(page.locator("#settings")).to_be_hidden()
    wait_for(lambda: console.get("/config/changes")["changes"][0]["who"] == "Åsa (127.0.0.1)")

    page.fill("#satellite", name)
    page.click("text=Begin pass")
    expect(page.locator("#pass-now")).to_contain_text(name)
    wait_for(lambda: console.get("/passes")["passes"][0]["target_id"] == name)
    page.click("#open-history")
    expect(page.locator("#passes")).to_contain_text(name)
    with page.expect_popup() as opened:
        page.click("#passes >> text=Report")
    expect(opened.value.locator("h1")).to_contain_text(name)
    opened.value.close()
    page.click("#history [data-close]")
    assert page.locator("img").count() == 0


def test_it_fits_a_laptop_and_a_tablet_and_turns_red(console):
    page = console.page
    for width, height in ((820, 1180), (1180, 820), (1366, 700)):
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator("#disarm")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == width
    page.click("#night")
    others = (
        "picture.getContext('2d').getImageData(0, 0, 900, 400).data.filter((value, n) => value && n % 4 % 3).length"
    )
    wait_for(lambda: page.evaluate(others) == 0)


def test_the_reference_page_needs_no_internet(console):
    console.page.goto(f"{console.url}docs")
    expect(console.page.get_by_text("/api/v1/guidance/disarm")).to_be_visible()
    console.page.goto(console.url)


def test_a_frozen_and_a_killed_daemon_show_as_offline(console):
    page = console.page
    for stop in (signal.SIGSTOP, signal.SIGKILL):
        expect(page.locator("#latency")).to_contain_text("ms")
        console.demo.send_signal(stop)
        expect(page.locator("#state")).to_have_text("offline")
        assert set(page.locator("dd").all_inner_texts()) == {"–"} and page.locator("#banner").is_visible()
        time.sleep(0.1)
        console.demo.send_signal(signal.SIGCONT)
