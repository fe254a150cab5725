"""The report and the notebook's table, as a real browser shows them in a light and a dark theme."""

import base64
import io

import browser as chromium
import numpy as np
import pytest
from matplotlib.image import imread

import tensorstats as ts

pytestmark = [pytest.mark.full_only, pytest.mark.slow]

HOSTILE = "<img src=x onerror=ran=1></details></table>"
VISIBLE = "[...document.querySelectorAll('td:first-child')].filter(e => e.checkVisibility())"
# As Jupyter does it: the theme sets the colours, and the output is a fragment.
NOTEBOOK = """<!doctype html><meta charset="utf-8"><style>body{color:#111;background:#fff}
@media (prefers-color-scheme:dark){body{color:#eee;background:#111}}</style>"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder, run = tmp_path_factory.mktemp("pages"), ts.Run(position_axis=0, distribution=True)
    for block in range(16):
        run.record(f"h.{block}.attn", [1.0, {9: np.nan, 5: 4e4}.get(block, 2)])
        run.record(f"h.{block}.mlp", [1.0, 3.0])
    run.record(f"{HOSTILE}.a", 1.0)
    run.record(f"{HOSTILE}.b", 1.0)
    run.to_html(folder / "report.html")
    (folder / "notebook.html").write_text(NOTEBOOK + run._repr_html_(), "utf-8")
    return folder


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium.started(tmp_path_factory.mktemp("profile")) as started:
        yield started


def with_text(selector, text):
    return f"[...document.querySelectorAll('{selector}')].find(e => e.textContent == '{text}')"


def luminances(browser, element):
    """Of its pixels on the screen, as WCAG defines them."""
    box = {key: round(value) for key, value in browser.box(element).items()}
    image = imread(io.BytesIO(base64.b64decode(browser.call("Page.captureScreenshot")["data"])))
    rgb = image[box["top"] + 2 : box["bottom"] - 2, box["left"] : box["right"], :3]
    linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("page", ["report.html", "notebook.html"])
def test_a_page_is_legible_and_folds_without_a_script(page, theme, pages, browser):
    browser.open(pages / page, theme)

    def rows():
        return browser.ask(f"{VISIBLE}.map(e => e.textContent)")

    assert rows()[:5] == ["h.9", "h.9.attn", "h.9.mlp", "h.5", "h.0"]
    assert rows()[-1] == HOSTILE
    browser.click(with_text("summary", "h.5"))
    browser.click(with_text("summary", "h.9"))
    assert rows()[:5] == ["h.9", "h.5", "h.5.attn", "h.5.mlp", "h.0"]

    texts = [("th", "name"), ("summary", "h.9"), ("td", "h.5.mlp"), ("b", "error")]
    for pixels in (luminances(browser, with_text(*each)) for each in texts):
        assert (pixels.max() + 0.05) / (pixels.min() + 0.05) >= 4.5
        assert (np.median(pixels) < 0.2) == (theme == "dark")

    assert browser.ask("window.ran") is None
    assert browser.ask("document.scripts.length") == 0
    widths = browser.ask("[...document.images].map(image => image.naturalWidth)")
    assert widths == [1600] * 3 * (page == "report.html")
    urls = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
    assert [url for url in urls if not url.startswith("data:")] == [(pages / page).as_uri()]
    assert browser.seen("Log.entryAdded") == []


def test_on_a_phone_only_the_table_scrolls_sideways(pages, browser):
    browser.open(pages / "report.html", "light", width=400)
    assert browser.ask("document.documentElement.scrollWidth") <= 400
    assert browser.ask("document.querySelector('.ts-scroll').scrollWidth") > 400
