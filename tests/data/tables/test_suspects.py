import pytest

from jaxst.data.tables import read, summarize


def warnings_for(labels):
    texts = [f"text {number}" for number in range(len(labels))]
    return summarize(read({"text": texts, "Queue Name": labels}, labels="required")).warnings()


@pytest.mark.parametrize(
    ("odd", "advice"),
    [
        *((f"cards{mark}login", f"--label-separator '{mark}'") for mark in ",;|#+/ "),
        ("cards, other", "--label-separator ','"),
        ('{"queue": "cards", "id": 3}', "JSON"),
        ("[cards, login]", "JSON or a list"),
        ("queue name", "repeated header"),
    ],
)
def test_a_suspect_class_is_named_with_its_rows_and_a_flag(odd, advice):
    (only,) = warnings_for(["cards", "login"] * 2 + [odd] * 2)
    assert "rows 5, 6" in only
    assert advice in only


def test_a_single_row_among_large_classes():
    (only,) = warnings_for(["cards", "login"] * 4 + ["crads"])
    assert "'crads' (row 9)" in only


@pytest.mark.parametrize(
    "labels",
    [
        ["Sci/Tech", "World", "Business"] * 2,
        ["positive", "very positive", "negative"] * 2,
        ["C", "C#", "C++"] * 2,
        ["one", "two", "three"],
    ],
)
def test_ordinary_classes_get_no_warning(labels):
    assert not [warning for warning in warnings_for(labels) if "look alike" not in warning]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,label,note,note\none,a,x,y\n"),
        ("a.jsonl", '{"text": "one", "label": "a", "note": "x", "note": "y"}\n'),
    ],
)
def test_a_repeated_column_name_is_noted(save, name, content):
    assert "'note' is repeated" in read(save(content, name)).notes[0]
