import shlex

import pytest

from jaxst.config import DataConfig, parse
from jaxst.errors import JaxstError
from jaxst.task.classes import check_class_names
from jaxst.task.inputs import read_inputs


@pytest.mark.parametrize(
    ("odd", "advice"),
    [
        *((f"cards{mark}login", f"--label-separator '{mark}'") for mark in ",;|#+/"),
        ("cards, other", "--label-separator ','"),
        ('{"queue": "cards", "id": 3}', "JSON"),
        ("[cards, login]", "JSON, a list"),
        ("Label", "header"),
        ("loginn", "a typo for 'login'"),
    ],
)
def test_a_label_that_suggests_a_misread_is_refused_unless_it_is_a_known_class(odd, advice):
    labeled = [(f"text {row}", label) for row, label in enumerate(["cards", "login"] * 4 + [odd])]
    with pytest.raises(JaxstError, match="--classes") as refusal:
        read_inputs(None, labeled, None, DataConfig())
    assert advice in str(refusal.value)
    inputs = read_inputs(None, labeled, None, DataConfig(), classes=["cards", "login", odd])
    assert inputs.labeled.labels()[-1] == odd


@pytest.mark.parametrize(
    "names",
    [
        ["Sci/Tech", "World", "Business"],
        ["positive", "negative", "very positive"],
        ["C", "C#", "C++"],
        ["class_10", "class_11", "class_1"],
        ["relevant", "irrelevant"],
        ["Grade A", "Grade B", "Grade C"],
    ],
)
def test_ordinary_classes_pass_even_with_one_row(names):
    assert check_class_names(dict.fromkeys(names, 9) | {names[-1]: 1}, (), "a file") is None


def labeled_as(names):
    return [(f"text {row}", name) for row, name in enumerate(names * 4)]


@pytest.mark.parametrize(
    "names",
    [
        ["Yes, definitely", "Yes, somewhat", "No"],
        ["Billing|Refund", "Billing|Invoice"],
        ["none", "age >= 65", "Food, Drink"],
        ["NA", "Europe", "Asia"],
        ["billing", "login", "Unassigned"],
        ["Agree", "Disagree", "Don't know"],
    ],
)
def test_the_classes_that_a_refusal_spells_out_are_accepted(names):
    with pytest.raises(JaxstError) as refusal:
        read_inputs(None, labeled_as(names), None, DataConfig())
    flag = str(refusal.value).partition("--classes ")[2].partition(". If")[0].removesuffix(".")
    classes = parse({"classes": shlex.split(flag)[0]}).named_classes
    inputs = read_inputs(None, labeled_as(names), None, DataConfig(), classes=classes)
    assert classes == list(inputs.labeled.label_counts()) == names


def test_a_name_that_holds_the_word_reason_stays_whole():
    names = ["Cancel reason: price", "Cancel reason: quality", "Low confidence: retry"]
    inputs = read_inputs(None, labeled_as(names), None, DataConfig())
    assert list(inputs.labeled.label_counts()) == names


def test_a_note_says_that_labels_were_unwrapped():
    inputs = read_inputs(None, labeled_as(["Topic: a", "Topic: b"]), None, DataConfig())
    assert "Read the label 'Topic: a' as 'a'" in inputs.notes[0]
