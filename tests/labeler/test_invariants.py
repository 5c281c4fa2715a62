"""What the labeler's answer must not depend on. All tasks share one padded shape."""

import ast
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxst import labeler
from jaxst.labeler import Constants

WIDTH, WORDS, ROWS = 16, 8, 120
SEEDS = st.integers(0, 2**16)
few_examples = settings(max_examples=5, deadline=None, derandomize=True)


def made_up(seed, classes=3):
    """A task with every kind of evidence. Twelve rows have labels. The second source is blank."""
    rng, truth = np.random.default_rng(seed), np.arange(ROWS) % classes
    centres = 2.5 * np.eye(WIDTH)[:classes]
    voted = np.where(rng.random(ROWS) < 0.8, truth, rng.integers(classes, size=ROWS))
    asked = np.stack([rng.random(ROWS) < 0.5, np.zeros(ROWS)], axis=1)
    return {
        "embeddings": centres[truth] + rng.normal(size=(ROWS, WIDTH)),
        "words": rng.random((ROWS, WORDS)) / 2,
        "names": centres + rng.normal(size=centres.shape),
        "labels": truth[:12],
        "votes": np.eye(classes)[voted][:, None] * asked[..., None],
        "logits": np.eye(classes)[truth] + rng.normal(size=(ROWS, classes)),
    }


def inputs(embeddings, words, names, labels, **optional):
    evidence = labeler.gather_evidence(len(embeddings), names, labels, has_strays=True, **optional)
    return labeler.prepare(*map(labeler.pad_rows, (embeddings, words)), evidence.is_row), evidence


def probabilities(geometry, evidence, constants=None):
    return np.asarray(labeler.fit(constants or Constants(), geometry, evidence)[0].probabilities)


@few_examples
@given(SEEDS)
def test_probabilities_add_up_and_trusted_rows_keep_their_labels(seed):
    task = made_up(seed)
    found = probabilities(*inputs(**task))[:ROWS]
    np.testing.assert_allclose(found[:, :3].sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(found[:12, :3], np.eye(3)[task["labels"]])
    assert np.mean(found.argmax(axis=1) == np.arange(ROWS) % 3) > 0.8


def test_has_strays_multiplies_the_probability_of_a_stray():
    task = made_up(0)
    task["embeddings"][60:, 3:] *= 4
    geometry, evidence = inputs(**task)
    full, half, off = (
        labeler.fit(Constants(), geometry, evidence._replace(has_strays=np.float32(p)))[1].is_stray
        for p in (1, 0.5, 0)
    )
    assert full.max() > 0.5
    np.testing.assert_allclose([2 * half, off], [full, 0 * full], atol=1e-5)


@few_examples
@given(SEEDS)
def test_the_order_of_the_rows_does_not_matter(seed):
    task, rng = made_up(seed), np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(12), 12 + rng.permutation(ROWS - 12)])
    shuffled = task | {key: task[key][order] for key in ("embeddings", "words", "votes", "logits")}
    shuffled["labels"] = task["labels"][order[:12]]
    found, again = (probabilities(*inputs(**t))[:ROWS] for t in (task, shuffled))
    np.testing.assert_allclose(found[order], again, atol=2e-3)


@few_examples
@given(SEEDS, st.permutations(range(3)))
def test_the_order_of_the_classes_does_not_matter(seed, order):
    task = made_up(seed)
    renamed = task | {key: task[key][..., order] for key in ("votes", "logits")}
    renamed |= {"names": task["names"][order], "labels": np.argsort(order)[task["labels"]]}
    found, again = (probabilities(*inputs(**t))[:ROWS] for t in (task, renamed))
    np.testing.assert_allclose(found[:, order], again[:, :3], atol=2e-3)


