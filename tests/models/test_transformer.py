"""Packing, the model's pieces, and its options."""

import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxst.models import Transformer
from tests.models.support import classifier, jit, pack

A, B, C = [5, 6, 7, 8, 9, 10, 11, 12, 13], [20, 21], [30, 31, 32, 33]
TOKENS = pack([[A, B, C], [A], [B], [C], []], length=16)
SLOTS = 4
SEEDS = np.arange(5, dtype=np.uint32)


def build(kind, **options):
    pretrained = classifier(kind)
    return Transformer(pretrained.architecture, **options), {"params": pretrained.params}


@functools.cache
def forward(kind, **options):
    model, variables = build(kind, **options)
    return jit(lambda tokens, seeds=None: model.apply(variables, tokens, SLOTS, seeds))


@functools.cache
def gradients(kind, **options):
    model, variables = build(kind, **options)
    return jit(jax.grad(lambda v: model.apply(v, TOKENS, SLOTS, SEEDS)[0].sum()))(variables)


@pytest.mark.parametrize(
    "kind",
    ["sentence", "roberta-nli", "deberta-nli", "deberta-conv-nli", "mpnet-nli", "modernbert-nli"],
)
def test_neither_packing_nor_padding_changes_a_text(kind):
    outputs = forward(kind)(TOKENS)
    noisy = forward(kind)(TOKENS._replace(ids=np.where(TOKENS.segments, TOKENS.ids, 40)))
    for plain, packed in zip(jax.device_get(outputs), jax.device_get(noisy), strict=True):
        np.testing.assert_allclose(packed[0, :3], plain[1:4, 0], atol=1e-5)
        assert abs(plain[1, 0] - plain[2, 0]).max() > 1e-3
        assert np.isfinite(packed).all()


@pytest.mark.parametrize("kind", ["sentence", "deberta-conv-nli", "modernbert-nli"])
def test_the_pieces_compose_to_the_whole(kind):
    model, variables = build(kind)

    def in_pieces(model, tokens):
        hidden = model.prepare(model.embed(tokens), tokens)
        hidden = model.layers(model.layers(hidden, tokens, stop=1), tokens, start=1)
        pooled = model.pool(hidden, tokens, SLOTS)
        return model.head(pooled), pooled

    pieces = jit(lambda tokens: model.apply(variables, tokens, method=in_pieces))(TOKENS)
    chex.assert_trees_all_close(pieces, forward(kind)(TOKENS), atol=1e-5)


@pytest.mark.parametrize(
    "kind",
    [
        "sentence",
        "deberta-conv-nli",
        "deberta-v1-nli",
        "mpnet-nli",
        "modernbert-nli",
        "modernbert-sentence-dense",
    ],
)
def test_init_gives_the_parameters_that_loading_gives(kind):
    model, variables = build(kind)
    fresh = jax.eval_shape(lambda: model.init(jax.random.key(0), TOKENS, SLOTS))
    chex.assert_trees_all_equal_shapes_and_dtypes(fresh, variables)


@pytest.mark.parametrize("kind", ["sentence", "bert-nli"])
def test_empty_rows_and_slots_have_finite_gradients(kind):
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients(kind)))


def test_a_rows_dropout_depends_on_its_seed_alone():
    run = forward("bert-nli")
    logits = np.asarray(run(TOKENS, SEEDS)[0])
    some = np.array([3, 0, 0])
    moved = np.asarray(run(jax.tree.map(lambda x: x[some], TOKENS), SEEDS[[3, 0, 1]])[0])
    np.testing.assert_allclose(moved[:2], logits[[3, 0]], atol=1e-5)
    assert abs(moved[2] - logits[0]).max() > 1e-2


RATES = ["hidden_dropout", "attention_dropout", "pooler_dropout", "head_dropout"]


