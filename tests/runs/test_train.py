"""Whole runs on tiny models."""

import json
import pickle

import datasets
import jax
import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import f1_score

import jaxst
from jaxst import JaxstError
from jaxst.methods import Nest
from tests import toy

PROBES = toy.texts(toy.rows(12, seed=9))


def train(task, **changes):
    return jaxst.train(task["config"], **(task["rows"] | changes))


def test_a_run_learns_and_fills_its_folder(finished, task):
    folder, run = finished
    assert {"config.yaml", "run.json", "model", "checkpoints", "metrics.json", "log.jsonl"} <= {
        entry.name for entry in folder.iterdir()
    }
    assert json.loads((folder / "metrics.json").read_text()) == run.metrics
    assert (run.metrics["devices"], run.metrics["resumed_from_step"]) == (jax.device_count(), 0)
    assert [summary.get("chosen") for summary in run.metrics["rounds"]] == [None, 42, 42]

    texts, truth = zip(*task["rows"]["test"], strict=True)
    predicted = jaxst.load(folder).predict(texts)
    assert run.metrics["test"]["accuracy"] == np.mean(np.array(predicted) == truth) > 0.7
    assert run.metrics["test"]["macro_f1"] == f1_score(truth, predicted, average="macro")
    assert run.model.evaluate(task["rows"]["test"]) == run.metrics["test"]


def test_the_folder_records_what_was_run(finished):
    folder, _ = finished
    resolved = yaml.safe_load((folder / "config.yaml").read_text())
    assert (resolved["method"], list(resolved["classes"])) == ("nest", list(toy.TOPICS))
    assert resolved["optimizer"]["head_learning_rate"] == 0.01
    record = json.loads((folder / "run.json").read_text())
    assert record["versions"]["jax"] == jax.__version__
    assert set(record["data"]) == {"labeled", "unlabeled", "test"}


def test_test_rows_never_influence_training(finished, task, tmp_path):
    longer = [(f"{text} {text} {text}", "fruit") for text, _ in toy.rows(9, seed=8)]
    for name, test in (("none", None), ("other", longer)):
        train(task, test=test, out=tmp_path / name)
        np.testing.assert_array_equal(toy.weights(tmp_path / name), toy.weights(finished[0]))


def test_supervised_is_where_self_training_starts(finished, task):
    run = train(task, method="supervised")
    assert run.metrics["test"] == finished[1].metrics["start"]
    assert run.metrics["rounds"] == finished[1].metrics["rounds"][:1]
    assert run.metrics["rows"]["unlabeled"] == 0


def test_every_kind_of_source_gives_the_same_model(finished, task, task_files, tmp_path):
    data = task["rows"]
    frame = pd.DataFrame(data["labeled"], columns=["sentence", "category"])
    pool = datasets.Dataset.from_dict({"text": data["unlabeled"]})
    both = toy.write_csv(
        tmp_path / "both.csv", [*data["labeled"], *((text, "") for text in data["unlabeled"])]
    )
    expected = finished[1].model.predict_proba(PROBES)
    for sources in (
        {"labeled": frame, "unlabeled": pool},
        {"labeled": task_files["labeled"], "unlabeled": task_files["unlabeled"]},
        {"labeled": both},
        {"unlabeled": both},
        {"labeled": both, "unlabeled": both},
    ):
        run = jaxst.train(task["config"], **sources)
        np.testing.assert_array_equal(run.model.predict_proba(PROBES), expected)


def test_labels_in_the_pool_are_not_used(finished, task):
    run = train(task, unlabeled=pd.DataFrame(toy.rows(101, 1), columns=["text", "label"]))
    assert run.metrics["rounds"] == finished[1].metrics["rounds"]


def test_a_method_object_is_the_same_as_its_settings(finished, task):
    settings = dict(task["config"])
    method = Nest(**settings.pop("nest"))
    run = jaxst.train(settings, **task["rows"], method=method)
    assert run.metrics["rounds"] == finished[1].metrics["rounds"]


def test_predictions_keep_their_order_whatever_shares_their_row(finished):
    model = finished[1].model
    together = model.predict_proba([*PROBES[:6], " ", *PROBES[6:]])
    alone = np.concatenate([model.predict_proba([text]) for text in PROBES])
    np.testing.assert_allclose(np.delete(together, 6, axis=0), alone, atol=1e-5)
    assert np.isnan(together[6]).all()
    assert model.predict(["", PROBES[0]]) == [None, model.classes[alone[0].argmax()]]
    assert model.predict_proba([]).shape == (0, 3)


