import json

import pytest

from jaxst.data.tables import MAX_NESTING, read
from jaxst.errors import JaxstError

ROWS = [("the first text", "1"), ("the second text", "0"), ("the third text", "1")]
DICTS = [{"text": text, "label": int(label), "metadata": []} for text, label in ROWS]
LINES = "".join(json.dumps(row) + "\n" for row in DICTS)
COLUMNS = {"text": [text for text, _ in ROWS], "label": [1.0, 0.0, 1.0]}

LAYOUTS = {
    "lines": LINES,
    "lines with gaps": "// an export\n" + LINES.replace("\n", ",\r\n \r\n"),
    "fenced lines": f"```json\n{LINES}```",
    "list": json.dumps(DICTS),
    "indented list": json.dumps(DICTS, indent=4),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in DICTS),
    "wrapped": json.dumps({"description": "Some reviews", "data": DICTS}),
    "columns": json.dumps(COLUMNS),
    "columns by index": json.dumps({key: dict(enumerate(cells)) for key, cells in COLUMNS.items()}),
    "rows by id": json.dumps(dict(zip("abc", DICTS, strict=True))),
    "split": json.dumps({"columns": ["text", "label"], "index": [0, 1, 2], "data": ROWS}),
    "lists": json.dumps(ROWS),
    "nested": json.dumps([{"id": 1, "data": row} for row in DICTS]),
}


@pytest.mark.parametrize("content", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(save, rows_of, content):
    assert rows_of(save(content, "data.json")) == ROWS


@pytest.mark.parametrize("name", ["test.txt", "test.csv", "test"])
def test_json_lines_under_another_name(save, rows_of, name):
    assert rows_of(save(LINES, name)) == ROWS


def test_a_single_line_is_a_row(save, rows_of):
    path = save('{"text": "one", "label": "a", "spans": [{"text": "o"}]}\n', "data.jsonl")
    assert rows_of(path) == [("one", "a")]


def test_labels_that_begin_far_down_are_found(save):
    path = save(
        '{"text": "a"}\n{"text": "c"}\n' * 1250 + '{"text": "b", "label": "x"}\n', "data.jsonl"
    )
    assert read(path).labeled().texts() == ["b"]


def test_odd_texts(save):
    content = (
        '{"text": null}\n{"text": 7}\n{"id": 1}\n{"text": "cut \\ud83d"}\n{"text": "a\u2028b"}'
    )
    assert read(save(content, "data.jsonl")).texts() == ["", "7", "", "cut \ufffd", "a\u2028b"]


def test_nested_tasks_are_chosen_by_name(save, rows_of):
    tasks = {"sst2": DICTS, "mnli-mm": [{"premise": "a", "hypothesis": "b", "label": 2}]}
    path = save(json.dumps(tasks), "dev.json")
    assert rows_of(path, part="sst2") == ROWS
    assert rows_of(f"{path}#mnli-mm", part="sst2") == [(("a", "b"), "2")]
    with pytest.raises(JaxstError, match=r"'sst2', 'mnli-mm'.*--part"):
        read(path)
    with pytest.raises(JaxstError, match="Did you mean 'sst2'"):
        read(f"{path}#sst")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES + '{"text": "cut sho', "line 4, column 10"),
        ('[\n{"text": "a"},\n{"text" "b"}\n]', "line 3"),
        (LINES + '"a bare text"', "row 4: a text, but the first row is a dict"),
        ('{"text": ["a", "b"], "label": [1]}', "same length"),
        ('{"text": {"en": "a"}, "label": 1}\n{"text": ["b"], "label": 1}', "row 2.*not a text"),
        ("[]", "no rows"),
        ("[" * 100_000, "nested deeper"),
    ],
    ids=range(7),
)
def test_bad_json_is_refused(save, content, message):
    with pytest.raises(JaxstError, match=message):
        read(save(content, "data.json"))


def test_the_limit_on_nesting(save):
    def nested(depth):
        return save(f'{{"text": "a", "extra": {"[" * (depth - 1)}{"]" * (depth - 1)}}}', "a.json")

    assert len(read(nested(MAX_NESTING))) == 1
    with pytest.raises(JaxstError, match="nested deeper"):
        read(nested(MAX_NESTING + 1))