@pytest.mark.parametrize("rate", [*RATES, None])
def test_each_dropout_rate_acts_alone(rate):
    model, variables = build("bert-nli")
    rates = {name: 0.3 * (name == rate) for name in RATES}
    model = Transformer(dataclasses.replace(model.architecture, **rates))
    logits, _ = jit(lambda v, seeds: model.apply(v, TOKENS, SLOTS, seeds))(variables, SEEDS)
    unchanged = np.allclose(logits, forward("bert-nli")(TOKENS)[0], atol=1e-4)
    assert unchanged == (rate is None)


@pytest.mark.parametrize(
    ("kind", "rate"),
    [("distilbert-nli", "attention_output_dropout"), ("modernbert-nli", "gated_dropout")],
)
def test_a_familys_own_dropout_rate_acts_and_is_zero_by_default(kind, rate):
    model, variables = build(kind)
    assert getattr(model.architecture, rate) == 0
    rates = dict.fromkeys(RATES, 0.0) | {rate: 0.3}
    model = Transformer(dataclasses.replace(model.architecture, **rates), remat=True)
    run = jit(lambda v: [model.apply(v, TOKENS, SLOTS, seeds)[0] for seeds in (SEEDS, None)])
    assert not np.allclose(*run(variables), atol=1e-4)


@pytest.mark.parametrize("kind", ["sentence", "deberta-conv-nli", "modernbert-nli"])
def test_bfloat16_is_close_and_returns_float32(kind):
    rough, exact = forward(kind, dtype=jnp.bfloat16)(TOKENS), forward(kind)(TOKENS)
    chex.assert_trees_all_equal_dtypes(rough, exact)
    assert 1e-5 < abs(np.subtract(rough[1], exact[1])).max() < 0.05


def test_remat_keeps_less_for_the_same_gradients():
    def kept(remat):
        model, variables = build("bert-nli", remat=remat)
        pullback = jax.eval_shape(
            lambda v: jax.vjp(lambda v: model.apply(v, TOKENS, SLOTS, SEEDS), v)[1], variables
        )
        return sum(leaf.size for leaf in jax.tree.leaves(pullback))

    assert kept(True) < kept(False) / 2
    chex.assert_trees_all_close(gradients("bert-nli", remat=True), gradients("bert-nli"), atol=1e-4)


@pytest.fixture
def cudnn_calls(monkeypatch):
    """Pretends to have a GPU, with JAX's reference attention standing in for cuDNN's."""
    calls, reference = [], jax.nn.dot_product_attention

    def record(*args, implementation, **kwargs):
        calls.append(implementation)
        return reference(*args, **kwargs)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax.nn, "dot_product_attention", record)
    return calls


def assert_cudnn_agrees():
    model, variables = build("sentence", dtype=jnp.bfloat16, attention="cudnn")
    outputs = jit(lambda v: model.apply(v, TOKENS, SLOTS))(variables)
    chex.assert_trees_all_close(outputs, forward("sentence")(TOKENS), atol=0.02)


def test_cudnn_agrees_on_a_gpu_and_falls_back_elsewhere():
    assert_cudnn_agrees()


def test_cudnn_is_given_the_right_inputs(cudnn_calls):
    assert_cudnn_agrees()
    assert cudnn_calls == ["cudnn", "cudnn"]


@pytest.mark.parametrize(
    ("kind", "dtype", "length", "seeds", "attention"),
    [
        ("sentence", jnp.bfloat16, 16, None, "xla"),
        ("sentence", jnp.bfloat16, 16, SEEDS[:1], "cudnn"),
        ("sentence", jnp.bfloat16, 15, None, "cudnn"),
        ("sentence", jnp.float32, 16, None, "cudnn"),
        ("deberta-nli", jnp.bfloat16, 16, None, "cudnn"),
        ("mpnet-nli", jnp.bfloat16, 16, None, "cudnn"),
    ],
)
def test_cudnn_is_not_used_where_it_does_not_apply(
    kind, dtype, length, seeds, attention, cudnn_calls
):
    model, variables = build(kind, dtype=dtype, attention=attention)
    jax.eval_shape(lambda: model.apply(variables, pack([[A]], length), 1, seeds))
    assert not cudnn_calls
