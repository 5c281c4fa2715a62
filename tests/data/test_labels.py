import numpy as np
import pytest

from jaxst.data.tables import MAX_CLASSES, MAX_TEXT_CHARS, label_key, read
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
        ([1.0, 5, "5.0", -1], ["1", "5", "5", "-1"]),
        ([True, "FALSE"], ["true", "false"]),
        (["None", None, float("nan"), " ", [], ["a"]], ["None", None, None, None, None, "a"]),
    ],
)
def test_each_label_has_one_form(given, expected):
    assert read([("a text", label) for label in given], labels="required").labels() == expected


def test_several_labels_for_a_text_are_refused():
    with pytest.raises(JaxstError, match=r"row 2.*only one label"):
        read([{"text": "a", "label": ["x"]}, {"text": "b", "label": ["x", "y"]}])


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
