"""Workbooks as LibreOffice writes them."""

import csv
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from evh.datasets import Dataset
from evh.labels import find_labels
from evh.project import Refused
from evh.tables import read_rows, workbook


def text(value):
    return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'


def number(value):
    return f'<table:table-cell office:value-type="float" office:value="{value}"/>'


def formula(value):
    return f'<table:table-cell table:formula="of:={value}"/>'


EMPTY = "<table:table-cell/>"
SHEETS = {
    "Notes": [[text("Filled in by the support team")]],
    "March": [
        [EMPTY],
        [EMPTY, text("Results")],
        [EMPTY, text("id"), text("question"), text("answer")],
        [EMPTY, text("007"), text("Où?"), number(42)],
        [EMPTY],
        [EMPTY, number(8), formula("1/0"), formula("0.1+0.2")],
        [EMPTY, number(9), formula("DATE(2026;3;4)"), EMPTY],
    ],
    "April": [[text("id"), text("question")], [number(1), formula("TRUE()")]],
}
MARCH = [
    (4, {"id": "007", "question": "Où?", "answer": "42"}),
    (6, {"id": "8", "question": "#DIV/0!", "answer": "0.3"}),
    (7, {"id": "9", "question": "2026-03-04", "answer": ""}),
]


def save_as_workbook(program, path, profile):
    line = [program("soffice"), f"-env:UserInstallation={(profile / 'profile').as_uri()}", "--headless"]
    line += ["--convert-to", "xlsx", "--outdir", Path(path).parent, path]
    subprocess.run(line, check=True, capture_output=True)


@pytest.fixture(scope="module")
def book(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("book")
    names = {"office": "office:1.0", "table": "table:1.0", "text": "text:1.0", "of": "of:1.2"}
    spaces = " ".join(f'xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{name}"' for key, name in names.items())
    tables = ""
    for name, rows in SHEETS.items():
        cells = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
        tables += f'<table:table table:name="{name}">{cells}</table:table>'
    (folder / "book.fods").write_text(
        f'<?xml version="1.0" encoding="UTF-8"?><office:document {spaces} office:version="1.2" '
        'office:mimetype="application/vnd.oasis.opendocument.spreadsheet">'
        f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body></office:document>",
        "utf-8",
    )
    save_as_workbook(program, folder / "book.fods", folder)
    return folder / "book.xlsx"


def test_cells_read_as_the_sheet_shows_them_with_its_row_numbers(book):
    assert list(read_rows(book, rows="March")) == MARCH
    assert list(read_rows(book, rows="April")) == [(2, {"id": "1", "question": "TRUE"})]


def test_the_only_sheet_with_the_expected_columns_is_read(book):
    assert list(read_rows(book, expect=["Answer"])) == MARCH


def test_sheets_that_fit_equally_are_listed(book):
    with pytest.raises(Refused, match=r"several sheets: Notes, March, April\.\n.*--rows March"):
        list(read_rows(book, expect=["question"]))
    with pytest.raises(Refused, match="Did you mean 'March'"):
        list(read_rows(book, rows="march"))


def test_a_workbook_is_captured_by_its_suffix(evh, book):
    assert evh("capture", "--query", f"path={book}", "body=question", "rows=March", "--json").json["kept"] == 3


def test_a_workbook_that_unpacks_past_the_limit_is_refused(book, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(Refused, match="unpacks to more than"):
        list(read_rows(book))


def test_another_archive_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("a.txt", "a")
    with pytest.raises(Refused, match="cannot be read as a workbook"):
        list(read_rows(tmp_path / "t.xlsx"))


def test_a_formula_without_a_saved_result_is_not_read_as_a_blank(book, tmp_path):
    with zipfile.ZipFile(book) as saved, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as written:
        for name in saved.namelist():  # The cell becomes what openpyxl writes for the text "=1+1".
            written.writestr(name, re.sub(rb'<c r="D6".*?</c>', b'<c r="D6"><f>1+1</f><v /></c>', saved.read(name)))
    with pytest.raises(Refused, match="cell D6: it is a formula"):
        list(read_rows(tmp_path / "t.xlsx", rows="March"))
    assert len(list(read_rows(tmp_path / "t.xlsx", rows="April"))) == 1


def test_a_label_sheet_that_was_saved_as_a_workbook_is_imported(evh, project, program, book):
    Path("items.csv").write_text("id,body\n007,=1+1\n1e3,b\nc,c\n")
    evh("dataset-create", "--dataset-id", "d", "--source", "items.csv")
    evh("label-sheet", "--out", "sheet.csv")
    rows = [row for _, row in read_rows("sheet.csv")]
    with open("sheet.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"label": label} for row, label in zip(rows, ["2", "bug", ""], strict=True))
    save_as_workbook(program, "sheet.csv", book.parent)
    evh("label-import", "sheet.xlsx", "--set", "s", "--by", "tester")
    dataset = project.load(Dataset, "d")
    assert find_labels(project, dataset, "s").column == [["2"], ["bug"], None]
