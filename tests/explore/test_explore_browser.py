"""The explorer as a user meets it, in Chromium."""

import shutil
from urllib.parse import parse_qsl, urlsplit

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

FLAGS = [f"--disable-{each}" for each in ("gpu", "quic", "background-networking", "component-update", "sync")]
FLAGS += ["--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PLACE_OF_DISC = """at => {
    const plot = Bokeh.documents[0].get_model_by_name("plot"), view = Bokeh.index.get_one(plot);
    const { x, y } = plot.document.get_model_by_name("discs").data, box = view.el.getBoundingClientRect();
    return [box.x + view.frame.x_scale.compute(x[at]), box.y + view.frame.y_scale.compute(y[at])];
}"""


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS).new_context()


@pytest.fixture
def page(browser):
    """Whatever a test does, the browser must report no error, and ask only the explorer, with its token."""
    page, faults, asked = browser.new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert faults == []
    assert [url for url in asked if not (url.startswith("http://127.0.0.1:") and "?token=" in url)] == []


def discs(page, column):
    page.wait_for_selector("[data-drawn]")
    return page.evaluate("name => [...Bokeh.documents[0].get_model_by_name('discs').data[name]]", column)


def view(page):
    return {name: value for name, value in parse_qsl(urlsplit(page.url).query) if name != "token"}


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_clicks_go_down_and_back_and_a_bookmark_holds_the_view(page, nested):
    page.goto(f"{nested.address}&scale=1")
    for count in (3, 3, 12):
        addresses = discs(page, "address")
        assert len(addresses) == count
        with page.expect_navigation():
            page.mouse.click(*page.evaluate(PLACE_OF_DISC, 1))
        assert page.url.endswith(addresses[1][1:])
    assert "node" in view(page)
    page.go_back()
    assert view(page)["scale"] == "2"

    page.click("#sort-node")
    bookmark, members = page.url, page.locator("#members tbody a").all_inner_texts()
    assert members == sorted(members, key=int)
    page.goto(nested.address)
    page.goto(bookmark)
    assert page.locator("#members tbody a").all_inner_texts() == members
    with page.expect_download() as download:
        page.click("text=Download CSV")
    assert list(pd.read_csv(download.value.path()).node) == list(map(int, members))


def test_the_keyboard_is_enough_in_a_narrow_window(page, nested):
    def fits():
        return discs(page, "name") and page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(nested.address)
    assert fits()
    page.keyboard.type("/ada ö41")
    press(page, "Enter")
    page.wait_for_selector("tbody a:focus")
    press(page, "Enter")
    assert view(page) == {"node": "41"}
    assert fits()
    for scale in "21":
        press(page, "u")
        assert view(page)["scale"] == scale
    assert fits()
    second = page.locator("#members tbody a").nth(1).inner_text()
    page.keyboard.press("m")
    page.keyboard.press("ArrowDown")
    press(page, "Enter")
    assert view(page) == {"node": second}


def test_ids_stay_text_on_the_map_and_in_its_tooltips(page, awkward):
    page.goto(awkward.address)
    names = discs(page, "name")
    assert sorted(names) == sorted(awkward.ids)
    assert discs(page, "shown") == discs(page, "label")
    for at, name in enumerate(names):
        page.mouse.move(*page.evaluate(PLACE_OF_DISC, at))
        page.locator(".bk-tooltip-content b").get_by_text(name, exact=True).wait_for(timeout=10_000)
    assert page.locator("img").count() == 0
    assert page.title().endswith("Mesograph")
