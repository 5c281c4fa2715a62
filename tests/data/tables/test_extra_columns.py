import hashlib

import pytest

from jaxst.data.tables import ReadOptions, concat, read
from jaxst.errors import JaxstError

TEXTS = ["one text", "two texts", "three texts"]


def test_an_empty_list_is_labeled_and_a_blank_is_not():
    rows = read({"text": TEXTS, "label": [["a", "b"], [], None]}, lists=True)
    assert rows.is_multi_label
    assert rows.labeled().label_lists() == [["a", "b"], []]
    assert rows.unlabeled().texts() == TEXTS[2:]
    with pytest.raises(JaxstError, match="row 1: 'label' holds several labels"):
        rows.with_one_label()


def test_ids_and_dropped_lists_leave_the_first_releases_digest():
    source = {"id": [7, 8, 9], "text": TEXTS, "label": [["a"], [], None]}
    rows = read(source, lists=True, ids=True)
    assert not rows.is_multi_label
    content = b'["one text", "a"]["two texts", null]["three texts", null]'
    assert rows.with_one_label().digest() == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize(
    ("cell", "votes"),
    [
        ("a", ["a"]),
        (" ", None),
        ("-", None),
        (["a", None, "a"], ["a", None, "a"]),
        ('[null, "b", "-"]', [None, "b", None]),
        ("['nan', nan, None]", ["nan", None, None]),
        ("['a' None 'b']", ["a", None, "b"]),
        ("[ 1. nan  0.]", ["1", None, "0"]),
        ("a;;b", ["a", None, "b"]),
    ],
)
def test_an_extra_column_keeps_each_vote_in_place(cell, votes):
    options = ReadOptions(no_label="-", label_separator=";")
    rows = read([{"text": "a text", "Label": cell}], options, extra=["label", "absent"])
    assert (rows.extras, rows.extra("label"), rows.labels()) == (["label"], [votes], [None])


def test_extra_columns_and_ids_follow_their_rows():
    columns = {"Ticket no": ["T1", "T2", "T3"], "text": TEXTS, "r1": [1, 0, 1], "r2": [0, 1, 0]}
    rows = read(
        columns | {"kind": ["a", None, "a"]}, labels="required", extra=["r1", "r2"], ids=True
    )
    pool = concat([read(["a bare text"], extra=["r1"], ids=True), rows.unlabeled()])
    assert (pool.id_column, pool.ids()) == ("Ticket no", [None, "T2"])
    assert pool.extra("r1") == [None, ["0"]]
    assert read(columns, extra=["r1"]).digest() != read(columns, extra=["r2"]).digest()


def test_a_column_with_repeats_is_no_id():
    assert read({"user_id": [1, 1, 2], "text": TEXTS}, ids=True).ids() == [None] * 3
