import pytest

from jaxst.data.tables import ReadOptions, read
from jaxst.data.votes import count_votes
from jaxst.errors import JaxstError
from jaxst.task.voted_classes import voted_classes

MARKS = [-1, "-1.0", "NA", "n/a", "#N/A", "-", "?", "NaN", "NULL", "<NA>", "-999", "ABSTAIN"]
MARKS += ["NO_LABEL", "NOT_PARSABLE", "(no label)", "unlabeled", "Label: N/A"]
DOUBTFUL = [[0, 1, -1], [1, -1], [-2, 2, -1], ["low", "high", "None"], ["EU", "APAC", "NA"]]


def rows(cells, column="label", classes=(), **options):
    records = [{"text": f"text {row}", column: cell} for row, cell in enumerate(cells)]
    return read(records, ReadOptions(**options), lists=True, extra=["weak"], classes=classes)


@pytest.mark.parametrize("mark", MARKS)
def test_a_mark_is_no_label_and_no_vote(mark):
    cells = ["cards", "login", *[mark] * 50]
    labeled, pool = rows(cells), rows(cells, "weak")
    assert labeled.labels() == ["cards", "login", *[None] * 50]
    assert "as no label" in labeled.notes[-1]
    assert voted_classes(pool, ["weak"]) == {"cards": 1, "login": 1}
    assert count_votes(None, pool, ["weak"], ["cards", "login"]).pool.sum() == 2


def test_a_mark_leaves_a_list():
    found = rows([["a", "N/A"], ["N/A"], [], ["a", "b"]])
    assert found.label_lists() == [["a"], None, [], ["a", "b"]]
    assert found.labels() == ["a", None, None, None]


@pytest.mark.parametrize("cells", DOUBTFUL)
def test_a_mark_that_may_be_a_class_is_refused_with_both_fixes(cells):
    names = list(map(str, cells))
    fixes = f"--classes {','.join(names)}.*--no-label {names[-1]}"
    with pytest.raises(JaxstError, match=fixes):
        rows(cells)
    with pytest.raises(JaxstError, match=fixes):
        voted_classes(rows(cells, "weak"), ["weak"])
    assert rows(cells, classes=names).labels() == rows(cells, clean=False).labels() == names
    assert rows(cells, no_label=names[-1]).labels() == [*names[:-1], None]


def test_the_classes_settle_a_doubt():
    assert rows([0, 1, -1], classes=["0", "1"]).labels() == ["0", "1", None]
    with pytest.raises(JaxstError, match="--classes a,b,none"):
        rows(["a", "none"], classes=["a", "b"])
    assert rows(["a", "b", "none"], classes=["none"]).labels() == ["a", "b", "none"]
    assert "none" in voted_classes(rows(["a", "b", "none"], "weak"), ["weak"], none_class="none")


@pytest.mark.parametrize(
    "cells", [["+", "-"], ["++", "+", "0", "-", "--"], ["no", "not spam", "other", "no_relation"]]
)
def test_classes_that_only_resemble_marks(cells):
    assert rows(cells).labels() == list(voted_classes(rows(cells, "weak"), ["weak"])) == cells
