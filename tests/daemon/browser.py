"""The console in a real browser."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.running import need

expect.set_options(timeout=30_000)
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
SIZES = (390, 780), (820, 1180), (1180, 820), (1280, 600)


@contextmanager
def opened(url, **options):
    """The page must have no error, ask no other server, and never freeze behind one of the browser's own dialogs."""
    need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, faults = browser.new_page(viewport={"width": 1280, "height": 600}, **options), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda asked: asked.url.startswith((url, "data:", "blob:")) or faults.append(asked.url))
        page.goto(url)
        yield page
        assert faults == []


@contextmanager
def orders(page):
    """The last part of the path of everything that the page sends meanwhile."""
    sent = []

    def note(asked):
        if asked.method != "GET":
            sent.append(asked.url.rpartition("/")[2])

    def catch_up():
        """Requests are told late but in order, so no earlier one is still to come after this."""
        page.evaluate("fetch('health').then(() => {})")

    catch_up()
    page.on("request", note)
    yield sent
    catch_up()
    page.remove_listener("request", note)


def click_pixel(page, size_px, x, y, **options):
    box, (width, height) = page.locator("#picture").bounding_box(), size_px
    zoom = min(box["width"] / width, box["height"] / height)
    place = {
        "x": box["width"] / 2 + zoom * (x - (width - 1) / 2),
        "y": box["height"] / 2 + zoom * (y - (height - 1) / 2),
    }
    page.click("#picture", position=place, **options)


def pixels_of(page, canvas, colour):
    """How many have one of the style sheet's colours."""
    count = """([id, name]) => {
        const canvas = document.getElementById(id), wanted = getComputedStyle(canvas).getPropertyValue(name);
        const rgb = [1, 3, 5].map((at) => parseInt(wanted.slice(at, at + 2), 16));
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((_, n) => n % 4 === 0 && rgb.every((level, k) => Math.abs(data[n + k] - level) < 30)).length;
    }"""
    return page.evaluate(count, [canvas, f"--{colour}"])


def least_contrast(page):
    """Of all text that can be read and used, by the formula of WCAG 2."""
    return page.evaluate("""() => {
        const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
        const linear = (level) => (level <= 10 ? level / 255 / 12.92 : ((level / 255 + 0.055) / 1.055) ** 2.4);
        const weights = [0.2126, 0.7152, 0.0722];
        const light = (colour) => weights.reduce((sum, weight, n) => sum + weight * linear(parts(colour)[n]), 0.05);
        const behind = (one) => {
            const colour = getComputedStyle(one).backgroundColor;
            return parts(colour)[3] === 0 ? behind(one.parentElement) : colour;
        };
        const hasText = (one) => [...one.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
        const read = [...document.querySelectorAll("body *")].filter(hasText)
            .filter((one) => one.checkVisibility() && !one.closest(":disabled"));
        const ratios = read.map((one) => light(getComputedStyle(one).color) / light(behind(one)));
        return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
    }""")


def check_fit(page):
    """At each size the stops are uncovered, and nothing needs scrolling sideways."""
    wide = (
        "() => [...document.querySelectorAll('html, main, aside, dialog')].filter((e) => e.scrollWidth > e.clientWidth)"
    )
    for width, height in SIZES:
        page.set_viewport_size({"width": width, "height": height})
        for each in ("#state", "#hold", "#disarm"):
            expect(page.locator(each)).to_be_in_viewport(ratio=1)
        page.click("#disarm", trial=True)
        assert page.evaluate(wide) == []
