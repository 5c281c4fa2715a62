import pytest

from jaxst.data import tables
from jaxst.data.votes import count_votes, voted_classes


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
    assert voted_classes(pool(cells), ["weak"]) == {"good", "bad"}
