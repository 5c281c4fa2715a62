import types

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

from jaxst import JaxstError, TextClassifier, estimator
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
    unfitted = TextClassifier(config=task["config"] | {"compute": {"packing": False}})
    assert clone(unfitted).get_params() == unfitted.get_params()
    y = np.array([NUMBERS[label] for label in labels] + [-1] * 101)
    assert cross_val_score(unfitted, texts, y, cv=2, error_score="raise").mean() > 0.5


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


@pytest.fixture
def runs(monkeypatch):
    """Replaces training with a model that goes by a text's last word, and records each call."""
    calls = []

    def train(config, **arguments):
        calls.append(arguments)
        classes = list(arguments["classes"])
        rows = arguments["labeled"]
        by_word = {row["text"].split()[-1]: classes.index(row["label"]) for row in rows}

        def predict_proba(texts):
            return np.eye(len(classes))[[by_word.get(text.split()[-1], 0) for text in texts]]

        model = types.SimpleNamespace(predict_proba=predict_proba, multi_label=False)
        return types.SimpleNamespace(model=model, metrics={})

    monkeypatch.setattr(estimator, "train", train)
    return calls


TEXTS = ["so good", "so bad", "so what"] * 8


@pytest.mark.parametrize(
    ("y", "cv"),
    [
        ([3, 7, -1], 2),
        ([3, 7, None], 2),
        (np.array(["a", "b", -1]), 2),
        (["a", "b", None], KFold(2)),
    ],
)
@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_cross_validation_ignores_unlabeled_rows(runs, y, cv):
    y = list(y) * 8
    assert cross_val_score(TextClassifier(), TEXTS, y, cv=cv, error_score="raise").tolist() == [
        1,
        1,
    ]
    assert cross_val_predict(TextClassifier(), TEXTS, y, cv=cv).tolist()[:3] == [y[0], y[1], y[0]]
    for classes in (None, y[:2]):
        unfitted = TextClassifier(classes=classes)
        probabilities = cross_val_predict(unfitted, TEXTS, y, cv=cv, method="predict_proba")
        assert probabilities.any(axis=0).sum() == 2
    assert all(len(run["classes"]) == 2 for run in runs)
    assert all(run["unlabeled"] == [{"text": "so what"}] * 4 for run in runs)


def test_minus_one_is_a_class_only_if_it_is_listed(runs, recwarn):
    y = [1, 0, -1] * 8
    fitted = TextClassifier(classes=[-1, 0, 1]).fit(TEXTS, y)
    assert fitted.predict(TEXTS).tolist() == y
    assert fitted.score(TEXTS, [1, 0, -1] * 4 + [-1] * 12) == 16 / 24
    assert list(TextClassifier(classes=[0, 1]).fit(TEXTS, y).classes_) == [0, 1]
    assert not recwarn
    with pytest.raises(JaxstError, match=r"'-1' may be a class.*classes=.*no_label"):
        TextClassifier().fit(TEXTS, y)
    assert list(TextClassifier(config={"no_label": -1}).fit(TEXTS, y).classes_) == [0, 1]
    with pytest.warns(UserWarning, match=r"classes=\[-1, 0, 1\]"):
        assert list(TextClassifier().fit(TEXTS, y[:6] + [-1] * 18).classes_) == [0, 1]


@pytest.mark.parametrize("mark", ["N/A", "NO_LABEL", "-", -100])
def test_other_marks_in_y_are_unlabeled_too(runs, mark):
    y = ["good", "bad", mark] * 8
    fitted = TextClassifier().fit(TEXTS, y)
    assert (list(fitted.classes_), len(runs[0]["unlabeled"])) == (["bad", "good"], 8)
    assert fitted.score(TEXTS, y) == 1


def test_a_second_text_column_is_joined_or_warned_of(runs):
    frame, y = pd.DataFrame({"title": "Hello", "text": TEXTS}), [3, 7, -1] * 8
    with pytest.warns(UserWarning, match=r"not used: 'title'.*data\.text_column"):
        TextClassifier().fit(frame, y)
    fitted = TextClassifier(config={"data.text_column": ["text", "title"]}).fit(frame, [3, 7] * 12)
    assert runs[-1]["labeled"][0] == {"text": "so good Hello", "label": "3"}
    assert fitted.predict(frame[:1]).tolist() == [7]


def test_misuse_is_explained():
    with pytest.raises(NotFittedError):
        TextClassifier().predict(["a"])
    with pytest.raises(JaxstError, match="X has 2 rows and y has 1"):
        TextClassifier().fit(["a", "b"], [0])
