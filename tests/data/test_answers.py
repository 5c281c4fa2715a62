import time

import pytest

from jaxst.data.answers import ClassFinder
from jaxst.data.tables import MAX_CLASSES, read
from jaxst.task.voted_classes import voted_classes

CLASSES = ["refund", "login", "lost_card", "card", "other"]
WRAPPED = [
    "Label: refund",
    "**Category:** refund.",
    "**Answer**: `refund`",
    "**Label: refund**",
    '"refund".',
    "\u201crefund\u201d",
    "*refund*",
    "The category is refund.",
    "```\nrefund\n```",
    "```refund```",
    '{"label": "refund", "reason": "not a login"}',
    "{'queue': 'refund'}",
    'Here you go:\n```json\n{"result": {"category": "refund"}}\n```',
    "<think>\nA login? No.\n</think>\n\nrefund",
    "A login? No.</think>**refund**",
    "<answer>refund</answer>",
    "Label: refund\nReason: it is not about a login.",
    "Reasoning: no login is involved.\nFinal answer: refund",
]


def read_as(column, cells, **arguments):
    records = [{"text": f"text {row}", column: cell} for row, cell in enumerate(cells)]
    return read(records, lists=True, extra=["weak"], **arguments)


@pytest.mark.parametrize("answer", WRAPPED)
def test_a_wrapped_class_comes_out_clean_in_labels_votes_and_replies(answer):
    assert ClassFinder(CLASSES)(answer) == 0
    assert read_as("label", [answer, "login"]).labels() == ["refund", "login"]
    assert list(voted_classes(read_as("weak", [answer, "login"]), ["weak"])) == ["refund", "login"]


@pytest.mark.parametrize(
    ("answer", "name"),
    [
        ("The customer wants a Refund.", "refund"),
        ("I would say lost card", "lost_card"),
        ("It is a refund because the parcel did not come.", "refund"),
        ("The code never came, so this is a login issue.", "login"),
        ("Like other such tickets, it is a refund.", "refund"),
        ("refund\n\nThe parcel did not come.", "refund"),
        ('["login"]', "login"),
        ("Label: refund\nLabel: login", None),
        ("This is not a refund.", None),
        ("This isn\u2019t a login problem.", None),
        ("A refund does not apply here.", None),
        ("non-refund", None),
        ("Anything but a refund.", None),
        ("Refund? Hardly.", None),
        ("refund or login", None),
        ("It is a refund, not a login.", None),
        ('{"labels": ["refund", "login"]}', None),
        ('{"refund": false, "sure": true}', None),
        ("<think>It may be a refund", None),
        ("It was refunded.", None),
    ],
)
def test_a_sentence_counts_if_it_names_one_class_and_does_not_deny_it(answer, name):
    assert ClassFinder(CLASSES)(answer) == (name and CLASSES.index(name))


@pytest.mark.parametrize(
    ("classes", "answer", "number"),
    [
        (["yes", "no"], "No, it is not a complaint.", 1),
        (["yes", "no"], "There is no way to tell.", None),
        (["yes", "no"], "NO_LABEL", None),
        (["spam", "not spam"], "This is not spam.", 1),
        (["1", "5"], "I give it 1.5", None),
        (["Class: A", "A"], "**Class: A**", 0),
    ],
)
def test_classes_that_are_ordinary_words(classes, answer, number):
    assert ClassFinder(classes)(answer) == number


def test_sentences_among_labels():
    cells = ["refund", "Refund", "login", "It is about a refund.", "This is not a login."]
    assert read_as("label", cells).labels() == ["refund", "refund", "login", "refund", None]
    assert read_as("label", cells[3:], classes=CLASSES).labels() == ["refund", None]
    assert list(voted_classes(read_as("weak", cells * 9), ["weak"])) == ["refund", "login"]


@pytest.mark.parametrize(
    "names",
    [
        ["Credit card", "Credit card or prepaid card", "positive", "very positive"],
        ["*", "**", "***"],
        ["type: bug", "type: feature", "[urgent]", "__init__"],
        ["The parcel did not arrive.", "I have other problems.", "Other"],
    ],
)
def test_class_names_stay_as_typed(names):
    assert read_as("label", names).labels() == names


def test_a_known_class_is_never_unwrapped():
    names = ["**a**", "Label: b", "a"]
    assert read_as("label", names, classes=names).labels() == names


def test_thoughts_do_not_count_towards_the_limit_on_classes():
    cells = [f"<think>{row}</think> a" for row in range(MAX_CLASSES + 1)]
    assert list(read_as("label", cells).label_counts()) == ["a"]


@pytest.mark.parametrize("piece", ["*", "`", "a. ", "\n", "```a ", "<a>", " ", "Label: ", '"'])
def test_a_long_answer_takes_linear_time(piece):
    began = time.process_time()
    assert ClassFinder(CLASSES)("x" + piece * 20_000 + "x") is None
    assert time.process_time() - began < 3
