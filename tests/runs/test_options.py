"""Every training option changes something, and the speed options change nothing else."""

import jax
import numpy as np
import optax
import pytest

import jaxst
from jaxst.engine.tracing import abstract_state, traced_steps
from jaxst.methods import Plan
from jaxst.runs.pipeline import dry_run
from jaxst.training import passes
from jaxst.training.optimizer import OptimizerConfig, split_frozen
from jaxst.training.step import new_state
from tests import toy

PROBES = toy.texts(toy.rows(12, seed=9))


def train(task, **changes):
    return jaxst.train(task["config"], **task["rows"], **changes)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"optimizer": {"learning_rate": 1e-4}},
        {"optimizer": {"head_learning_rate": 0.1}},
        {"optimizer": {"schedule": "constant"}},
        {"finetune": {"steps": 3}},
        {"finetune": {"learning_rate": 1e-4}},
        {"finetune": {"head_init": "random"}},
        {"finetune": {"probe_c": 1}},
    ],
    ids=str,
)
def test_an_option_changes_the_model(finished, task, change):
    usual = finished[1].model.predict_proba(PROBES)
    assert np.abs(train(task, **change).model.predict_proba(PROBES) - usual).max() > 1e-4


def test_a_checkpoint_after_every_round_can_be_left_out(finished, task, tmp_path):
    train(task, checkpoint={"every_round": False}, out=tmp_path)
    assert [len(list(run.glob("checkpoints/[0-9]*"))) for run in (finished[0], tmp_path)] == [1, 0]


def test_max_unlabeled_takes_the_first_rows(task_files):
    setups = [dry_run(task_files["config"], {"data.max_unlabeled": most}) for most in (None, 30)]
    np.testing.assert_array_equal(setups[0].job.pool.lengths[:30], setups[1].job.pool.lengths)


def test_truncation_is_kept_with_the_model(task):
    settings = {"method": "supervised", "finetune": {"steps": 0}}
    text = "rain snow " + "w1 " * 20 + "golf judo"
    for truncation, kept in (("head", "rain snow w1 w1"), ("head-tail", "rain snow golf judo")):
        model = train(task, **settings, data={"max_length": 6, "truncation": truncation}).model
        np.testing.assert_allclose(*model.predict_proba([text, kept]), atol=1e-6)


@pytest.mark.parametrize(
    ("method", "options", "steps"),
    [
        ("nest", {"rounds": 1, "epochs": 3, "batch_size": 42}, [3]),
        ("nest", {"rounds": 2, "steps": 4, "batch_size": 42}, [4, 4]),
        ("st", {"rounds": 2, "epochs": 3, "batch_size": 101}, [3, 3]),
    ],
)
def test_rounds_have_the_length_asked_for(task, method, options, steps):
    settings = {"compute": {"packing": False}, "finetune": {"steps": 0}, method: options}
    run = train(task, method=method, **settings)
    assert [summary["steps"] for summary in run.metrics["rounds"][1:]] == steps


def test_batch_sizes_decide_the_rows_of_a_step(task_files):
    job = dry_run(task_files["config"], {"compute.packing": False}).job
    mesh = jax.make_mesh((1,), ("data",), devices=jax.devices()[:1])
    plan = Plan(np.ones(101, bool), np.zeros(101, np.int32), np.ones(101, np.float32))
    shapes = [
        {name: batch.index.shape for name, batch in job.feed(r, plan, mesh).first_on_host().items()}
        for r in (0, 1)
    ]
    assert shapes == [{"labeled": (1, 7, 1)}, {"drawn": (1, 9, 1), "labeled": (1, 5, 1)}]


def test_long_and_short_texts_count_alike_in_packed_steps(task_files):
    setup = dry_run(task_files["config"])
    plan = Plan(np.ones(101, bool), np.zeros(101, np.int32), np.ones(101, np.float32))
    feed = setup.job.feed(1, plan, setup.model(jax.devices()[:1]).mesh)
    steps = [step["drawn"] for step in feed.batches(0, feed.steps_an_epoch)]
    shares = [np.asarray(batch.share)[np.asarray(batch.index) >= 0] for batch in steps]
    assert len({len(step) for step in shares}) > 1, "steps hold different numbers of texts"
    np.testing.assert_allclose(np.concatenate(shares), np.full(101, len(steps) / 101), 1e-6)


def test_accumulation_remat_and_pass_size_keep_the_result(finished, task):
    run = train(task, compute={"accumulation": 2, "remat": True, "pass_tokens": 64})
    usual = finished[1]
    np.testing.assert_allclose(
        run.model.predict_proba(PROBES), usual.model.predict_proba(PROBES), atol=1e-4
    )
    losses = [[summary["loss"] for summary in r.metrics["rounds"]] for r in (run, usual)]
    np.testing.assert_allclose(*losses, rtol=1e-3)


