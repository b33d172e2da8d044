"""Each kind of report in Chromium: on a phone, in the dark and on paper."""

import re

import pytest

from tests.trainer.report.kinds import KINDS
from trainer.report.summary import Summary
from trainer.report.table import TextTable
from trainer.report.template import render

PHONE = 390, 800

# Text that leaves the screen, its cell, its tile or its chart; and numbers that wrap.
CUT = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), cut = [];
    for (let node; node = walker.nextNode(); ) {
        if (!node.data.trim() || !node.parentElement.checkVisibility()) continue;
        const range = document.createRange();
        range.selectNode(node);
        const text = range.getBoundingClientRect();
        const box = node.parentElement.closest("td, th, svg, .figures div, figure, body")
            .getBoundingClientRect();
        const wraps = /^[\\d,.%]+$/.test(node.data) && range.getClientRects().length > 1;
        if (wraps || text.left < box.left - 1 || text.right > Math.min(box.right + 1, innerWidth))
            cut.push(node.data);
    }
    return cut;
}"""
COLOURS = """() => [...document.querySelectorAll("h1, li, p, td, b, text, summary")].map(node => {
    const style = getComputedStyle(node), ground = node.closest(".figures div, .chosen, body");
    const ink = node.tagName == "text" ? style.fill : style.color;
    return ink + getComputedStyle(ground).backgroundColor;
})"""
MARKS = """() => [...document.querySelectorAll(".legend i, .bars i")].map(mark => {
    const style = getComputedStyle(mark), names = [...mark.classList].slice(1).join(".");
    const drawn = names && mark.closest("figure").querySelector(`svg .${names}`);
    const colour = drawn ? getComputedStyle(drawn).color : "rgb(31, 102, 193)";
    return parseFloat(style.borderTopWidth) >= 2 && style.borderTopColor == colour;
})"""


def luminance(colour):
    parts = [((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)]
    return 0.2126 * parts[0] + 0.7152 * parts[1] + 0.0722 * parts[2]


def least_contrast(browser):
    pairs = (sorted(map(luminance, pair.split("rgb")[1:])) for pair in set(browser.run(COLOURS)))
    return min((light + 0.05) / (dark + 0.05) for dark, light in pairs)


def background(browser):
    return luminance(browser.run("getComputedStyle(document.body).backgroundColor"))


@pytest.mark.parametrize("kind", KINDS)
def test_it_can_be_read_on_a_phone_in_the_dark_and_on_paper(browser, report_of, kind):
    url = report_of(kind).path.as_uri()
    browser.open(url, PHONE, dark=True)
    assert browser.requests == [url] and not browser.errors
    assert browser.run("document.title") == "pumps.onnx: Forewarn report"
    assert browser.run("document.querySelector('.scope').getBoundingClientRect().bottom") < 400
    assert background(browser) < 0.02 and least_contrast(browser) >= 4.5
    for width in (320, PHONE[0], 780, 1366):
        browser.page.set_viewport_size({"width": width, "height": 800})
        assert browser.run(CUT) == [], width
        assert browser.run("document.documentElement.scrollWidth") <= width

    browser.page.set_viewport_size({"width": 700, "height": 1000})  # A4, within its margins
    browser.page.emulate_media(media="print")
    assert background(browser) > 0.99 and least_contrast(browser) >= 4.5
    assert browser.run(CUT) == []
    # A printer may leave out every background, so each mark is a border in its series' colour.
    marks = browser.run(MARKS)
    assert all(marks) and bool(marks) == (kind != "normal")


def test_thousands_of_rows_are_folded_and_all_there(browser, tmp_path):
    rows = [(f"m{number}", f"{number:,}") for number in range(5000)]
    tables = dict.fromkeys(("alerts", "machines"), TextTable(("Machine", "Count"), rows))
    summary = Summary("bad", "", [], [], [])
    page = render("anomaly/report.html", name="m", model="", summary=summary, **tables)
    (tmp_path / "m.html").write_text(page, "utf-8")
    browser.open((tmp_path / "m.html").as_uri())
    assert len(browser.texts("td")) == 2 * 50 and browser.texts("summary")[0] == "The other 4,950"
    browser.find("summary").click()
    assert browser.texts("td")[:5000] == [count for _, count in rows]
    browser.page.emulate_media(media="print")
    assert browser.texts("summary")[1] == "The other 4,950 are in the HTML file"
