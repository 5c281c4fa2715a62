import numpy as np
import pytest

from jaxst.data import tables
from jaxst.data.votes import count_votes
from jaxst.task.voted_classes import voted_classes


def pool(cells):
    records = [{"text": f"text {row}", "weak": cell} for row, cell in enumerate(cells)]
    return tables.read(records, extra=["weak"])


def votes(cells, classes=("negative", "positive")):
    return count_votes(None, pool(cells), ["weak"], classes)


def test_a_label_matches_despite_case_spaces_and_punctuation_and_others_are_reported():
    found = votes(
        ["Positive.", " NEGATIVE!", "**positive**", "I cannot tell", "I cannot tell", None]
    )
    assert found.pool[:, 0].tolist() == [[0, 1], [1, 0], [0, 1], [0, 0], [0, 0], [0, 0]]
    assert "2 weak labels named no class" in found.notes[0]
    assert "'I cannot tell' (2)" in found.notes[0]


@pytest.mark.parametrize(
    ("cell", "classes", "expected"),
    [
        ("Sci Tech", ("Sci/Tech", "World"), [1, 0]),
        ("-1", ("0", "1"), [0, 0]),
        ("1.5", ("15", "2"), [0, 0]),
        ("1.0", ("0", "1"), [0, 1]),
        ("c", ("C++", "C#"), [0, 0]),
        ("c#", ("C++", "C#"), [0, 1]),
        ("C++", ("C", "Java"), [0, 0]),
        ("C#", ("C", "Java"), [0, 0]),
        ("**A-**", ("A", "A-"), [0, 1]),
        ("# `Java`", ("C", "Java"), [0, 1]),
        ("1/2", ("12", "1"), [0, 0]),
    ],
)
def test_punctuation_that_carries_meaning_is_kept(cell, classes, expected):
    assert votes([cell], classes).pool[0, 0].tolist() == expected


def test_positions_are_sources_only_in_lists_of_one_length():
    aligned = votes([["positive", None], ["negative", "positive"], None, []])
    assert aligned.sources == ["weak[1]", "weak[2]"]
    assert aligned.pool[:2].tolist() == [[[0, 1], [0, 0]], [[1, 0], [0, 1]]]
    ragged = votes([["positive"], ["negative", "positive", "positive"]])
    assert (ragged.sources, ragged.pool.tolist()) == (["weak"], [[[0, 1]], [[1, 2]]])


def test_without_other_evidence_the_common_values_are_the_classes():
    cells = ["good"] * 60 + ["Good!"] * 9 + ["bad"] * 30 + ["I cannot tell"] * 2 + [None] * 50
    assert voted_classes(pool([*cells, "godo"]), ["weak"]) == {"good": 69, "bad": 30}


@pytest.mark.parametrize(
    "names", [("C", "C++", "C#"), ("A", "A+", "A-", "A*"), ("<=50K", ">50K"), ("कम", "काम")]
)
def test_classes_that_differ_in_a_symbol_or_a_mark_stay_apart(names):
    assert voted_classes(pool(names * 5), ["weak"]) == dict.fromkeys(names, 5)


def test_a_common_refusal_is_no_class_and_a_rare_second_value_is_one():
    cells = ["ham"] * 140 + ["spam"] * 4 + ["Sorry, I can't determine that."] * 30 + ["hma"]
    assert voted_classes(pool(cells), ["weak"]) == {"ham": 140, "spam": 4}


def test_a_few_lists_of_another_length_are_named():
    found = votes([["positive", "negative"]] * 19 + [["positive"]])
    assert found.sources == ["weak"]
    assert "2 votes except on row 20" in found.notes[0]


def test_a_trusted_row_keeps_its_own_votes_and_else_has_its_pool_copys():
    labeled = pool([None, ["positive", "positive"], "positive", None])
    found = count_votes(labeled, pool([["negative", None]] * 3), ["weak"], ["negative", "positive"])
    assert found.sources == ["weak[1]", "weak[2]"]
    assert found.labeled.sum(axis=1).tolist() == [[1, 0], [0, 2], [1, 0], [0, 0]]
    assert "row 3: 'weak' is not a list of 2 votes" in found.notes[0]


def test_training_never_sees_a_constant_source():
    found = votes([["positive", "positive"], ["negative", "positive"]]).for_training(np.arange(2))
    assert found.sum(axis=0).tolist() == [[1, 1], [0, 0]]


def test_a_trusted_files_label_column_gives_no_votes():
    rows = [{"text": "text", "label": "a"}]
    options = tables.ReadOptions(label_column="label")
    assert tables.read(rows, options, labels="required", extra=["label"]).extras == []
