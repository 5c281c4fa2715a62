"""What earlier releases stored still opens whole."""

import csv
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import jaxst
from jaxst import cli
from jaxst.experiments import folder as experiments
from jaxst.methods import Auto
from jaxst.models import load_pretrained
from jaxst.store import folder as runs
from jaxst.store import saved_model
from jaxst.training import checkpoints
from tests import toy
from tests.resuming import interrupt
from tests.stored.make import NLI, PROBES

LATER_DEFAULTS = {"auto.k": 3, "gnc.alpha": 1.5, "optimizer.weight_decay": 0.5, "seed": 7}
NEWEST = max(module.FORMAT for module in (experiments, runs, saved_model, checkpoints))


@pytest.fixture(params=range(1, NEWEST + 1), autouse=True)
def _unpacked(request, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)


def expected(name):
    return json.loads(Path("expected.json").read_text())[name]


@pytest.mark.parametrize("name", ["finished", "entailment", "pretrained"])
def test_a_model_predicts_as_it_did(name):
    texts = [row[:2] for row in NLI] if name == "pretrained" else PROBES
    np.testing.assert_allclose(jaxst.load(name).predict_proba(texts), expected(name), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pickled_estimator_predicts_as_it_did():
    estimator = pickle.loads(Path("estimator.pickle").read_bytes())
    np.testing.assert_allclose(estimator.predict_proba(PROBES), expected("estimator"), atol=1e-4)


def test_a_finished_run_is_recognised_and_left_alone(change_defaults):
    change_defaults(LATER_DEFAULTS)
    before = toy.snapshot("finished")
    for config in ("config.yaml", "finished/config.yaml"):
        assert jaxst.train(config, out="finished").metrics["method"] == "auto"
    assert toy.snapshot("finished") == before


@pytest.mark.parametrize("_unpacked", [1], indirect=True)
def test_an_interrupted_run_of_the_first_recipe_goes_on_from_its_weights(monkeypatch):
    def query(params):
        return np.array(params["layer_0"]["attention"]["query"]["kernel"])

    starts, review = [], Auto.review

    def spy(self, state, task, round, evidence, params):
        starts.append(query(params))
        return review(self, state, task, round, evidence, params)

    monkeypatch.setattr(Auto, "review", spy)
    interrupt("config.yaml", "interrupted", 21)  # The migration must outlast a second stop.
    run = jaxst.train("config.yaml", out="interrupted")
    assert any("goes on from its saved weights" in note for note in run.metrics["warnings"])
    assert run.metrics["steps"] == 19 + run.metrics["rounds"][1]["steps"]
    assert np.abs(starts[0] - query(load_pretrained("sentence").params)).max() > 1e-4
    # Today's labeler gives other pseudo-labels, so the model is compared by its accuracy.
    then = json.loads(Path("finished/metrics.json").read_text())["test"]["accuracy"]
    assert run.metrics["test"]["accuracy"] > then - 0.05


@pytest.mark.parametrize("_unpacked", range(2, NEWEST + 1), indirect=True)
def test_an_interrupted_run_ends_where_the_whole_one_did():
    run = jaxst.train("config.yaml", out="interrupted")
    assert run.metrics["resumed_from_step"] == run.metrics["rounds"][0]["steps"] + 1
    whole = json.loads(Path("finished/metrics.json").read_text())
    assert run.metrics["rounds"][1]["loss"] == pytest.approx(whole["rounds"][1]["loss"], rel=1e-3)
    # The round is the same, but today's solver fits the last head.
    answers = run.model.predict_proba(PROBES).argmax(axis=1)
    np.testing.assert_array_equal(answers, np.argmax(expected("finished"), axis=1))


def test_a_finished_run_still_refuses_other_settings():
    with pytest.raises(jaxst.JaxstError, match="seed = 0, not 1"):
        jaxst.train("config.yaml", out="finished", seed=1)
    given = yaml.safe_load(Path("config.yaml").read_text()) | {"optimizer": {}}
    with pytest.raises(jaxst.JaxstError, match=r"learning_rate = 0\.001, not None"):
        jaxst.train(given, out="finished")


def test_an_experiments_cells_give_the_same_figures(change_defaults):
    change_defaults(LATER_DEFAULTS)

    def read(name):
        return list(csv.DictReader(Path("experiment", name).read_text().splitlines()))

    stored = {name: read(name) for name in ("runs.csv", "rounds.csv", "weights.csv")}
    assert cli.main(["experiment", "design.yaml", "--out", "experiment", "--tables-only"]) == 0
    for name, rows in stored.items():
        assert rows
        assert all(old.items() <= new.items() for old, new in zip(rows, read(name), strict=True))


def test_a_finished_run_is_updated_from_another_folder_with_its_own_files(monkeypatch):
    rows = json.loads(Path("finished/metrics.json").read_text())["rows"]
    Path("other").mkdir()
    monkeypatch.chdir("other")
    more = toy.write_csv("pool.csv", toy.rows(3, 9))
    run = jaxst.train(
        update="../finished", labeled=more, method="supervised", finetune={"steps": 0}
    )
    assert run.metrics["rows"]["labeled"] == rows["labeled"] + 3
    assert run.metrics["test"]["rows"] == len(Path("../test.csv").read_text().splitlines()) - 1
