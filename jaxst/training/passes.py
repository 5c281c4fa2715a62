"""Passes over many texts without gradients, keeping only a few numbers for each."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxst.data import packing
from jaxst.data.batches import Batch, Source, build_batch
from jaxst.data.tokenizing import Corpus
from jaxst.errors import JaxstError
from jaxst.training.compute import ComputeConfig
from jaxst.training.mesh import shard_rows, to_host
from jaxst.training.model import Model

Measures = dict[str, Any]
Track = Callable[[range], Iterable[int]]


class Seen(NamedTuple):
    """What a pass saw of one batch of `n` texts.

    Attributes:
      index: [n], the texts' rows. An entry of -1 is padding, and its results are dropped.
      logits, embeddings: [n, classes] and [n, width], without dropout.
      sampled_logits: [passes, n, classes] with dropout, or None if none were asked for.
    """

    index: Any
    logits: jax.Array
    embeddings: jax.Array
    sampled_logits: jax.Array | None


@functools.partial(jax.jit, static_argnames="dropout_passes")
def pass_step(model: Model, batch: Batch, key: jax.Array | None, dropout_passes: int = 0) -> Seen:
    def flat(array: jax.Array) -> jax.Array:
        return array.reshape(-1, *array.shape[2:])

    sampled = None
    if dropout_passes and key is not None:
        keys = jax.random.split(key, dropout_passes)
        sampled = jax.lax.map(lambda k: flat(model(batch, k).logits), keys)
    logits, embeddings = model(batch)
    return Seen(flat(batch.index), flat(logits), flat(embeddings), sampled)


@jax.jit
def probabilities(seen: Seen) -> Measures:
    return {"probabilities": jax.nn.softmax(jnp.asarray(seen.logits, jnp.float32))}


def outputs(seen: Seen) -> Measures:
    return {"logits": seen.logits, "embeddings": seen.embeddings}


def run_pass(
    model: Model,
    corpus: Corpus,
    measure: Callable[[Seen], Measures],
    compute: ComputeConfig,
    *,
    texts: np.ndarray | None = None,
    dropout_passes: int = 0,
    key: jax.Array | None = None,
    track: Track = iter,
) -> Measures:
    """Applies `measure` to every text, or to `texts`: NumPy arrays with an entry for each row.

    Rows left out hold zeros. Shapes follow from the corpus alone, whichever `texts` are asked for.
    """
    shape = packing.row_shape(corpus.lengths, compute.packing)
    texts = np.arange(len(corpus)) if texts is None else texts
    layout = packing.pack(texts, corpus.lengths, shape)
    rows = compute.pass_rows(model.mesh, shape.length * corpus.views)
    if len(corpus) == 1:  # A server's usual request should not pay for a full batch.
        rows = model.mesh.size

    def launch(start: int) -> tuple[np.ndarray, Measures]:
        part = layout[start : start + rows]
        build = functools.partial(
            build_batch, Source(corpus), part, length=shape.length, first_place=start
        )
        batch = shard_rows(model.mesh, build, rows)
        seen = pass_step(model, batch, key if dropout_passes else None, dropout_passes)
        return part.ravel(), measure(seen)

    results: Measures = {}
    for index, measures in _one_ahead(map(launch, track(range(0, len(layout), rows)))):
        present = np.flatnonzero(index != packing.EMPTY)
        for name, values in to_host(measures).items():
            if name not in results:
                results[name] = np.zeros((len(corpus), *values.shape[1:]), values.dtype)
            results[name][index[present]] = values[present]
    return results


def predict(
    model: Model, corpus: Corpus, compute: ComputeConfig, track: Track = iter
) -> np.ndarray:
    """Probabilities [texts, classes]."""
    predicted = run_pass(model, corpus, probabilities, compute, track=track)["probabilities"]
    if not np.isfinite(predicted).all():
        raise JaxstError(
            "The model's outputs are not finite: its training diverged. "
            "Lower --learning-rate, and use a new --out."
        )
    return predicted


def _one_ahead(launched: Iterable[Any]) -> Iterator[Any]:
    """Yields each item once the next is launched, so the devices work while the host reads."""
    waiting: list[Any] = []
    for item in launched:
        yield from waiting
        waiting = [item]
    yield from waiting
