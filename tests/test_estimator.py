import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from jaxst import JaxstError, TextClassifier
from tests import toy

NUMBERS = {"fruit": 2, "sport": 10, "weather": 30}


@pytest.fixture
def partly_labeled(task):
    data = task["rows"]
    return toy.texts(data["labeled"]) + data["unlabeled"], [label for _, label in data["labeled"]]


@pytest.mark.parametrize(
    ("names", "missing", "wrap"),
    [(NUMBERS, -1, np.array), (NUMBERS, np.nan, pd.Series), ({}, None, list), ({}, -1, np.array)],
)
def test_fit_is_train_with_the_classes_of_y(task, finished, partly_labeled, names, missing, wrap):
    texts, labels = partly_labeled
    y = [names.get(label, label) for label in labels] + [missing] * 101
    fitted = TextClassifier(config=task["config"]).fit(wrap(texts), wrap(y))
    assert list(fitted.classes_) == [names.get(name, name) for name in toy.TOPICS]
    probabilities = fitted.predict_proba(texts[:9])
    np.testing.assert_array_equal(probabilities, finished[1].model.predict_proba(texts[:9]))
    assert list(fitted.predict(texts[:9])) == y[:9]
    assert fitted.score(texts, wrap(y)) == np.mean(fitted.predict(texts[:21]) == y[:21])


def test_it_survives_clone_and_cross_validation(task, partly_labeled):
    texts, labels = partly_labeled
    # Unpacked, both folds have the same shapes, and compile once.
    estimator = TextClassifier(config=task["config"] | {"compute": {"packing": False}})
    assert clone(estimator).get_params() == estimator.get_params()
    y = np.array([NUMBERS[label] for label in labels] + [-1] * 101)
    assert cross_val_score(estimator, texts, y, cv=2, error_score="raise").mean() > 0.5


def test_parameters_reach_the_run(task, checkpoint):
    texts, labels = zip(*task["rows"]["labeled"], strict=True)
    config = task["config"] | {"method": "auto"}
    fits = [TextClassifier(config=config, random_state=s).fit(texts, labels) for s in (0, 1)]
    assert fits[0].metrics_["method"] == "supervised"
    assert fits[0].metrics_["rounds"] != fits[1].metrics_["rounds"]
    teacher = TextClassifier("zero-shot", checkpoint("bert-nli"), {7: "golf", 3: "rain"}).fit(texts)
    assert list(teacher.classes_) == [3, 7]
    assert teacher.predict_proba([" "]).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (NUMBERS, {"30": "c", "2": "a", "10": "b"}),
        ({}, ["Fruit", "Sport", "Weather"]),
        (NUMBERS, "2,10,30"),
    ],
)
def test_given_classes_take_their_spelling_and_type_from_y(task, names, classes):
    texts, labels = zip(*task["rows"]["labeled"], strict=True)
    y = [names.get(label, label) for label in labels]
    fitted = TextClassifier("supervised", classes=classes, config=task["config"]).fit(texts, y)
    assert list(fitted.classes_) == sorted(set(y))
    assert fitted.score(texts, y) == 1


def test_misuse_is_explained():
    with pytest.raises(NotFittedError):
        TextClassifier().predict(["a"])
    with pytest.raises(JaxstError, match="X has 2 rows and y has 1"):
        TextClassifier().fit(["a", "b"], [0])
