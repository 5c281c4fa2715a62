"""Fits a student's tables to its teacher's logits, by ridge regression.

A token's logits are its own, plus a linear map of the encoder's word vector. The map carries what
is learnt from one word to similar words, also to those that the pool lacks.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxst.serving.student import BUCKETS, Tables, Tokens, bags, features_of_buckets

_PENALTY, _STEPS = 0.05, 50
_PAIR_WEIGHT, _LEAST_PAIR_COUNT = 0.8, 2
# The table of the pairs' logits holds at most this many numbers.
_MOST_PAIR_CELLS = 2**24
_EMBEDDING_WIDTH, _BLOCK = 64, 2**14


class _Sparse(NamedTuple):
    """A matrix's entries as arrays [blocks, `_BLOCK`], padded with zeros."""

    rows: jax.Array
    columns: jax.Array
    values: jax.Array


def fit_tables(tokens: Tokens, targets: np.ndarray, word_vectors: np.ndarray) -> Tables:
    """`targets` are logits [texts, classes], and `word_vectors` is [tokens, width]."""
    vocabulary, (texts, classes) = len(word_vectors), targets.shape
    pairs, pair_counts = _common_pairs(tokens, _MOST_PAIR_CELLS // classes)
    counts = np.concatenate([np.bincount(tokens.ids, minlength=vocabulary), pair_counts, [0]])
    weights = np.log1p((texts + 1) / (counts + 1)).astype(np.float32)
    weights[vocabulary:] *= _PAIR_WEIGHT
    weights[-1] = 0
    vectors = word_vectors - word_vectors.mean(axis=0)
    vectors *= weights[:vocabulary, None] / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)

    features, words = bags(tokens, features_of_buckets(pairs, vocabulary), weights, vocabulary)
    seen, dense = np.flatnonzero(counts), words @ vectors
    centre, level = dense.mean(axis=0), targets.mean(axis=0)
    inputs = _blocked(features[:, seen] @ sparse.diags_array(weights[seen]))
    dense -= centre
    own, shared = map(np.asarray, _ridge(inputs, dense, targets - level, len(seen)))
    logits = np.zeros((len(weights), classes), np.float32)
    logits[:vocabulary] = vectors @ shared
    logits[seen] += weights[seen, None] * own
    axes = np.linalg.eigh(dense.T @ dense)[1][:, -_EMBEDDING_WIDTH:]
    return Tables(pairs, weights, logits, level - centre @ shared, vectors @ axes)


def _common_pairs(tokens: Tokens, most: int) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(tokens.buckets(), minlength=BUCKETS + 1)[:BUCKETS]
    pairs = np.flatnonzero(counts >= _LEAST_PAIR_COUNT)
    pairs = pairs[np.argsort(-counts[pairs], kind="stable")[:most]]
    return pairs.astype(np.int32), counts[pairs]


def _blocked(matrix: sparse.csr_array) -> _Sparse:
    entries = matrix.tocoo()
    return _Sparse._make(
        jnp.asarray(np.pad(values, (0, -entries.nnz % _BLOCK)).reshape(-1, _BLOCK))
        for values in (*entries.coords, entries.data)
    )


def _product(matrix: _Sparse, other: jax.Array, height: int) -> jax.Array:
    """Works a block at a time, so that memory does not grow with the number of entries."""

    def add(total: jax.Array, block: _Sparse) -> tuple[jax.Array, None]:
        return total.at[block.rows].add(block.values[:, None] * other[block.columns]), None

    return jax.lax.scan(add, jnp.zeros((height, other.shape[1])), matrix)[0]


@functools.partial(jax.jit, static_argnames="features")
def _ridge(
    inputs: _Sparse, dense: jax.Array, targets: jax.Array, features: int
) -> tuple[jax.Array, jax.Array]:
    """The coefficients of the sparse and of the dense inputs, by conjugate gradients."""
    transposed = _Sparse(inputs.columns, inputs.rows, inputs.values)

    def back(residuals: jax.Array) -> tuple[jax.Array, jax.Array]:
        return _product(transposed, residuals, features), dense.T @ residuals

    def normal(kernels: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        own, shared = back(_product(inputs, kernels[0], len(dense)) + dense @ kernels[1])
        return own + _PENALTY * kernels[0], shared + _PENALTY * kernels[1]

    return jax.scipy.sparse.linalg.cg(normal, back(targets), maxiter=_STEPS)[0]
