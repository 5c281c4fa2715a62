import json
import tracemalloc

import pyarrow as pa
import pytest

from jaxst.data import records
from jaxst.data.formats import _grids as grids
from jaxst.data.tables import concat, overlap, read, reading, summarize
from jaxst.errors import JaxstError


def labeled(*rows):
    return read(list(rows), labels="required")


def test_one_file_serves_as_labeled_and_unlabeled_data(save):
    rows = read(save("text,label\none,a\ntwo,\n ,b\nfour,b\n"))
    assert rows.notes == ("1 blank text: row 3.",)
    assert rows.labeled().texts() == ["one", "", "four"]
    assert rows.unlabeled().texts() == ["two"]
    assert rows.without_blanks().labels() == ["a", None, "b"]
    assert rows.head(2).texts() == ["one", "two"]
    assert rows.texts(1, 3) == ["two", ""]
    assert rows.texts(3, 99) == ["four"]


def test_nothing_is_copied_when_nothing_is_dropped():
    rows = labeled(("one", "a"))
    assert rows.labeled() is rows.without_blanks() is rows.head(5) is rows


def test_a_pair_with_a_blank_side_is_blank():
    assert read([("a", "b"), ("a", ""), (None, "b")]).without_blanks().texts() == [("a", "b")]


def test_concat_gives_labels_one_form_and_keeps_pairs_apart():
    first, second = labeled(("one", "a"), ("two", "a")), labeled(("three", "A"))
    assert concat([first, read([]), second]).labels() == ["a"] * 3
    with pytest.raises(JaxstError, match="pairs"):
        concat([first, read([("a", "b")])])


def test_the_digest_sees_content_and_not_format_or_chunks(save):
    digest = labeled(("ab", "c"), ("d", "e")).digest()
    assert read(save("label;text\nc;ab\ne;d\n")).digest() == digest
    assert concat([labeled(("ab", "c")), labeled(("d", "e"))]).digest() == digest
    assert labeled(("a", "bc"), ("d", "e")).digest() != digest
    assert labeled(("d", "e"), ("ab", "c")).digest() != digest


@pytest.mark.parametrize("name", ["pool.csv", "pool.jsonl", "pool.txt"])
def test_a_large_pool_is_not_held_in_memory(save, monkeypatch, name):
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 100)
    monkeypatch.setattr(records, "SAMPLE_ROWS", 20)
    monkeypatch.setattr(grids, "SAMPLE_ROWS", 20)
    texts = [f"{index} {'word ' * 600}" for index in range(5000)]
    lines = [json.dumps({"text": text}) for text in texts] if name == "pool.jsonl" else texts
    path = save("\n".join([*lines[:5], "", *lines[5:]]), name)
    read(["loads what is imported late"]).without_blanks()
    allocated = pa.total_allocated_bytes()
    tracemalloc.start()
    rows = read(path).without_blanks()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak + pa.total_allocated_bytes() - allocated < path.stat().st_size / 2
    assert rows.texts() == texts


def test_summary():
    rows = labeled(
        ("Lost card", "cards"),
        ("lost  CARD", "cards"),
        ("No access", "login"),
        ("No access", "cards"),
        ("No access", None),
        ("", "cards"),
        ("", "login"),
        ("Hi", None),
    )
    summary = summarize(rows)
    assert summary.classes == {"cards": 4, "login": 2}
    assert (summary.rows, summary.blanks, summary.duplicates, summary.conflicts) == (8, 2, 3, 1)
    assert summary.lengths == (2, 9, 10, 10)
    assert summary.warnings() == [
        "the list: 3 duplicates of earlier texts.",
        "the list: Conflicting labels for 1 text (rows 3, 4).",
    ]
    for part in ["8 (6 labeled, 2 unlabeled)", "66.7%", "label from 'label'", "rows 6, 7"]:
        assert part in summary.render()


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (["a", "a"], "Every label is 'a'"),
        (["positive"] * 10 + ["postive"], "Only one row has the label 'postive'"),
    ],
)
def test_suspect_labels_are_warned_of(labels, warning):
    (only,) = summarize(labeled(*enumerate(labels))).warnings()
    assert warning in only


@pytest.mark.parametrize("texts", [[], [""], ["one", "two"]])
def test_a_clean_or_empty_pool_has_no_warnings(texts):
    summary = summarize(read(texts))
    assert summary.warnings() == []
    assert f"{len(texts)} unlabeled" in summary.render()


def test_overlap():
    assert (
        overlap(read(["One text", "two", ""]), read(["one  text", "One text", "new", ""])).sum()
        == 2
    )
    assert (
        overlap(read([("a b", "c")]), read([("a", "b c"), ("c", "a b"), ("A b", "c")])).sum() == 1
    )
