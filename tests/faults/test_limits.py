"""Small files that ask for much are read or refused within a cap on memory and processor time."""

import json
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from nnseg.runtime import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")

CAPPED = """
import json, resource, sys
from pathlib import Path
import openpyxl, psutil
from nnseg.datasets.layouts import open_dataset
from nnseg.datasets.table import read_table
from nnseg.runtime.errors import NnsegError

resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 500_000_000] * 2)
resource.setrlimit(resource.RLIMIT_CPU, [30] * 2)

def outcome(path):
    try:
        return f"{len(read_table(path, needed=['case']).rows)} rows" if path.is_file() else open_dataset(path).layout
    except NnsegError as error:
        return str(error)

print(json.dumps({path.name: outcome(path) for path in Path(sys.argv[1]).iterdir()}))
"""


def text(content):
    return lambda path: path.write_text(content())


def sparse(path, size):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


def described(content):
    return lambda path: path.mkdir() or (path / "dataset.json").write_text(content)


def workbook(rows, after="", padding=0):
    def write(path):
        openpyxl.Workbook().save(path)
        with zipfile.ZipFile(path) as empty:
            parts = {name: empty.read(name) for name in empty.namelist()}
        parts["xl/worksheets/sheet1.xml"] = (
            '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
            f'<row><c t="str"><v>case</v></c></row>{rows}</sheetData>{after}</worksheet>'
        )
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in parts.items():
                archive.writestr(name, content)
            archive.filelist[0].file_size += padding

    return write


ROW = "<row><c><v>1</v></c></row>"
DIAGONAL = "".join(f'<row><c r="{openpyxl.utils.get_column_letter(n)}{n}"><v>1</v></c></row>' for n in range(2, 5_000))
WIDE = "case," + ",".join(map(str, range(20_000))) + "\n"
FILES = {
    "large.csv": (lambda path: sparse(path, limits.MAX_TABLE_BYTES + 1), "bytes is past"),
    "long.csv": (text(lambda: "case\n" + "a\n" * limits.MAX_TABLE_ROWS), "rows is past"),
    "wide.csv": (text(lambda: WIDE + "a\n" * 10), "10 rows"),
    "wide and long.csv": (text(lambda: WIDE + "a\n" * 50_000), "cells is past"),
    "with Excel's empty rows.csv": (text(lambda: "case,a\nx,1\n" + ",\n" * 200_000), "1 rows"),
    "packed.xlsx": (workbook(ROW, padding=limits.MAX_TABLE_BYTES), "past the limit"),
    "merged.xlsx": (workbook(ROW, '<mergeCells><mergeCell ref="A2:XFD1048576"/></mergeCells>'), "1 rows"),
    "linked.xlsx": (workbook(ROW, '<hyperlinks><hyperlink ref="A2:XFD1048576" location="a"/></hyperlinks>'), "1 rows"),
    "diagonal.xlsx": (workbook(DIAGONAL), "cells is past"),
    "large": (lambda path: sparse(path / "dataset.json", limits.MAX_JSON_BYTES + 1), "bytes is past"),
    "nested": (described("[" * 100_000), "not valid JSON"),
    "many labels": (described(json.dumps({"labels": {f"a{n}": n for n in range(1_002)}})), "1,001 labels is past"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (write, _) in FILES.items():
        write(folder / name)
    return json.loads(subprocess.check_output([sys.executable, "-c", CAPPED, folder]))


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_or_refused_within_the_caps(outcomes, name):
    assert FILES[name][1] in outcomes[name]
