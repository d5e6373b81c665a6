"""The console in a real browser, against the demo."""

import json
import os
import re
import signal
import subprocess
import urllib.request
import zipfile

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from slr_tracker.client import Corrections
from slr_tracker.simulation.loopback import free_port
from tests.daemon.browser import check_fit, click_pixel, least_contrast, opened, orders, pixels_of
from tests.running import COMMAND, running, wait_for


class Console:
    def __init__(self, page, demo, url, mount, folder):
        self.page, self.demo, self.url, self.mount, self.folder = page, demo, url, mount, folder

    def get(self, path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}api/v1{path}") as answer:
            return json.load(answer)

    def hears(self, **expected):
        return wait_for(lambda: (m := self.mount.receive(1)) and expected.items() <= m.items() and m, 30)

    def click(self, x, y, tool=None, **options):
        expect(self.page.locator("#banner")).to_be_hidden()
        if tool:
            self.page.click(f"#tools >> text={tool}")
        click_pixel(self.page, (320, 240), x, y, **options)


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"TMPDIR": str(folder)}, "cwd": folder}
    with running(*COMMAND, "demo", "--port", free_port(), **options) as demo:
        _, url, address = (demo.stdout.readline().split()[-1] for _ in range(3))
        with opened(url) as page, Corrections(address) as mount:
            yield Console(page, demo, url, mount, folder)


def test_it_locks_and_shows_it(console):
    page = console.page
    expect(page.locator("#state")).to_have_text("locked")
    expect(page.locator("#mode")).to_have_text("Guiding on the camera")
    expect(page.locator("#snr")).to_have_text(re.compile(r"1\d\.\d"))
    expect(page.locator("#banner")).to_be_hidden()
    level = "(at) => stack.getContext('2d').getImageData(at, at, 1, 1).data[1]"
    wait_for(lambda: page.evaluate(level, 66) > page.evaluate(level, 8) + 80)


def test_keys_steer_whatever_was_touched_last(console):
    page = console.page
    page.click("#disarm")
    console.hears(mode="watch", valid=False)
    page.click("#arm")
    console.hears(mode="guide")
    page.click("[data-step='5']")
    page.click("[name=cloud]", position={"x": 2, "y": 10})
    page.keyboard.press("h")
    held = console.hears(mode="hold", valid=False)["offset_arcsec"]
    expect(page.locator("#trim")).to_have_text("Keep as aim and resume")
    expect(page.locator("[name=cloud]")).not_to_be_focused()
    page.keyboard.press("ArrowUp")
    wait_for(lambda: console.hears(mode="hold")["offset_arcsec"]["axis2"] == pytest.approx(held["axis2"] + 5, abs=1e-3))
    page.keyboard.press("Escape")
    console.hears(mode="watch")


def test_escape_first_leaves_a_field_a_tool_or_a_panel(console):
    page = console.page
    for control, left in {
        "#satellite": "#satellite:focus",
        "text=Set aim point": "[data-tool][aria-pressed=true]",
        "#open-history": "dialog[open]",
        "#calibrate": "dialog[open]",
        "#autonomy": "dialog[open]",
    }.items():
        with orders(page) as sent:
            page.click(control)
            expect(page.locator(left)).to_have_count(1)
            expect(page.locator("#disarm kbd")).to_be_hidden()
            # The second is the key repeating.
            page.keyboard.down("Escape")
            page.keyboard.down("Escape")
            page.keyboard.up("Escape")
            expect(page.locator(left)).to_have_count(0)
        assert sent == []


def test_disarm_says_that_it_waits_and_if_it_fails(console):
    page, waiting = console.page, []
    page.click("#arm")
    expect(page.locator("#arm")).to_be_disabled()
    wait_for(lambda: console.get("/status")["message"]["mode"] == "guide")
    with page.route("**/disarm", lambda route: waiting.append(route)):
        page.click("#disarm")
        expect(page.locator("#disarm")).to_contain_text("Disarming…")
        wait_for(lambda: page.evaluate("1") and waiting)[0].abort()
        expect(page.locator("#notice")).to_contain_text("Disarm is NOT confirmed")
    page.evaluate("fetch('api/v1/guidance/disarm', {method: 'POST'}).then(() => {})")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_refusal_names_its_button(console):
    page = console.page
    page.click("#arm")
    expect(page.locator("#state")).to_have_text("locked")
    page.click("#routines >> text=Scan")
    expect(page.locator("#notice")).to_have_text("Scan: the target is in view, so there is nothing to scan for")
    page.click("#disarm")
    expect(page.locator("#trim")).to_be_disabled()