def test_a_model_survives_saving_and_pickling(finished, tmp_path):
    model = finished[1].model
    expected = model.predict_proba(PROBES)
    model.save(tmp_path / "copy")
    for copy in (jaxst.load(tmp_path / "copy"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(PROBES), expected)
    with pytest.raises(JaxstError, match="not empty"):
        model.save(tmp_path / "copy")


def test_a_saved_model_starts_a_later_run_in_any_class_order(finished, task):
    classes = ["weather", "fruit", "sport"]
    run = train(task, model=finished[0] / "model", classes=classes, method="zero-shot")
    expected = finished[1].model.predict_proba(PROBES)[:, [2, 0, 1]]
    assert run.model.classes == classes
    np.testing.assert_allclose(run.model.predict_proba(PROBES), expected, atol=1e-6)


def test_a_saved_model_brings_its_classes(finished):
    assert jaxst.train(method="zero-shot", model=finished[0] / "model").model.classes == [
        *toy.TOPICS
    ]


def test_the_log_and_the_callback_get_the_same_events(task, tmp_path):
    events = []
    run = train(task, out=tmp_path, callback=events.append)
    assert [json.loads(line) for line in (tmp_path / "log.jsonl").open()] == events
    steps = [event["step"] for event in events if event["event"] == "step"]
    assert steps == list(range(1, run.metrics["steps"] + 1))
    assert events[-1]["test"] == run.metrics["test"]


def test_tensorboard_gets_the_losses(task, tmp_path):
    train(task, out=tmp_path, log={"tensorboard": True})
    [file] = (tmp_path / "tensorboard").iterdir()
    assert b"step/loss" in file.read_bytes()


def test_train_reports_what_may_spoil_a_run(task, capsys):
    data = task["rows"]
    changes = {
        "labeled": [*data["labeled"], (data["labeled"][0][0], "sport"), (" ", "fruit")],
        "test": data["test"] + data["labeled"][:2],
        "data": {"max_length": 12},
        "method": "supervised",
        "finetune": {"steps": 0},
    }
    run = train(task, **changes, log={"progress": True})
    printed = capsys.readouterr()
    assert printed.out == ""
    for expected in (
        "leaves out 3 labeled rows",
        "truncated to 12 tokens",
        "row 23",
        "duplicate",
        "under nest have no effect",
    ):
        assert expected in printed.err
    assert 0 < run.metrics["truncated"]["test"] < 1
    train(task, **changes)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labeled": [("a", "fruit"), ("b", "fruit")]}, "only one class"),
        ({"unlabeled": None}, "pool is empty"),
        ({"unlabeled": ["", " "]}, "has no texts"),
        ({"test": [("a", "fruits")]}, "label 'fruits'.*Did you mean 'fruit'"),
        ({"test": [("a", 1)]}, "has numbers as labels"),
        ({"method_options": {"k": 1}}, "Use the section nest"),
        ({"method": Nest(), "nest": {"k": 1}}, "on the method object"),
        ({"classes": ["fruit", "sport"]}, "label 'weather'"),
        ({"classes": ["fruit", "Fruit", "sport"]}, "differ only in case"),
        ({"labeled": None, "method": "nest"}, "needs labeled rows"),
        ({"labeled": None, "method": "auto"}, "There are no classes"),
        ({"unlabeled": [("a", "b")]}, "has pairs of texts"),
        ({"nest": {"k": 0}}, "nest.k is 0"),
        ({"methd": "st"}, "Did you mean 'method'"),
        ({"method": "nowhere.py:Method"}, "no Python file"),
        ({}, "There is no folder"),
    ],
)
def test_mistakes_are_refused_before_the_model_loads(task, tmp_path, changes, message):
    with pytest.raises(JaxstError, match=message):
        train(task, **changes, model=tmp_path / "missing", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": [*toy.TOPICS, "music"]}, "'music' has no labeled rows"),
        (
            {"labeled": None, "classes": list(toy.TOPICS), "method": "gnc"},
            "not an entailment model",
        ),
        ({"data": {"max_length": 999}}, "at most 128 tokens"),
        ({"optimizer": {"freeze_layers": 3}}, "has only 1"),
        ({"compute": {"fsdp": 7}}, "does not divide"),
    ],
)
def test_settings_that_do_not_suit_the_model_are_refused(task, tmp_path, changes, message):
    with pytest.raises(JaxstError, match=message):
        train(task, **changes, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("texts", "message"), [("one text", "Pass a list"), ([("a", "b")], "takes single texts")]
)
def test_predict_explains_the_wrong_kind_of_input(finished, texts, message):
    with pytest.raises(JaxstError, match=message):
        finished[1].model.predict(texts)
