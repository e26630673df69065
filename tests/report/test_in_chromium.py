"""Every kind of page, in a real browser."""

import csv
import io
import shutil
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from microbench.cli import main
from tests.fakes import fleet
from tests.report.conftest import HOSTILE

pytestmark = pytest.mark.slow

PAGES = (
    *("report.html", "comparison.html", "hostile.html", "site/index.html", "fleet.html"),
    *(
        "site/devices/rtx-pro-6000-server/index.html",
        "site/compare/gb10-vs-rtx-pro-6000-server/index.html",
    ),
)
PAPER = {"width": 690, "height": 1000}  # An A4 sheet, within its margins.
QUICK = fleet.recorded("quick")
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright, of the dev extra")
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def folder(browser, tmp_path_factory, hostile_run):
    folder = tmp_path_factory.mktemp("pages")
    for card, fault in enumerate([None, None, "link", None]):
        fleet.write_card(QUICK, folder / "runs" / f"{HOSTILE.replace('/', '')} {card}", card, fault)
    shutil.copytree(hostile_run.path, folder / "runs/other")
    for words in (
        ("report", folder / "runs", "-o", folder / "fleet.html"),
        ("report", "H200", "-o", folder / "report.html"),
        ("compare", "B200 vs RTX Pro 6000 vs H100", "--html", folder / "comparison.html"),
        ("compare", hostile_run.path, "GB10", "--html", folder / "hostile.html"),
        ("publish", "GB10", "RTX Pro 6000", hostile_run.path, "-o", folder / "site"),
    ):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return folder


@pytest.fixture
def visit(browser, folder):
    """Opens a page, and fails on an error, a dialog, or a request for anything else."""
    context, trouble = browser.new_context(viewport=PHONE), []

    def opened(name):
        page, address = context.new_page(), (folder / name).as_uri()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        return page

    yield opened
    context.close()
    assert trouble == []


@pytest.mark.parametrize("name", PAGES)
def test_a_page_fits_a_phone_and_its_links_lead_somewhere(visit, folder, name):
    page = visit(name)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert (folder / name).stat().st_size < 3.5e6

    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(each => each.id)")
    assert len(ids) == len(set(ids))
    links = page.evaluate("[...document.links].map(each => [each.getAttribute('href'), each.href])")
    assert links
    for written, whole in links:
        if written.startswith("#"):
            assert written[1:] in ids
        elif not written.startswith(("https://", "data:")):
            assert not written.startswith("/")
            assert Path(unquote(urlparse(whole).path)).is_file()
    used = page.evaluate("[...document.querySelectorAll('use')].map(each => each.href.baseVal)")
    assert {reference[1:] for reference in used} <= set(ids)


def test_figures_follow_dark_mode_and_print_on_white(visit):
    page = visit("report.html")
    colours = """[getComputedStyle(document.body).backgroundColor,
                  getComputedStyle(document.querySelector('svg text')).fill]"""
    light = page.evaluate(colours)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colours) == ["rgb(13, 17, 23)", "rgb(230, 237, 243)"]
    page.emulate_media(media="print", color_scheme="dark")
    assert page.evaluate(colours) == light == ["rgb(255, 255, 255)", "rgb(31, 35, 40)"]


def test_a_point_gives_its_value_on_hover_and_lies_on_its_marker(visit):
    figure = visit("report.html").locator("#gemm-roofline-bf16")
    spot = figure.locator(".spot", has_text="8192³").first
    assert "TFLOP/s at 2731 FLOP/byte" in spot.text_content()
    x, y = (float(spot.get_attribute(name)) for name in ("cx", "cy"))
    markers = figure.locator("use").evaluate_all(
        "all => all.map(each => [each.x.baseVal.value, each.y.baseVal.value])"
    )
    assert pytest.approx([x, y], abs=0.2) in markers


def test_the_evidence_and_the_data_are_one_click_away(visit):
    page = visit("report.html")
    row = page.locator("tr:has(a)", has_text="bf16 GEMM, burst")
    folded = page.locator("details:not([open])", has=row)  # As a long table is.
    while folded.count():
        folded.first.locator("summary").first.click()
    row.get_by_text("evidence").first.click()
    case = page.locator(".case:has(:target)")
    assert "every output equals the CPU's" in case.inner_text()
    assert 0 <= case.locator("summary").bounding_box()["y"] < PHONE["height"] / 2
    with page.expect_download() as download:
        page.get_by_text("every measurement").click()
    text = zipfile.Path(download.value.path(), "results.csv").read_text(encoding="utf-8")
    rows = csv.DictReader(io.StringIO(text))
    assert "throughput" in {row["metric"] for row in rows}