def test_an_unknown_offset_is_asked_for_on_the_page(console):
    page = console.page
    page.evaluate("""async () => {
        const { daemon } = await import("./console/daemon.js"), { heldOffset } = await import("./console/controls.js");
        daemon.status = { message: { reason: "unknown-offset" } };
        window.told = heldOffset("Arm");
    }""")
    for second in ("2,5", "−2.5"):
        page.get_by_label("Axis 1, ″").fill("+4")
        page.get_by_label("Axis 2, ″").fill(second)
        page.click("#yes")
    assert page.evaluate("window.told") == {"current_offset_arcsec": {"axis1": 4, "axis2": -2.5}}


def test_a_stray_click_changes_nothing(console):
    page = console.page
    with orders(page) as sent:
        console.click(30, 30)
        expect(page.locator("#notice")).to_contain_text("First press Choose target")
    assert sent == []
    console.click(-40, 30, "Choose target")
    expect(page.locator("#notice")).to_contain_text("Choose target: ")
    assert not console.get("/status")["camera"]["target_picked"]
    expect(page.locator("[data-tool][aria-pressed=true]")).to_have_count(1)
    with orders(page) as sent:
        page.keyboard.press("Escape")
        expect(page.locator("[data-tool][aria-pressed=true]")).to_have_count(0)
    assert sent == []


def test_a_click_rejects_chooses_and_aims(console):
    page, target = console.page, list(console.hears(state="locked")["target"].values())[:2]
    assert not pixels_of(page, "picture", "bad")
    with orders(page) as sent:
        console.click(*target, "Reject", click_count=2, delay=150)
        expect(page.locator("#state")).to_have_text("searching")
    assert sent == ["reject"]
    wait_for(lambda: pixels_of(page, "picture", "bad"))
    console.click(*target, "Choose target")
    expect(page.locator("#state")).to_have_text("locked")
    assert console.get("/status")["camera"]["target_picked"]
    page.click("#auto")
    console.click(170, 105, "Set aim point")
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


def test_a_setting_is_read_as_written_or_refused_at_its_field(console):
    page, before = console.page, console.get("/config")
    page.click("#open-settings")
    page.fill("#operator", "Åsa")
    for key, wrong, cause, right in (
        ("guidance.max_offset_arcsec", "1e999", "too large", "3e2"),
        ("tracking.coast_s", "-1", "equal to 0", ".1"),
        ("site.height_m", "47,07", "with a point", "+47.07"),
        ("optics.trim_px", "[1e999, 0]", "too large", "+1, −.5"),
    ):
        page.fill(f"[name='{key}']", wrong)
        page.click("#save")
        expect(beside := page.locator(f".setting:has([name='{key}']) .error")).to_contain_text(cause)
        expect(beside).to_be_in_viewport()
        assert console.get("/config") == before
        page.fill(f"[name='{key}']", right)
    for name in ("lares", "a.b"):
        page.click("text=Add a target")
        page.locator("[placeholder=Satellite]:focus").fill(name)
        page.get_by_placeholder("Max offset").last.fill("50")
    page.click("#save")
    expect(page.locator("#settings")).to_be_hidden()
    now = console.get("/config")
    assert (now["tracking"]["coast_s"], now["site"]["height_m"], now["optics"]["trim_px"]) == (0.1, 47.07, [1, -0.5])
    wait_for(lambda: console.get("/config/changes")["changes"][0]["who"] == "Åsa (127.0.0.1)")

    page.click("#open-settings")
    page.click("text=Remove")
    page.fill("[name='tracking.coast_s']", "")
    page.click("#save")
    expect(page.locator("#settings")).to_be_hidden()
    assert list(console.get("/config")["guidance"]["targets"]) == ["a.b"]
    assert "lares" not in next(console.folder.glob("*/station.toml")).read_text()


