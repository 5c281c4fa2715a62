"""A method written for the first release states its needs in attributes, and calls any hook."""

from typing import ClassVar

import pytest

import jaxst
from jaxst.methods import Auto, Defaults, Findings, Method, MixText, Needs, Nest, options
from jaxst.methods.compat import needs_of
from jaxst.methods.protocols import Augmenter, Reviewer, implements


@options
class Old(Nest):
    uses_prior: ClassVar[bool] = True
    defaults: ClassVar[Defaults] = Defaults(folds=2)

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


def test_old_attributes_and_hooks_still_steer_a_run(task):
    method = Old(**task["config"]["nest"])
    run = jaxst.train(task["config"], **task["rows"], method=method, class_prior="uniform")
    assert run.metrics["findings"] == {"rows": 60}
    assert run.model.predict_proba(["rain"])[0] == pytest.approx([1 / 3] * 3)


def test_old_attributes_read_and_override_the_needs():
    assert (Nest.needs_labels, MixText().packable, Method.uses_pool) == (True, False, True)
    assert needs_of(Old()) == Needs(needs_labels=True, uses_prior=True, defaults=Defaults(folds=2))


def test_a_method_has_only_the_optional_parts_that_it_defines():
    assert [implements(m, Reviewer) for m in (Nest(), Auto(), Old())] == [False, True, True]
    assert [implements(m, Augmenter) for m in (Nest(), MixText())] == [False, True]
