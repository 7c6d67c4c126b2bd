import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnseg.datasets import sheets
from nnseg.datasets.cells import CellError, parse_dates, parse_numbers, parse_yes_no
from nnseg.datasets.table import read_table
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.tables import write_csv

CLEAN = "case,site,volume\n007,Zürich,1.5\nNA,Genève,20\n"
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows code page": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac lines": CLEAN.replace("\n", "\r").encode(),
    "semicolons": "sep=;\nCase ; SITE;Volume\n 007 ;Zürich; 1,5\nNA;Genève;20\n".encode(),
    "title and gaps": "Cases, by site,\n,,\ncase,site,volume,,\n\n007,Zürich,1.5,,\n,,\nNA,Genève,20\n".encode(),
    "row numbers": ",case,site,volume\n0,007,Zürich,1.5\n1,NA,Genève,20\n".encode(),
    "pasted twice": 'case,site,volume\n="007",Zürich,1.5\ncase,site,volume\nNA,Genève,20'.encode(),
}


def table_of(tmp_path, content, needed=("case",)):
    (tmp_path / "t.csv").write_bytes(content)
    return read_table(tmp_path / "t.csv", needed=needed)


def contents(table):
    return table.texts("case"), table.texts("site"), table.numbers("volume")


@pytest.mark.parametrize("needed", [(), ("case",)])
@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(way, needed, tmp_path):
    assert contents(table_of(tmp_path, SAVED[way], needed)) == (["007", "NA"], ["Zürich", "Genève"], [1.5, 20])


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Cohort"], [], [None, "Case", "Site", "Volume", "Date"]):
        sheet.append(row)
    sheet.append([None, 7, "Zürich", 1.234, datetime.datetime(2019, 2, 1, 8, 30)])
    sheet.append([None, "NA", None, 20, datetime.date(2019, 1, 2)])
    sheet["B4"].number_format = "000"
    sheet["Z1000000"].number_format = "0"
    sheet.merge_cells("C4:C5")
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", needed=["case"])
    assert contents(table) == (["007", "NA"], ["Zürich", "Zürich"], [1.234, 20])
    assert table.dates("date") == [datetime.date(2019, 2, 1), datetime.date(2019, 1, 2)]
    book.create_sheet("more").append(["case"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(NnsegError, match="more all hold such a table"):
        read_table(tmp_path / "t.xlsx", needed=["case"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"case,a\n", "no rows"),
        (b"name,a\nx,1\n", "no column 'case'. Its columns are name, a"),
        (b"case,a,A\nx,1,2\n", "two columns are called 'a'"),
        (b"case,a\nx,1\ny,1,5\n", "line 3: it has 3 cells"),
        (b'case,a\nx,"1\ny,2\n', "line 2: a quotation mark is never closed"),
        (b"\xd0\xcf\x11\xe0\0\0\x01", "Save it as XLSX"),
    ],
)
def test_a_broken_table_names_its_fault(content, message, tmp_path):
    with pytest.raises(NnsegError, match=message):
        table_of(tmp_path, content)


def test_a_repeat_and_a_bad_cell_name_their_place(tmp_path):
    table = table_of(tmp_path, b"title\ncase,truth\na,1\n\nb,maybe\nA,0\n")
    with pytest.raises(NnsegError, match=r"'a' \(lines 3, 6\)"):
        table.require_unique("case")
    with pytest.raises(NnsegError, match="line 5, column 'truth': 'maybe'"):
        table.yes_no("truth")


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_TABLE_BYTES", 10)
    with pytest.raises(NnsegError, match="limit of 10"):
        table_of(tmp_path, CLEAN.encode())


@given(st.lists(st.text("aä南×2 ,;\"'=+-@\n", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5))
def test_what_nnseg_writes_it_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_csv(path, [{"case": text, "n": 1} for text in texts])
    assert read_table(path, needed=["case"]).texts("case") == texts


def test_a_blank_is_never_a_no():
    assert parse_yes_no(["YES", "1.0", "n", "", "NA", "-"]) == [True, True, False, None, None, None]
    assert parse_yes_no(["+", "-", ""]) == [True, False, None]


def test_a_column_settles_its_decimal_mark_or_is_refused():
    assert parse_numbers(["1.234", "1.234,5", "−2 000"], usual_point=".") == [1234, 1234.5, -2000]
    assert parse_numbers(["1,234", "0.5"], usual_point=None) == [1234, 0.5]
    assert parse_numbers(["1.234"], usual_point=".") == [1.234]
    for text, usual_point in (("1,234", "."), ("1.234", None)):
        with pytest.raises(CellError, match="decimal mark or a thousands mark"):
            parse_numbers([text], usual_point=usual_point)


@pytest.mark.parametrize(
    "text",
    [
        *("2019-06-30", "2019/6/30", "20190630", "2019-06-30T08:00:00Z", "2019年6月30日", "43646"),
        *("30.06.2019", "30/06/19", "6/30/2019 8:00 AM", "30-Jun-19", "June 30th, 2019"),
    ],
)
def test_dates_are_read_in_every_spelling(text):
    assert parse_dates([text]) == [datetime.date(2019, 6, 30)]


def test_a_column_settles_its_date_order_or_is_refused():
    assert parse_dates(["01/02/2019", "01/13/2019"])[0] == datetime.date(2019, 1, 2)
    assert parse_dates(["01/02/2019"], "day-first") == [datetime.date(2019, 2, 1)]
    with pytest.raises(CellError, match=r"ambiguous.*--date-order"):
        parse_dates(["01/02/2019", "03/03/2019"])
    for texts in (["13/01/2019", "01/13/2019"], ["June 2019"], ["2019"], ["2019-02-30"]):
        with pytest.raises(CellError, match="not a whole date"):
            parse_dates(texts)
