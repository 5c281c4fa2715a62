"""A method of the user's own may override the optional functions, and call the neutral ones."""

from typing import ClassVar

import pytest

import jaxst
from jaxst.methods import Defaults, Findings, Method, Needs, Nest, options


@options
class Custom(Nest):
    needs: ClassVar[Needs] = Needs(uses_prior=True, defaults=Defaults(folds=2))

    def pool_limit(self):
        return 60

    def fold_tokens(self, task):
        return super().fold_tokens(task) + 50

    def review(self, state, task, round, evidence, params):
        assert evidence.folds.pool.logits.shape[1] > 0
        assert (task.pool, task.prior) == (60, pytest.approx([1 / 3] * 3))
        return super().review(state, task, round, evidence, params)

    def final_params(self, state, params):
        params = super().final_params(state, params)
        return params | {"head": {name: 0 * value for name, value in params["head"].items()}}

    def findings(self, state):
        assert super().findings(state) == Findings()
        return Findings(figures={"rows": len(state.scores)})


def test_the_optional_functions_steer_a_run(task):
    method = Custom(**task["config"]["nest"])
    run = jaxst.train(task["config"], **task["rows"], method=method, class_prior="uniform")
    assert run.metrics["findings"] == {"rows": 60}
    assert run.model.predict_proba(["rain"])[0] == pytest.approx([1 / 3] * 3)


def test_a_need_outside_needs_is_refused():
    with pytest.raises(jaxst.JaxstError, match="packable has no effect"):
        type("Misplaced", (Method,), {"packable": False})
