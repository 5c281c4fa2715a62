import numpy as np
import pytest

from jaxst.data.tables import MAX_CLASSES, MAX_TEXT_CHARS, ReadOptions, label_key, read
from jaxst.errors import JaxstError


@pytest.mark.parametrize(
    "spellings",
    [
        ["not good", " Not  GOOD ", "not\xa0good", "not good.", "\uff4eot good"],
        [1, 1.0, "1", "1.0", "+1", "1E+00", np.int8(1), np.float32(1)],
        [True, "TRUE", "true", np.True_],
        ["café", "cafe\u0301"],
    ],
)
def test_spellings_of_one_label(spellings):
    assert len(set(map(label_key, spellings))) == 1


def test_labels_that_stay_apart():
    labels = ["1", "-1", "01", "1.5", "1.50", "true", "c", "c++", "c#", "1e5", "100000", "na"]
    assert len(set(map(label_key, labels))) == len(labels)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["spam", "Spam", " Spam", "Ham"], ["Spam", "Spam", "Spam", "Ham"]),
        (["SPAM", "spam", "ham"], ["spam", "spam", "ham"]),
        ([1.0, 5, "5.0", -1], ["1", "5", "5", None]),
        ([True, "FALSE"], ["true", "false"]),
        (["b", None, float("nan"), " ", [], ["a"]], ["b", None, None, None, None, "a"]),
    ],
)
def test_each_label_has_one_form(given, expected):
    assert read([("a text", label) for label in given], labels="required").labels() == expected


def test_several_labels_for_a_text_are_refused():
    with pytest.raises(JaxstError, match=r"row 2.*only one label"):
        read([{"text": "a", "label": ["x"]}, {"text": "b", "label": ["x", "y"]}])


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ('["a", "b"]', {}, ["a", "b"]),
        ("['a', \"it's\"]", {}, ["a", "it's"]),
        ("['a' 'b c'\n 'd']", {}, ["a", "b c", "d"]),
        ("('a', 'b')", {}, ["a", "b"]),
        ("{'b', 'a'}", {}, ["a", "b"]),
        ("[np.str_('a'), np.str_('b')]", {}, ["a", "b"]),
        ("['a', 'A']", {}, ["a"]),
        ("[]", {}, []),
        ("[urgent]", {}, ["[urgent]"]),
        ("[2, 5]", {"label_separator": "none"}, ["[2, 5]"]),
        ("a; b;", {}, ["a; b;"]),
        ("a; b;", {"label_separator": ";"}, ["a", "b"]),
        ("a|-", {"label_separator": "pipe", "no_label": "-"}, ["a"]),
        ("n/a", {"label_separator": "/", "no_label": "N/A"}, None),
        (-1.0, {"no_label": -1}, None),
        ("na", {"no_label": "-1,NA"}, None),
    ],
)
def test_the_labels_in_a_cell(cell, options, expected):
    rows = read([{"text": "a text", "label": cell}], ReadOptions(**options), lists=True)
    assert rows.label_lists() == [expected]


def test_lists_share_their_spellings_with_single_labels():
    rows = read({"text": list("abc"), "label": ["Spam", "Spam", ["spam", "Ham"]]}, lists=True)
    assert rows.label_lists() == [["Spam"], ["Spam"], ["Spam", "Ham"]]
    assert rows.label_counts() == {"Spam": 3, "Ham": 1}


def test_the_limit_on_classes():
    rows = [("a text", index) for index in range(MAX_CLASSES)]
    assert len(read([*rows, ("a text", None)], labels="required")) == MAX_CLASSES + 1
    with pytest.raises(JaxstError, match=r"limit.*--label-column"):
        read([*rows, ("a text", "one more")], labels="required")


def test_the_limit_on_a_text(save):
    text = "x" * MAX_TEXT_CHARS
    assert read(save(f"text,label\n{text},a\n")).texts() == [text]
    with pytest.raises(JaxstError, match=r"row 2.*limit"):
        read(save(f"text,label\nshort,a\n{text}x,a\n"))


def test_labels_that_differ_in_punctuation_are_one_unless_both_are_known():
    source = [("a text", label) for label in ["lost card", "lost_card", "lost_card", ":)", ":("]]
    assert read(source, labels="required").labels() == ["lost_card"] * 3 + [":)", ":("]
    assert read(source, labels="required", classes=["lost card"]).labels()[2] == "lost card"
    both = read(source, labels="required", classes=["lost card", "lost_card"])
    assert both.labels()[:2] == ["lost card", "lost_card"]
