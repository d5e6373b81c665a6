"""The console in a real browser at a new station with a token: its first calibration, and then a pass by day."""

import ast
import re
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from slr_tracker.config.settings import every_key
from tests.daemon.browser import check_fit, click_pixel, opened, orders, pixels_of
from tests.records.test_figures import check_against_csv
from tests.running import Rig, wait_for
from tests.support import AIM_PX, SITE, cpf_text

PACKAGE = Path(__file__).parents[2] / "slr_tracker"
TOKEN = "a token for these tests"


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("station")
    with closing(Rig(folder, 12 - 9j, reporting=True, optics={}, site=SITE, guidance={"point_ahead": False})) as rig:
        rig.config.write_text(rig.config.read_text().replace("[api]", "[api]\ntoken_file = 'token'"))
        (folder / "token").write_text(TOKEN)
        rig.headers = {"Authorization": f"Bearer {TOKEN}"}
        yield rig.start()


@pytest.fixture(scope="module")
def page(rig):
    # By the browser's clock it is another night than at the site, whenever this runs.
    zone = "Etc/GMT-12" if datetime.now(UTC).hour < 12 else "Etc/GMT+12"
    login = {"username": "Ada", "password": TOKEN}
    with opened(f"http://127.0.0.1:{rig.port}/", http_credentials=login, timezone_id=zone) as page:
        yield page


def events(rig, query):
    return wait_for(lambda: rig.call("GET", f"/events?{query}")[1]["events"])


