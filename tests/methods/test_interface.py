"""The method interface serves what other methods need, from outside the package."""

import json
from typing import ClassVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxst
from jaxst import JaxstError
from jaxst.data import packing
from jaxst.data.batches import build_batch
from jaxst.methods import Method, Needs, Plan, Survey, options
from jaxst.runs.pipeline import dry_run


@options
class Everything(Method):
    """An averaged teacher, MC dropout, augmented rows and unpacked batches in one."""

    needs: ClassVar[Needs] = Needs(packable=False)

    def batch_sizes(self, task):
        return {"drawn": 8, "labeled": 4}

    def augment(self, texts, key):
        return (f"{text} w1 w2" for text in texts)

    def init(self, task, params, key):
        return {"teacher": params}

    def survey(self, state, round):
        return Survey(rows=np.arange(101) < 40, dropout_passes=3) if round == 1 else None

    def measure(self, state, seen, anchors):
        spread = seen.sampled_logits.std(axis=0).mean(axis=-1)
        return {**super().measure(state, seen, anchors), "spread": spread}

    def plan(self, state, task, round, measures, key):
        if round > 1:
            return state, None
        return state, Plan(measures["spread"] > 0, measures["label"], np.ones(task.pool))

    def loss(self, model, state, batches, key, step):
        drawn, augmented = batches["drawn"], batches["augmented"]
        teacher = model.replace(params=state["teacher"])(drawn).logits
        student = model(augmented, key).logits
        lag = optax.tree.norm(optax.tree.sub(model.params, state["teacher"]))
        extra = jnp.sum(augmented.segments > 0, (1, 2)) - jnp.sum(drawn.segments > 0, (1, 2))
        metrics = {
            "lag": lag,
            "extra_tokens": drawn.mean(extra[:, None]),
            "aligned": drawn.mean(drawn.index == augmented.index),
            "slots": drawn.index.shape[1],
            "progress": step.progress,
        }
        return drawn.mean(jnp.square(student - teacher).mean(axis=-1)), metrics

    def after_step(self, state, params):
        return {"teacher": optax.incremental_update(params, state["teacher"], 0.5)}


def test_a_method_gets_every_part_of_the_interface(task):
    events = []
    run = jaxst.train(task["config"], **task["rows"], method=Everything(), callback=events.append)
    summary = run.metrics["rounds"][1]
    assert summary["chosen"] == 40, "only the surveyed rows have a spread, and dropout gives one"
    assert (summary["extra_tokens"], summary["aligned"], summary["slots"]) == (2, 1, 1)
    steps = [event for event in events if event["event"] == "step" and event["round"] == 1]
    assert [step["progress"] for step in steps] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8])
    assert steps[0]["lag"] == 0, "the teacher starts from the model fine-tuned on the labels"
    assert all(step["lag"] > 0 for step in steps[1:])


@pytest.mark.parametrize("kind", ["sentence", "deberta-nli"])
def test_the_model_in_pieces_is_the_whole_model(task_files, checkpoint, kind):
    setup = dry_run(task_files["config"], {"model": checkpoint(kind, 2)})
    source = setup.job.labeled
    shape = packing.row_shape(source.corpus.lengths)
    layout = packing.pack(np.arange(21), source.corpus.lengths, shape)
    batch = build_batch(source, layout, np.arange(8), shape.length)

    @jax.jit
    def both(model, batch):
        hidden = model.layers(model.prepare(model.embed(batch), batch), batch, stop=1)
        return model(batch), model.head(
            model.pool(model.layers(hidden, batch, start=1), batch), batch
        )

    whole, pieces = both(setup.model(jax.devices()[:1]), batch)
    present = batch.index >= 0
    assert whole.logits.shape == (8, shape.slots, 3)
    chex.assert_trees_all_close(*jax.tree.map(lambda x: x[present], (whole, pieces)), atol=1e-5)


def test_the_documented_method_runs_from_its_own_file(task_files, tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "methods.md").read_text()
    code = page.split("```python\n# weighted_nest.py\n")[1].split("```")[0]
    (tmp_path / "weighted_nest.py").write_text(code)
    jaxst.train(
        task_files["config"],
        method=f"{tmp_path}/weighted_nest.py:WeightedNest",
        method_options={"rounds": 1, "c_bar": 0.1},
        out=tmp_path / "run",
    )
    rounds = json.loads((tmp_path / "run" / "metrics.json").read_text())["rounds"]
    assert len(rounds) == 2
    assert 0 < rounds[1]["weight"] < 1
    with pytest.raises(JaxstError, match=r"method_options.c_bar = 0.1, not 0.5"):
        jaxst.train(
            task_files["config"],
            method=f"{tmp_path}/weighted_nest.py:WeightedNest",
            method_options={"rounds": 1},
            out=tmp_path / "run",
        )


@options
class ShortPlan(Method):
    def plan(self, state, task, round, measures, key):
        return state, Plan(np.ones(3, bool), np.zeros(3), np.ones(3))


def test_a_plan_of_the_wrong_shape_is_explained(task):
    with pytest.raises(JaxstError, match=r"ShortPlan.plan .* shape \(101,\)"):
        jaxst.train(task["config"], **task["rows"], method=ShortPlan(), finetune={"steps": 0})
