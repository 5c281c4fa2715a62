import datetime
import re
import zipfile
from pathlib import Path

import pytest

from jaxst.data.tables import read, stream
from jaxst.errors import JaxstError

TABLE = [["Text", "Label"], ["007", 1.0], [42, 2], ["one_x000D_\ntwo", True]]
ROWS = [("007", "1"), ("42", "2"), ("one\ntwo", "true")]
NOTES = [["About this file"], ["Exported in May"]]


@pytest.mark.parametrize(
    "sheets",
    [
        {"Data": TABLE},
        {"Data": [["Reviews"], [], *TABLE[:2], [], *TABLE[2:]]},
        {"Data": [[], *([None, *row] for row in TABLE)]},
        {"Notes": NOTES, "Data": TABLE, "Empty": []},
    ],
)
def test_the_table_is_found(save_workbook, rows_of, sheets):
    assert rows_of(save_workbook(**sheets)) == ROWS


def test_two_tables_ask_for_a_sheet(save_workbook, rows_of):
    path = save_workbook(Train=TABLE, Test=TABLE[:2])
    with pytest.raises(JaxstError, match=r"'Train', 'Test'.*--part"):
        read(path)
    assert rows_of(path, part="test") == ROWS[:1]
    assert rows_of(f"{path}#Train") == ROWS


def test_a_key_to_the_labels_is_not_taken_for_the_data(save_workbook):
    key = [["label", "description"], ["a", "the first class"]]
    data = [["Anliegen", "Art"], ["one text", "a"], ["two texts", "a"]]
    with pytest.raises(JaxstError, match="several sheets"):
        read(save_workbook(Key=key, Data=data))


def test_a_hidden_sheet_is_passed_over(save_workbook):
    def hide(book):
        book["Old"].sheet_state = "hidden"

    rows = read(save_workbook(hide, New=TABLE[:2], Old=TABLE))
    assert len(rows) == 1
    assert "not 'Old'" in rows.notes[0]


def test_a_merged_label_covers_its_rows(save_workbook):
    table = [["text", "label"], ["one", "a"], ["two"], ["three"]]
    path = save_workbook(lambda book: book["Data"].merge_cells("B2:B3"), Data=table)
    assert read(path).labels() == ["a", "a", None]


def test_a_merged_label_covers_its_rows_in_an_ods_file(tmp_path):
    def row(text, label):
        return f"<table:table-row>{blanks}{cell(text)}{label}</table:table-row>"

    def cell(text, more=""):
        start = f'<table:table-cell office:value-type="string" {more}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    blanks = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        f'<table:table-row table:number-rows-repeated="3">{blanks}</table:table-row>',
        row("text", cell("label")),
        row("one", cell("a", 'table:number-rows-spanned="2"')),
        row("two", "<table:covered-table-cell/>"),
        row("three", ""),
    ]
    path, source = tmp_path / "merged.ods", Path(__file__).with_name("reviews.ods")
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            content = old.read(name).decode()
            new.writestr(name, re.sub("<table:table-row>.*-row>", "".join(rows), content))
    assert read(path).labels() == ["a", "a", None]


@pytest.mark.parametrize("name", ["reviews.xls", "reviews.ods"])
def test_other_workbook_formats(rows_of, name):
    assert rows_of(Path(__file__).with_name(name)) == [("007", "1"), ("42", "2"), ("Café", "a")]


def test_numbers_and_dates_keep_their_types(save_workbook):
    day = datetime.datetime(2024, 1, 31)
    chunk = next(stream(save_workbook(Data=[["text", "n", "day"], [" one ", 7, day]])))
    assert repr(chunk.columns) == repr({"text": [" one "], "n": [7], "day": [day]})


def test_an_empty_workbook(save_workbook):
    with pytest.raises(JaxstError, match="no rows"):
        read(save_workbook(Data=[]))
