"""Reads the pages of --html in headless Chromium, as a user would."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import Browser, Locator, Page, sync_playwright

SVG = "{http://www.w3.org/2000/svg}"

# Pairs of labels of one chart that cover each other, and labels that its edge cuts.
CLASHES = """() => [...document.querySelectorAll('svg')].flatMap(chart => {
    const frame = chart.getBoundingClientRect();
    const labels = [...chart.querySelectorAll('text:not([transform])')].map(
        text => [text.textContent, text.getBoundingClientRect()]);
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0 &&
                           Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
    return labels.flatMap(([text, box], i) => [
        ...labels.slice(0, i).filter(other => meet(box, other[1])).map(other => [text, other[0]]),
        ...box.left < frame.left - 1 || box.right > frame.right + 1 ? [[text]] : [],
    ]);
})"""


@contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium")
    if not path:
        pytest.skip("chromium is missing")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def reading(browser: Browser, path: str = "page.html", width: int = 1280) -> Iterator[Page]:
    """Whatever is done on the page, it logs nothing, raises nothing and asks for no other file."""
    address, trouble = Path(path).resolve().as_uri(), []
    with browser.new_context(viewport={"width": width, "height": 900}, offline=True) as context:
        page = context.new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("dialog", lambda dialog: trouble.append(dialog.message))
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        try:
            yield page
            for text in page.locator("svg").evaluate_all("all => all.map(svg => svg.outerHTML)"):
                assert_finite(text)
        finally:
            assert not trouble


def assert_finite(chart: str) -> None:
    assert not [word for word in ("NaN", "undefined", "Infinity", '"null"') if word in chart]


def assert_tidy(page: Page) -> None:
    assert page.evaluate(CLASHES) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def number(text: str) -> int:
    return int(text.replace(",", ""))


def column(page: Page, table: str, title: str, rows: str = "tr.row") -> list[str]:
    place = page.locator(f"#{table} thead th").all_text_contents().index(title) + 1
    return page.locator(f"#{table} {rows} > td:nth-child({place})").all_text_contents()


def total(page: Page, title: str) -> str:
    (cell,) = column(page, "kernels", title, "tfoot > tr")
    return cell


def sort_by(page: Page, table: str, title: str) -> None:
    page.locator(f"#{table} thead").get_by_role("button").get_by_text(title, exact=True).click()


def facts(place: Locator) -> dict[str, str]:
    names, values = (place.locator(tag).all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def cells(table: Locator) -> list[list[str]]:
    return [row.locator("td").all_text_contents() for row in table.locator("tr").all()[1:]]


def centre(mark: Locator) -> tuple[float, float]:
    x, y = mark.evaluate(
        "mark => (box => [box.x + box.width / 2, box.y + box.height / 2])(mark.getBBox())"
    )
    return x, y


def ticks(page: Page, chart: str, axis: str) -> dict[str, float]:
    """Where each label of an axis, x or y, is along it."""
    labels = page.locator(f"#{chart} .{axis}-axis text").all()[:-1]
    baseline = 4 if axis == "y" else 0
    return {str(t.text_content()): float(str(t.get_attribute(axis))) - baseline for t in labels}


def save(page: Page, chart: str) -> str:
    """Saves a chart, checks that the file stands alone, and returns its text."""
    with page.expect_download() as download:
        page.locator(f"#{chart} .save").click()
    assert download.value.suggested_filename == f"{chart}.svg"
    text = download.value.path().read_text()
    root = ElementTree.fromstring(text)
    assert root.tag == f"{SVG}svg" and root.get("font-family") and root[1].get("fill") == "white"
    shapes = {"svg", "title", "g", "rect", "line", "path", "circle", "text"}
    assert {element.tag.removeprefix(SVG) for element in root.iter()} <= shapes
    assert_finite(text)
    return " ".join(root.itertext())


def charts(page: Page) -> list[str]:
    return list(page.locator("section:has(.chart)").evaluate_all("all => all.map(s => s.id)"))