def test_compute_options_reach_the_compiled_steps(task_files):
    def traced(step, **compute):
        changes = {"compute": compute | {"packing": False}, "method": "supervised"}
        setup = dry_run(task_files["config"], changes)
        model = setup.model(jax.devices()[:1], place=abstract_state)
        return traced_steps(setup.job, model)[step]

    usual = str(traced("labels-only step").jaxpr)
    assert "i32[1,7,1,16]" in usual
    # The 7 rows of a step become 2 micro-batches of 4, which a scan takes in turn.
    halved = str(traced("labels-only step", accumulation=2).jaxpr)
    assert "i32[2,4,1,16]" in halved
    assert halved.count("scan[") > usual.count("scan[")
    # The backward pass computes the layer's products again.
    recomputed = str(traced("labels-only step", remat=True).jaxpr)
    assert recomputed.count("dot_general") > usual.count("dot_general")
    assert "i32[7,1,16]" in str(traced("pool pass", pass_tokens=112).jaxpr)


def test_pass_tokens_decides_the_rows_of_a_scoring_batch(task, monkeypatch):
    shapes, pass_step = set(), passes.pass_step

    def spy(model, batch, *others):
        shapes.add(batch.segments.shape)
        return pass_step(model, batch, *others)

    monkeypatch.setattr(passes, "pass_step", spy)
    train(task, method="supervised", finetune={"steps": 0}, compute={"pass_tokens": 64})
    assert {rows * length for rows, _, length in shapes} == {64}


def test_bfloat16_computes_roughly_and_keeps_float32_weights(finished, task, tmp_path):
    run = train(task, compute={"dtype": "bfloat16"}, method="supervised", out=tmp_path)
    loss, usual = (r.metrics["rounds"][0]["loss"] for r in (run, finished[1]))
    assert 1e-6 < abs(loss - usual) < 0.1 * usual
    weights = toy.weights(tmp_path)
    assert weights.dtype == np.float32
    learnt = weights[~np.isin(weights, [0, 1])]  # The export adds an identity pooler.
    assert np.mean(learnt.astype("bfloat16") == learnt) < 0.01


def test_frozen_parameters_stay_as_they_were(task, checkpoint):
    settings = {"method": "supervised", "model": checkpoint("sentence", 2)}
    before = train(task, **settings, finetune={"steps": 0}).model._predictor.saved.pretrained.params
    after = train(
        task, **settings, optimizer={"freeze_layers": 1}
    ).model._predictor.saved.pretrained.params
    same = jax.tree.map(np.array_equal, before, after)
    unchanged = {name for name, leaves in same.items() if all(jax.tree.leaves(leaves))}
    assert unchanged == {"embeddings", "layer_0"}


def test_the_word_table_is_frozen_unless_asked():
    params = {"embeddings": {"words": {"embedding": 1}, "positions": 2}, "layer_0": 3}
    assert split_frozen(params, OptimizerConfig())[1] == {"embeddings": {"words": {"embedding": 1}}}
    assert split_frozen(params, OptimizerConfig(freeze_words=False)) == (params, {})


@pytest.mark.parametrize("change", [{"weight_decay": 0.5}, {"clip_norm": None}], ids=str)
def test_decay_and_clipping_change_the_update(task_files, change):
    def second_update(optimizer):
        setup = dry_run(task_files["config"], {"optimizer": optimizer})
        params = {"kernel": np.ones((2, 2), "f")}
        model = setup.model(jax.devices()[:1]).replace(params=params)
        state = new_state(model, setup.config.optimizer, jax.random.key(0))
        _, moments = state.tx.update(optax.tree.scale(100, params), state.opt_state, params)
        return state.tx.update(optax.tree.scale(0.1, params), moments, params)[0]["kernel"]

    assert not np.allclose(second_update({}), second_update(change))


def test_the_linear_schedule_warms_up_and_decays_within_a_round():
    scales = [OptimizerConfig().rate_scale(position, 40) for position in range(40)]
    assert scales[:4] == [0.25, 0.5, 0.75, 1.0]
    assert scales[3:] == sorted(scales[3:], reverse=True)
    assert 0 < scales[-1] < 0.05
    assert OptimizerConfig().rate_scale(0, 1) == 1
    assert {OptimizerConfig(schedule="constant").rate_scale(p, 40) for p in range(40)} == {1}


def test_nothing_compiles_after_the_second_round(task):
    compiled = []

    def count(event, duration, **_):
        compiled.extend([event] if event.endswith("backend_compile_duration") else [])

    def totals(**settings):
        after_round = []
        train(task, **settings, callback=lambda e: after_round.append((e, len(compiled))))
        return [total for event, total in after_round if event["event"] == "round"]

    jax.monitoring.register_event_duration_secs_listener(count)
    try:
        # Settings that no other test uses, so that the first rounds must compile.
        for settings in ({"nest": {"rounds": 5, "k": 4}}, {"method": "gnc", "gnc": {"alpha": 1.7}}):
            counts = totals(**settings)
            assert counts[0] < counts[2] == counts[-1]
            assert len(counts) >= 6
    finally:
        jax.monitoring.unregister_event_duration_listener(count)