def test_the_index_sorts_by_value_with_gaps_last(visit):
    page = visit("site/index.html")
    header = page.get_by_role("button", name="bf16 GEMM").first
    column = header.evaluate("button => button.parentElement.cellIndex")
    read = f"[...devices.tBodies[0].rows].map(row => +row.cells[{column}].dataset.value || null)"
    values = sorted(filter(None, page.evaluate(read)))
    gaps = [None] * (3 - len(values))
    assert len(values) >= 2
    header.click()
    assert page.evaluate(read) == values[::-1] + gaps
    header.click()
    assert page.evaluate(read) == values + gaps


def test_users_text_stays_text(visit):
    for name in ("hostile.html", "fleet.html", "site/index.html"):
        page = visit(name)
        assert page.locator("script", has_text="alert").count() == 0
        assert "$\\x$ *b* &amp; 日本" in page.inner_text("body")
    assert HOSTILE in page.inner_text("body")


def on_paper(page):
    page.set_viewport_size(PAPER)
    page.emulate_media(media="print")
    return page


def unfolded(page):
    page.evaluate("document.querySelectorAll('details:not(.case)').forEach(d => d.open = true)")
    return page


@pytest.mark.parametrize("name", PAGES)
def test_print_has_every_table_whole_and_every_address(visit, name):
    page = on_paper(visit(name))
    assert page.evaluate("document.documentElement.scrollWidth") <= PAPER["width"]
    hidden = """all => all.filter(each => !each.closest('.cases, .index'))
                          .filter(each => !each.checkVisibility()).map(each => each.textContent)"""
    assert page.locator("tr, figure").evaluate_all(hidden) == []
    printed = "all => all.map(a => [a.getAttribute('href'), getComputedStyle(a, ':after').content])"
    for address, after in page.locator("a[href^=http]").evaluate_all(printed):
        assert address in after


def test_the_printed_index_has_every_value_of_the_screens(visit):
    page = visit("site/index.html")
    read = "rows => rows.map(row => [...row.querySelectorAll('td')].map(cell => cell.innerText))"
    by_device = page.locator("tbody tr:visible").evaluate_all(read)
    by_figure = on_paper(page).locator("tbody tr:visible").evaluate_all(read)
    assert len(by_figure) >= 10
    assert by_figure == [list(column) for column in zip(*by_device, strict=True)]


@pytest.mark.parametrize("name", ["report.html", "comparison.html", "fleet.html"])
def test_on_a_phone_a_figure_is_whole_and_its_labels_can_be_read(visit, name):
    texts = (
        unfolded(visit(name))
        .locator(".drawing text")
        .evaluate_all(
            """all => all.filter(each => each.checkVisibility()).map(each => {
            const {left, right} = each.getBoundingClientRect(), {a, b} = each.getScreenCTM();
            const size = parseFloat(getComputedStyle(each).fontSize) * Math.hypot(a, b);
            return {text: each.textContent, figure: each.closest('figure').id, left, right, size};
        })"""
        )
    )
    assert len(texts) > 20
    assert [each for each in texts if each["size"] < 9] == []
    assert [each for each in texts if each["left"] < -1 or each["right"] > PHONE["width"] + 1] == []
    if name == "report.html":
        chase = [each["text"] for each in texts if each["figure"] == "latency-chase"]
        assert any(text.startswith("DRAM: ") for text in chase)


def test_on_a_phone_a_slow_cards_cause_is_on_the_screen(visit):
    cells = visit("fleet.html").locator(".suspects td").all()
    assert "Likely cause" in [cell.get_attribute("data-label") for cell in cells]
    for box in (cell.bounding_box() for cell in cells):
        assert 0 <= box["x"] < box["x"] + box["width"] <= PHONE["width"]


def test_a_table_has_a_shadow_at_its_edge_only_while_there_is_more(visit):
    frame = visit("site/index.html").locator(".index")

    def edge():
        return imread(io.BytesIO(frame.screenshot()))[2, -2, :3].mean()

    assert edge() < 0.8
    frame.evaluate("each => each.scrollLeft = each.scrollWidth")
    assert edge() == 1


@pytest.mark.parametrize("width", [390, 1200])
def test_the_names_of_the_index_never_hide_the_focused_button(visit, width):
    page = visit("site/index.html")
    page.set_viewport_size(PHONE | {"width": width})
    buttons, names = page.get_by_role("button"), page.locator("#devices th").first
    buttons.last.focus()
    for _ in range(buttons.count() - 2):
        page.keyboard.press("Shift+Tab")
        column = names.bounding_box()
        assert page.locator("button:focus").bounding_box()["x"] >= column["x"] + column["width"]