def test_neither_padding_nor_a_blank_source_matters():
    geometry, evidence = inputs(**made_up(0))

    def unpadded(array):
        sizes = {len(evidence.is_row): ROWS, len(evidence.is_class): 3, 2: 1}
        return array[tuple(slice(sizes.get(size)) for size in np.shape(array))]

    tight = jax.tree.map(unpadded, evidence)._replace(support=evidence.support[:100])
    task = made_up(0)
    exact = labeler.prepare(task["embeddings"], task["words"], np.ones(ROWS, "f"))
    chex.assert_shape(tight.votes, (ROWS, 1, 3))
    found = probabilities(geometry, evidence)[:ROWS, :3]
    np.testing.assert_allclose(probabilities(exact, tight), found, atol=2e-3)


@few_examples
@given(SEEDS, st.floats(0.01, 100))
def test_the_embeddings_origin_scale_and_axes_do_not_matter(seed, scale):
    task, rng = made_up(seed), np.random.default_rng(seed)
    rotation, shift = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0], rng.normal(size=WIDTH)
    moved = task | {key: scale * (task[key] @ rotation + shift) for key in ("embeddings", "names")}
    found, again = (probabilities(*inputs(**t))[:ROWS] for t in (task, moved))
    np.testing.assert_allclose(found, again, atol=5e-3)


def test_a_hidden_rows_label_and_votes_reach_nothing():
    geometry, evidence = inputs(**made_up(0))
    is_hidden = np.arange(len(evidence.is_row)) < 3
    labels, votes = evidence.labels.copy(), evidence.votes.copy()
    labels[:3], votes[:3] = labels[[1, 2, 0]], 1 - votes[:3]
    changed = evidence._replace(labels=labels, votes=votes)
    found, again = (probabilities(geometry, e.without(is_hidden)) for e in (evidence, changed))
    np.testing.assert_array_equal(found, again)
    assert np.abs(probabilities(geometry, changed) - probabilities(geometry, evidence)).max() > 0.5


def test_a_new_label_or_class_compiles_nothing():
    task = made_up(0)
    probabilities(*inputs(**task))
    compiled = labeler.fit._cache_size(), labeler.prepare._cache_size()
    probabilities(*inputs(**task | {"labels": np.arange(13) % 3}))
    probabilities(*inputs(**made_up(0, classes=4)))
    assert (labeler.fit._cache_size(), labeler.prepare._cache_size()) == compiled


def test_it_maps_over_episodes_and_constants():
    episodes = [
        (Constants(gain=gain), *inputs(**made_up(seed))) for seed, gain in enumerate([1, 3])
    ]
    found = jax.vmap(labeler.fit)(*jax.tree.map(lambda *a: jnp.array(a), *episodes))[0]
    for one, (constants, *task) in zip(found.probabilities, episodes, strict=True):
        np.testing.assert_allclose(one[:ROWS], probabilities(*task, constants)[:ROWS], atol=2e-3)


@pytest.mark.parametrize("name", Constants._fields)
def test_each_constant_changes_the_head(name):
    def kernel(constants, task):
        geometry, evidence = inputs(**task)
        posterior, _ = labeler.fit(constants, geometry, evidence)
        return np.asarray(labeler.fit_head(constants, geometry, *posterior)["kernel"])

    # The first task has even labels and strays. The second has a none class, and uneven labels.
    even, uneven = made_up(0, classes=4), made_up(1, classes=4) | {"none_class": 3}
    even["embeddings"][-30:, 8:] += 6 * np.eye(8)[np.arange(30) % 8]
    uneven["embeddings"][-30:], uneven["labels"] = even["embeddings"][-30:], np.arange(12) % 4
    uneven["labels"][[3, 7, 11]] = 0
    uneven["votes"][..., 3] = 0
    changes = [Constants(**{name: factor * getattr(Constants(), name)}) for factor in (0.01, 10)]
    usual = [(task, kernel(Constants(), task)) for task in (even, uneven)]
    gaps = [np.abs(kernel(changed, task) - was).max() for task, was in usual for changed in changes]
    assert max(gaps) > 1e-3


def test_it_imports_only_jax_and_the_kernels():
    allowed = ("functools", "typing", "numpy", "jax.", "jaxst.labeler", "jaxst.kernels")
    for file in Path(labeler.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                assert all(f"{prefix}{alias.name}.".startswith(allowed) for alias in node.names)
