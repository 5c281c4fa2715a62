import contextlib
import csv
import datetime
import io
import json
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from jaxst.data import records
from jaxst.data.tables import GUESS_COLUMN, csv_lines, read, reading, stream
from jaxst.errors import JaxstError
from jaxst.serving.writing import prediction_writer

CLASSES = ["no", "yes"]
INPUT = "id,text,Label\n007,first,no\n008,,\n009,café,yes\n"
EXPECTED = [
    {"id": "007", "text": "first", "given_label": "no", "label": "yes"},
    {"id": "008", "text": "", "given_label": "", "label": None},
    {"id": "009", "text": "café", "given_label": "yes", "label": "yes"},
]
PROBABILITIES = [{"no": 0.1, "yes": 0.9}, None, {"no": 0.1, "yes": 0.9}]
NESTED = [{**row, "probabilities": p} for row, p in zip(EXPECTED, PROBABILITIES, strict=True)]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 2)


def predict(source, out, force=False):
    with prediction_writer(out, CLASSES, force=force) as writer:
        for chunk in stream(source):
            filled = [all([text] if isinstance(text, str) else text) for text in chunk.texts]
            rows = [[0.1, 0.9] if has_text else [np.nan] * 2 for has_text in filled]
            labels = ["yes" if has_text else None for has_text in filled]
            writer.write(chunk, labels, np.array(rows, np.float32))
    return out


def read_csv(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def test_stream_gives_chunks_in_order_and_each_note_once(save):
    chunks = list(stream(save("Title\n" + INPUT)))
    assert [chunk.texts for chunk in chunks] == [["first", ""], ["café"]]
    assert chunks[1].columns == {"id": ["009"], "text": ["café"], "Label": ["yes"]}
    assert [len(chunk.notes) for chunk in chunks] == [1, 1]
    assert chunks[1].notes == ("1 blank text: row 2.",)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_standard_output(save, monkeypatch, encoding):
    output = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output, encoding))
    predict(save(INPUT), None)
    assert list(map(json.loads, output.getvalue().splitlines())) == NESTED


def test_json_lines_and_parquet(save, tmp_path):
    lines = predict(save(INPUT), tmp_path / "new" / "out.JSONL").read_bytes().splitlines()
    assert list(map(json.loads, lines)) == NESTED
    assert pq.read_table(predict(save(INPUT), tmp_path / "out.parquet")).to_pylist() == NESTED


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_csv_and_tsv(save, tmp_path, name, delimiter):
    rows = read_csv(predict(save(INPUT), tmp_path / name), delimiter)
    assert rows[0] == {**EXPECTED[0], "probability_no": "0.1", "probability_yes": "0.9"}
    assert list(rows[1].values()) == ["008", "", "", "", "", ""]
    assert len(rows) == 3


def test_a_spreadsheet_will_run_no_cell(tmp_path):
    texts = ["=1+1", "+49 30", "-1+1", "@home", " =1", "-1.5", "a=b"]
    rows = read_csv(predict({"text": texts, "=x": texts}, tmp_path / "out.csv"))
    expected = ["'=1+1", "'+49 30", "'-1+1", "'@home", "' =1", "-1.5", "a=b"]
    assert [row["text"] for row in rows] == [row["'=x"] for row in rows] == expected


def test_control_characters_are_made_visible_and_read_back(save):
    text = "a\x1b[2J\x00b\tc"
    content = "".join(csv_lines([["text", GUESS_COLUMN], [text, "\x9b"]]))
    assert "a\u241b[2J\u2400b\tc,\ufffd" in content
    assert read(save(content)).texts() == [text]


def test_no_column_is_lost_to_a_clash(tmp_path):
    given = {"text": "a", "label": 1, "given_label": 2, "probabilities": 3, "probability_no": 4}
    row = json.loads(predict([given], tmp_path / "out.jsonl").read_text())
    assert (row["given_given_label"], row["given_label"], row["given_probabilities"]) == (1, 2, 3)
    assert read_csv(predict([given], tmp_path / "out.csv"))[0]["given_probability_no"] == "4"


