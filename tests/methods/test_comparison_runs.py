"""One short whole run of each comparison method."""

import jax
import numpy as np
import pytest

import jaxst
from jaxst import config
from jaxst.methods import MeanTeacher
from jaxst.store import settings
from tests import toy
from tests.resuming import assert_unbroken, interrupt


def train(task, **changes):
    return jaxst.train(task["config"], **task["rows"], **changes)


each_method = pytest.mark.parametrize(
    ("method", "options", "term"),
    [
        ("mean-teacher", {}, "consistency"),
        ("vat", {}, "consistency"),
        ("uda", {"threshold": 0.5}, "consistency"),
        ("mixtext", {}, "consistency"),
        ("ust", {"rounds": 1, "passes": 3}, "bald"),
        ("cest", {"rounds": 1, "passes": 3}, "contrast"),
    ],
)


@each_method
def test_a_method_runs_its_own_term_and_resumes_within_it(task, tmp_path, method, options, term):
    settings = {"method": method, method: {"steps": 4, **options}}
    metrics = train(task, **settings, out=tmp_path / "whole").metrics
    start, summary = metrics["rounds"]
    assert summary["steps"] == 4
    assert summary[term] > 0
    # Four steps are too few to gain accuracy. They must train the model, and not harm it.
    before, after = metrics["start"], metrics["test"]
    assert after["accuracy"] > before["accuracy"] - 0.06
    assert after["calibration_error"] != pytest.approx(before["calibration_error"], abs=1e-4)
    if method != "ust":  # UST's term draws the rows, and is no part of its loss.
        without = settings | {method: settings[method] | {"weight": 0}}
        train(task, **without, out=tmp_path / "without")
        gap = toy.weights(tmp_path / "whole") - toy.weights(tmp_path / "without")
        assert np.abs(gap).max() > 1e-3

    midway = start["steps"] + 2
    interrupt(task["config"], tmp_path / "broken", midway, **task["rows"], **settings)
    train(task, **settings, out=tmp_path / "broken")
    assert_unbroken(tmp_path / "broken", tmp_path / "whole", resumed_from=midway)


@each_method
def test_a_method_trains_an_entailment_head_in_micro_batches(
    task, checkpoint, method, options, term
):
    settings = {"model": checkpoint("bert-nli"), "head": "entailment", "compute.accumulation": 2}
    options = options | ({"threshold": 0} if method == "uda" else {})
    metrics = train(task, method=method, **settings, **{method: {"steps": 2, **options}}).metrics
    summary = metrics["rounds"][-1]
    assert summary["steps"] == 2
    assert np.isfinite(summary["loss"])
    assert summary[term] > 0


def test_the_result_of_mean_teacher_is_the_teacher(task, monkeypatch):
    def weights(**changes):
        return np.concatenate(
            jax.tree.leaves(train(task, **changes).model._predictor.saved.pretrained.params),
            axis=None,
        )

    settings = {"method": "mean-teacher", "mean_teacher": {"steps": 1}}
    start, teacher = weights(method="supervised"), weights(**settings)
    monkeypatch.delattr(MeanTeacher, "final_params")
    student = weights(**settings)
    assert np.abs(student - start).max() > 1e-4
    np.testing.assert_allclose(teacher, (start + student) / 2, atol=1e-6)


def test_a_section_belongs_to_the_method_with_a_dash_in_its_name():
    method = MeanTeacher(decay=0.5)
    assert config.build_method(config.parse(config.method_settings(method))) == method

    def deciding(name):
        return settings.deciding(config.parse({"method": name, "mean-teacher.decay": 0.5}), method)

    assert "mean_teacher.decay" not in deciding("vat")
    assert deciding("mean-teacher")["mean_teacher.decay"] == 0.5
