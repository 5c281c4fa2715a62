"""Runs with weak labels, a none class or several labels, as format 2 stored them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxst
from tests import toy
from tests.stored.make import PROBES
from tests.stored.make_tasks import NAMES


@pytest.fixture(params=NAMES)
def name(request, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-2-tasks.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return request.param


def expected(name):
    return json.loads(Path("expected.json").read_text())[name]


def test_a_finished_run_is_recognised_and_predicts_as_it_did(name):
    before = toy.snapshot(name)
    for config in (f"{name}.yaml", f"{name}/config.yaml"):
        model = jaxst.train(config, out=name).model
    assert toy.snapshot(name) == before
    np.testing.assert_allclose(model.predict_proba(PROBES), expected(name)[0], atol=1e-4)
    assert model.predict(PROBES) == expected(name)[1]


def test_an_interrupted_run_goes_on_with_its_own_pseudo_labels(name):
    metrics = jaxst.train(f"{name}.yaml", out=f"{name}-interrupted").metrics
    whole = json.loads(Path(name, "metrics.json").read_text())
    assert (metrics["resumed_from_step"], metrics["steps"]) == (1, whole["steps"])
    assert metrics["rounds"][1]["class_counts"] == whole["rounds"][1]["class_counts"]
    assert metrics["rounds"][1]["loss"] == pytest.approx(whole["rounds"][1]["loss"], rel=1e-3)
    # The last head is fitted by today's solver, so an answer near a boundary may change.
    answers = zip(jaxst.load(f"{name}-interrupted").predict(PROBES), expected(name)[1], strict=True)
    assert sum(now != then for now, then in answers) <= 1
