import csv
import io

import pytest
from PIL import Image

from nnseg.reports.charts import as_picture, chart
from nnseg.reports.page import Gallery, Items, Picture, Section, Table, Text, write_page
from tests.reports.browser import chromium, faults_of

MARKUP = '<img src="other.png"><script>console.log("ran")</script>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def drawn(width_in, height_in):
    with chart(width_in, height_in) as figure:
        figure.subplots().plot([0, 1], label=f"${MARKUP}$")
        figure.legend(fontsize=8)
        return as_picture(figure, f"A chart of {width_in} inches")


def test_a_page_of_awkward_content_fits_each_screen_and_paper_and_keeps_text_as_text(browser, tmp_path):
    path_like, bitmap = "/".join(["a_long_folder"] * 15), io.BytesIO()
    Image.new("L", (400, 3000)).save(bitmap, "png")
    tall = Picture(path_like, bitmap.getvalue(), "png")
    wide = [{"Case": f"c{row}"} | {f"Measure {at}": "−0.912 (−1.203 to 0.877)" for at in range(30)} for row in range(3)]
    long = [{"Case": MARKUP, path_like: 12345.678 * row, "Why": f"{path_like} ends{row}"} for row in range(40)]
    blocks = [Text(path_like), Items([MARKUP]), Table("Wide", wide, "wide"), Table("Long", long), Table("Empty", [])]
    figures = [drawn(11, 3), tall, Gallery([tall] * 5), Gallery([drawn(6, 3), drawn(5, 3)])]
    sections = [Section(MARKUP, blocks), Section(path_like, figures), Section("End", [])]
    write_page(tmp_path / "report.html", path_like, sections)

    assert faults_of(browser, tmp_path / "report.html") == []
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("li").inner_text() == MARKUP
    shown = page.locator("figure", has_text="Wide")
    assert [text for text in shown.locator("th").all_inner_texts() if text != "Case"] == list(wide[0])[1:]
    assert shown.locator("td").last.inner_text() == "−0.912 (−1.203 to 0.877)"
    assert list(csv.DictReader((tmp_path / "tables/wide.csv").read_text("utf-8").splitlines())) == wide


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("</h1>", '</h1><link rel="stylesheet" href="absent.css">', "console"),
        ("overflow-x: auto;", "", "narrow: the page is"),
        (".8 * var(--width)", "0px", "narrow: 'A chart of 11 inches' has text of"),
        ("min(9.5px, 100cqw / var(--ems))", "30px", "printed: the PDF lacks 'last'"),
    ],
)
def test_the_browser_finds_a_fault_that_is_put_in(browser, tmp_path, old, new, fault):
    path, row = tmp_path / "report.html", {f"Measure {at}": "0.912 (0.103–0.977)" for at in range(9)} | {"End": "last"}
    write_page(path, "Title", [Section("One", [Table("Table", [row]), drawn(11, 3)])])
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    assert any(each.startswith(fault) for each in faults_of(browser, path))
