"""Whatever a standard writer saves, the reader gives back."""

import csv
import io
import json
import os
import unicodedata

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxst.data.tables import read
from jaxst.errors import JaxstError

EXAMPLES = int(os.environ.get("JAXST_TEST_EXAMPLES", "60"))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=EXAMPLES)

AWKWARD = [*",;|\t\n\"'\\ #{[", '""', ", ", "null", "NA", "007", "text", "label", "é", "語", "🙂"]
pieces = st.sampled_from(AWKWARD) | st.text(st.characters(categories=["L", "N", "P"]), max_size=6)
texts = (
    st.lists(pieces, min_size=1, max_size=8)
    .map(lambda parts: unicodedata.normalize("NFC", "".join(parts)))
    .filter(str.strip)
)
labels = st.sampled_from(["good", "not good", "0", "17", "a,b", "N", None])
tables = st.lists(st.tuples(texts, labels), min_size=1, max_size=8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


@seeded
@given(
    rows=tables,
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    step=st.sampled_from([1, -1]),
)
def test_csv(folder, rows_of, rows, delimiter, quoting, line_end, encoding, step):
    if delimiter == "\t":  # a cell with tabs and line breaks cannot be told from stray quotes
        rows = [(text.replace("\t", " ") if "\n" in text else text, label) for text, label in rows]
    content = io.StringIO()
    writer = csv.writer(content, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerows(row[::step] for row in [("text", "label"), *rows])
    (folder / "data.csv").write_bytes(content.getvalue().encode(encoding))
    assert rows_of(folder / "data.csv") == rows


@seeded
@given(tables, st.booleans(), st.booleans())
def test_json(folder, rows_of, rows, as_lines, escaped):
    lines = [json.dumps({"text": t, "label": label}, ensure_ascii=escaped) for t, label in rows]
    content = "\n".join(lines) if as_lines else "[" + ",\n".join(lines) + "]"
    (folder / "data.json").write_bytes(content.encode())
    assert rows_of(folder / "data.json") == rows


@seeded
@given(tables)
def test_parquet(folder, rows_of, rows):
    table = pa.table(list(zip(*rows, strict=True)), names=["text", "label"])
    pq.write_table(table, folder / "data.parquet", row_group_size=3)
    assert rows_of(folder / "data.parquet") == rows


@settings(seeded, max_examples=EXAMPLES // 3)
@given(tables)
def test_workbook(folder, rows_of, rows):
    book = openpyxl.Workbook()
    for row in [("text", "label"), *rows]:
        book.active.append(row)
    book.save(folder / "data.xlsx")
    assert rows_of(folder / "data.xlsx") == rows


@seeded
@given(
    st.lists(pieces, max_size=30).map("".join).map(str.encode) | st.binary(max_size=30),
    st.sampled_from(["any.csv", "any.txt", "any.json"]),
)
def test_any_file_is_read_or_refused_with_a_message(folder, content, name):
    (folder / name).write_bytes(content)
    try:
        outcome = read(folder / name).name
    except JaxstError as error:
        outcome = str(error)
    assert name in outcome