def test_columns_that_begin_or_change_type_in_a_later_chunk(save, tmp_path):
    given = [{"text": "a", "n": 1, "mixed": 1}] * 2
    given += [{"text": "b", "n": 1.5, "mixed": {"k": 1}, "late": True}]
    path = save("\n".join(map(json.dumps, given)), "data.jsonl")
    table = pq.read_table(predict(path, tmp_path / "out.parquet")).to_pydict()
    assert table["n"] == [1, 1, 1.5]
    assert table["mixed"] == ["1", "1", '{"k": 1}']
    assert table["late"] == [None, None, True]


def test_typed_columns_survive(tmp_path):
    day = datetime.datetime(2024, 1, 31)
    frame = pd.DataFrame({"text": ["a"], "day": [day], "score": [np.nan], "tags": [["x"]]})
    frame.to_parquet(tmp_path / "in.parquet")
    (row,) = pq.read_table(predict(tmp_path / "in.parquet", tmp_path / "out.parquet")).to_pylist()
    assert (row["day"], row["tags"]) == (day, ["x"])
    row = json.loads(predict(frame, tmp_path / "out.jsonl").read_text())
    assert (row["day"], row["score"], row["tags"]) == ("2024-01-31T00:00:00", None, ["x"])


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.docx", r"\.csv"), ("data.csv/out.csv", "Cannot write"), ("data.csv", "is the input")],
)
def test_a_bad_place_is_refused_on_entry(save, tmp_path, name, message):
    writer = prediction_writer(tmp_path / name, CLASSES, source=save(INPUT))
    with pytest.raises(JaxstError, match=message):
        writer.__enter__()


def test_the_input_is_safe_under_another_name(save, tmp_path):
    path = save(INPUT)
    (tmp_path / "link.csv").symlink_to(path)
    with pytest.raises(JaxstError, match="is the input"):
        predict(path, tmp_path / "link.csv", force=True)
    assert path.read_bytes() == INPUT.encode()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_earlier_output_and_nothing_else(save, tmp_path, monkeypatch, name):
    monkeypatch.setattr(records, "SAMPLE_ROWS", 2)
    path, out = save(INPUT + "010,a,b\n011,one,too,many\n"), save("earlier", name)
    with pytest.raises(JaxstError, match="line 6"):
        predict(path, out, force=True)
    assert out.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {path, out}


def write_answers(out, labels, probabilities, reasons=(None, None)):
    lists = isinstance(labels[0], list)
    with prediction_writer(out, ["+", "-"], lists=lists) as writer:
        (chunk,) = stream(["first", "second"])
        writer.write(chunk, labels, np.array(probabilities, np.float32), {"reason": reasons})


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.jsonl", "out.parquet"])
@pytest.mark.parametrize(
    ("labels", "reason", "is_edited"),
    [
        (["-", "+"], None, False),
        (["-", None], "unsure", False),
        ([["+", "-"], ["+"]], None, False),
        ([["-"], []], None, False),
        (["-", "-"], None, True),
        (["-", "new"], None, True),
        (["-", "+"], "unsure", True),
        ([["+"], ["-"]], None, True),
    ],
)
def test_only_unedited_predictions_are_replaced(tmp_path, name, labels, reason, is_edited):
    write_answers(out := tmp_path / name, labels, [[0.1, 0.9], [0.6, 0.4]], [None, reason])
    before = out.read_bytes()
    with pytest.raises(JaxstError, match="--force") if is_edited else contextlib.nullcontext():
        write_answers(out, ["+", "+"], [[1, 0], [1, 0]])
    assert (out.read_bytes() == before) == is_edited


@pytest.mark.parametrize(
    "content",
    ["text,label\na,b\n", "text,label\n", "notes", "label,probability_a,checked\na,1,yes\n"],
)
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_any_other_file_is_left_as_it_is(save, name, content):
    with pytest.raises(JaxstError, match="--force"):
        predict(["a text"], save(content, name))