def test_a_new_station_is_led_by_its_buttons_through_a_calibration(rig, page):
    expect(page.locator("#state")).to_have_text("locked")
    expect(page.locator("#error")).to_have_text("–")
    page.click("#arm")
    expect(page.locator("#notice")).to_have_text("Arm: the camera's scale is not known; press Calibrate")
    page.click("#calibrate")
    page.click("text=Start calibrating")
    expect(page.locator("#calibration-state")).to_have_text(re.compile(r"Step [1-9]\d*, .* of about \d+ s"))
    page.keyboard.press("h")
    expect(page.locator("#calibration-state")).to_have_text("Failed: it was stopped before its end")
    expect(page.locator("#state")).to_have_text("locked")
    page.click("text=Start calibrating")
    wait_for(lambda: page.locator("progress").evaluate("(bar) => bar.value") > 0.2)
    check_fit(page)
    expect(page.locator("#calibration-state")).to_have_text("Calibrated.", timeout=90_000)
    result = dict(zip(*(page.locator(f"#calibration {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert float(result["Scale"][:5]) == pytest.approx(0.9, abs=0.03) and result["Mirrored"] == "yes"
    assert {"Angle", "Delay", "Residuals, RMS"} <= result.keys()
    assert result["Angle"] in events(rig, "text=calibrated:")[0]["text"].replace("-", "−")

    page.click("#calibration [data-close]")
    expect(page.locator("#detail")).to_contain_text("There is no aim point; press Set aim point")
    expect(page.locator("#banner")).to_be_hidden()
    page.click("#tools >> text=Set aim point")
    click_pixel(page, (144, 112), AIM_PX.real, AIM_PX.imag)
    expect(page.locator("#error")).to_contain_text("″")
    expect(page.locator("#detail")).to_have_text("Steering is disarmed")
    assert events(rig, "text=aim%20point%20to")[0]["who"] == "Ada (127.0.0.1)"


def test_every_text_of_the_core_is_put_into_the_pages_words(page):
    core = [path for part in ("guidance", "session", "tracking") for path in (PACKAGE / part).rglob("*.py")]
    nodes = [node for path in core for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    said = [
        "".join(part.value if isinstance(part, ast.Constant) else "x" for part in getattr(node, "values", [node]))
        for node in nodes
        if isinstance(node, ast.JoinedStr) or isinstance(node, ast.Constant) and isinstance(node.value, str)
        if node not in docstrings
    ]
    shown, unused = page.evaluate(
        """async (said) => {
            const { PHRASES, inPageWords } = await import("./console/wording.js");
            return [said.map(inPageWords), PHRASES.filter(([one]) => !said.some((text) => one.test(text))).map(String)];
        }""",
        said,
    )
    keys = {f"{section}.{name}" for section, name, _ in every_key()}
    keys -= {f"{section}.{name}" for section, name, _ in every_key("fixed")}
    assert unused == [] and [text for text in shown if any(key in text for key in (*keys, "`slr-tracker"))] == []


def orbit_file(name, issue=100):
    text = cpf_text("lageos1", 8820, 5.9e6, time.time_ns(), 20).replace(" 100 ", f" {issue} ", 1)
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def test_a_daylight_pass_from_its_orbit_and_the_search_to_its_report(rig, page):
    rig.filming, echoes_s, rig.ranging.echoes_s = False, rig.ranging.echoes_s, lambda time_s: 0
    page.click("#open-orbits")
    page.set_input_files("#orbit-files", [orbit_file("<b.cpf"), orbit_file("lageos1 & co #1.cpf")])
    expect(page.locator("#orbits-error")).to_contain_text("Not added: <b.cpf")
    expect(page.locator("#orbit-list tr:has(td)")).to_contain_text(["lageos1 & co #1.cpf"])
    page.click("#orbits [data-close]")
    page.click("#autonomy")
    page.click("text=Turn autonomy on")
    expect(page.locator("#autonomy")).to_be_checked()
    page.fill("#satellite", "lageos1")
    page.click("#begin")
    expect(page.locator("#orbit-now")).to_contain_text("lageos1 & co #1.cpf · from 20")
    # On a busy machine the page may be offline for a moment, and a click on its disabled button is lost.
    for _ in range(5):
        with orders(page) as sent:
            page.click("#arm")
        if sent:
            break
    expect(page.locator("#mode")).to_have_text("Not yet on the satellite")
    expect(page.locator("#returns")).to_have_text("none found")
    expect(page.locator("#map")).to_be_visible()
    wait_for(lambda: pixels_of(page, "map", "aim"))
    assert not pixels_of(page, "map", "good")

    rig.ranging.echoes_s = echoes_s
    expect(page.locator("#mode")).to_have_text("Guiding on echoes", timeout=90_000)
    expect(page.locator("#state")).to_have_text("echoes")
    expect(page.locator("#returns")).to_have_text(re.compile(r"[12]\d\d/s"))
    expect(page.locator("#charts >> text=Photons/s")).to_be_visible()
    wait_for(lambda: pixels_of(page, "map", "good"))
    first = wait_for(lambda: rig.messages[-1]["time_bias"])

    page.click("#open-orbits")
    page.set_input_files("#orbit-files", orbit_file("newer.cpf", 101))
    expect(page.locator("#orbit-list tr:has-text('in use')")).to_contain_text("newer.cpf")
    page.click("tr:has-text('newer.cpf') >> text=Delete")
    page.click("#yes")
    expect(page.locator("#orbit-list tr:has(td)")).to_contain_text(["lageos1 & co #1.cpf · in use"])
    page.click("#orbits [data-close]")
    # The model learns from the second pointing on.
    wait_for(lambda: rig.messages[-1]["time_bias"] != first, 60)
    page.click("#end")
    wait_for(lambda: rig.call("GET", "/pointing")[1]["passes"])
    page.click("#open-pointing")
    expect(page.locator("#terms tr:has(td)")).to_have_count(7)
    expect(page.locator("#residuals g")).to_have_count(1)

    events(rig, "text=lageos1%20has%20ended")
    one = check_against_csv(lambda path: rig.call("GET", path)[1], limit=1)[0]
    assert (one["target_id"], one["pointing"], one["text"]["latency_ms"]) == ("lageos1", "none", "–")
    assert one["echoes"] > 100 and one["time_to_echo_s"] > 0 and one["steered_share"] > one["echoes_share"] > 0
    page.click("#open-history")
    night = (datetime.fromisoformat(one["start"]) - timedelta(hours=12)).date()
    expect(page.locator("#evening")).to_have_value(str(night))
    expect(page.locator("#passes tr").nth(1)).to_contain_text(one["text"]["time_to_echo_s"] + one["text"]["echoes"])
    with page.expect_popup() as popup:
        page.click("#night-report")
    expect(popup.value.locator("figcaption", has_text="Photons a second").last).to_be_visible()
    popup.value.close()
    page.click("#history [data-close]")


def test_an_order_that_no_loop_answers_is_logged_with_that_cause(rig, page):
    rig.loop().suspend()
    page.click("#hold")
    expect(page.locator("#notice")).to_have_text("Hold is NOT confirmed: the real-time loop does not answer")
    assert events(rig, "text=hold:")[0]["text"] == "hold: failed, as the real-time loop does not answer"


def test_a_changed_token_does_not_look_like_a_dead_daemon(rig, page):
    rig.kill()
    expect(page.locator("#state")).to_have_text("offline")
    (rig.folder / "token").write_text(TOKEN.upper())
    rig.headers = {"Authorization": f"Bearer {TOKEN.upper()}"}
    rig.start()
    expect(page.locator("#state")).to_have_text("signed out")
    expect(page.locator("#sign-in")).to_be_visible()
