import pytest

from jaxst.config import DataConfig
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
    ],
)
def test_ordinary_classes_pass_even_with_one_row(names):
    assert check_class_names(dict.fromkeys(names, 9) | {names[-1]: 1}, (), "a file") is None