def test_a_pass_is_filed_with_its_orders_and_its_name_stays_text(console):
    page, name = console.page, "<img src=x onerror=alert(1)>"
    page.click("#begin")
    expect(page.locator("#notice")).to_have_text("Begin pass: type the satellite's name first")
    page.fill("#satellite", name)
    page.click("#begin")
    expect(page.locator("#pass-now")).to_contain_text(name)
    page.click("#record")
    wait_for(lambda: any(each["frames"] for each in console.get("/recordings")["recordings"]))
    page.click("text=Stop recording")
    with orders(page) as sent:
        page.dblclick("#end")
    pass_id = wait_for(lambda: (message := console.get("/status")["message"])["target_id"] is None and message)[
        "pass_id"
    ]
    wait_for(lambda: console.get("/events?text=end%20the%20pass")["events"])
    wait_for(lambda: (new := console.get("/events?kind=lock")["events"][0])["pass"] is None and "locked" in new["text"])
    newest = console.get(f"/passes/{console.get('/passes')['passes'][0]['id']}")
    texts = [event["text"] for event in newest["events"] if event["kind"] == "action"]
    assert (sent, newest["pass_id"]) == (["end"], pass_id - 1)
    assert texts == [f"begin the pass of {name}", "start recording", "stop recording", "end the pass"]

    page.click("#open-history")
    expect(page.locator("#passes")).to_contain_text(name)
    with page.expect_popup() as popup:
        page.click("#passes >> text=Report")
    expect(popup.value.locator("h1")).to_contain_text(name)
    popup.value.close()
    with page.expect_download() as download:
        page.click("#passes >> text=CSV")
    assert re.fullmatch(r"pass-\d+-_img_src_x_onerror_alert_1_-[-\dT]+Z\.csv", download.value.suggested_filename)
    assert page.locator("img").count() == 0


def test_a_recording_is_downloaded_whole_and_kept(console):
    page = console.page
    wait_for(lambda: not console.get("/status")["recording"]["writing"])
    page.click("#open-history")
    with page.expect_download() as download:
        page.click("text=Download")
    (folder,) = console.folder.glob("*/state/recordings/*")
    with zipfile.ZipFile(download.value.path()) as archive:
        files = {str(path.relative_to(folder.parent)): path.read_bytes() for path in folder.rglob("*.*")}
        assert {name: archive.read(name) for name in archive.namelist()} == files
    page.click("#recordings >> text=Keep")
    expect(page.locator("#recordings button")).to_have_text("Kept")


def test_events_are_paged_and_filtered(console):
    page, rows = console.page, console.page.locator("#events tr:has(td)")
    page.evaluate("async () => { for (let n = 0; n < 40; n++) await fetch('api/v1/target/auto', {method: 'POST'}) }")
    wait_for(lambda: len(console.get("/events?text=forget")["events"]) > 40)
    page.click("#open-history")
    expect(rows).to_have_count(40)
    expect(page.locator("#events")).not_to_contain_text("height_m")
    page.click("#older-events")
    expect(rows.nth(41)).to_be_attached()
    page.select_option("#event-kind", label="Settings")
    page.fill("#event-text", "HEIGHT")
    expect(rows).to_have_text([re.compile("site.height_m changed from 0 to 47.07Åsa")])
    page.click("#history [data-close]")


def test_every_panel_fits_every_screen_and_can_be_read_by_day_and_night(console):
    page = console.page
    check_fit(page)
    expect(page.locator("#demo")).to_be_in_viewport(ratio=1)
    for panel in ("history", "settings", "orbits", "pointing"):
        page.click(f"#open-{panel}")
        expect(page.locator(f"#{panel}")).to_be_visible()
        check_fit(page)
        for _ in ("night", "day"):
            page.evaluate("night.click()")
            assert least_contrast(page) >= 4.5
    page.keyboard.press("Escape")


def test_at_night_all_is_red_and_a_message_dims_nothing(console):
    page = console.page
    page.click("#night")
    others = (
        "picture.getContext('2d').getImageData(0, 0, 900, 400).data.filter((value, n) => value && n % 4 % 3).length"
    )
    wait_for(lambda: page.evaluate(others) == 0)
    console.click(30, 30)
    expect(page.locator("#notice")).to_be_visible()
    shot = cv2.imdecode(np.frombuffer(page.locator("#disarm").screenshot(), np.uint8), cv2.IMREAD_COLOR)
    assert shot[..., 2].max() == 255


def test_the_reference_page_needs_no_internet(console):
    console.page.goto(f"{console.url}docs")
    expect(console.page.get_by_text("/api/v1/guidance/disarm")).to_be_visible()
    console.page.goto(console.url)


def test_a_frozen_and_an_ended_demo_show_as_offline_and_what_is_kept_stays(console):
    page = console.page
    for stop in (signal.SIGSTOP, signal.SIGTERM):
        expect(page.locator("#latency")).to_contain_text("ms")
        console.demo.send_signal(stop)
        expect(page.locator("#state")).to_have_text("offline")
        assert set(page.locator("#target dd").all_inner_texts()) == {"–"} and page.locator("#banner").is_visible()
        console.demo.send_signal(signal.SIGCONT)
    assert "Kept: " in console.demo.stdout.read()
    assert len(list(console.folder.glob("demo-recordings/*/journal.jsonl"))) == 1
    assert not list(console.folder.glob("*/state"))
