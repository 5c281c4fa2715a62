"""Every kernel gives one answer with and without `jit` and `vmap`, and traces once for a shape."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxst import kernels

SCHEDULE = kernels.gnc("sgm", 0.1)
BATCH = np.float32([[0.1, 0.2, 0.4, 0.9], [0.8, 0.3, 0.35, 0.0]])
KEYS = np.float32([[0.0], [0.5], [1.0]])
CALLS = {
    "sgm_cost": lambda x: kernels.sgm_cost(x, 2.0, 0.3, 0.1),
    "sgm_weights": lambda x: kernels.sgm_weights(x, 2.0, 0.3, 0.1),
    "sgm_penalty": lambda x: kernels.sgm_penalty(x, 2.0, 0.3),
    "tls_cost": lambda x: kernels.tls_cost(x, 2.0, 0.3),
    "tls_weights": lambda x: kernels.tls_weights(x, 2.0, 0.3),
    "tls_penalty": lambda x: kernels.tls_penalty(x, 2.0, 0.3),
    "gnc": lambda x: SCHEDULE.update(x, SCHEDULE.init(4)),
    "gnc_solve": lambda x: kernels.gnc_solve(
        lambda m: x - m, lambda _, w: jnp.average(x, weights=w), 0.0, kernels.gnc("gm", 0.2)
    ),
    "subset_starts": lambda x: kernels.subset_starts(
        jax.random.key(0), lambda rows: x[rows].mean(), n=4, size=2, count=3
    ),
    "knn": lambda x: kernels.knn(x[:, None], KEYS, 1, block_size=3),
    "knn_divergence": lambda x: kernels.knn_divergence(x[None], np.array([[0, 1]])),
    "score_ema": lambda x: kernels.score_ema(1.0, x, 0.6),
    "selection_probs": kernels.selection_probs,
    "sample_without_replacement": lambda x: kernels.sample_without_replacement(
        jax.random.key(0), x, 2
    ),
}


def test_every_function_is_covered():
    assert set(CALLS) == {name for name in kernels.__all__ if name.islower()}


@pytest.mark.parametrize("name", CALLS)
def test_jit_and_vmap_agree_with_eager(name):
    chex.clear_trace_counter()
    call = CALLS[name]
    jitted = jax.jit(chex.assert_max_traces(call, n=1))
    rows = [jitted(row) for row in BATCH]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *rows)
    chex.assert_trees_all_close(call(jnp.asarray(BATCH[0])), rows[0], rtol=1e-4, atol=1e-6)
    chex.assert_trees_all_close(jax.jit(jax.vmap(call))(BATCH), stacked, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("cost", ["sgm", "tls"])
def test_a_whole_schedule_traces_once_and_can_donate_its_state(cost):
    chex.clear_trace_counter()
    schedule = kernels.gnc(cost, c_bar=jnp.ones(4))
    update = jax.jit(chex.assert_max_traces(schedule.update, n=1), donate_argnums=1)
    for _ in range(2):
        state = schedule.init(4)
        for losses in BATCH:
            state = update(losses, state)
        assert state.step == 2
