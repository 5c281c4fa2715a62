"""Inference over a corpus. Each batch is reduced to a few numbers per text, to bound memory."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxst.data import packing
from jaxst.data.batches import Batch, Source, build_batch
from jaxst.data.tokenizing import Corpus
from jaxst.errors import JaxstError
from jaxst.training import agreement
from jaxst.training.compute import ComputeConfig
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.mesh import shard_rows, start_fetching, to_host
from jaxst.training.model import Model
from jaxst.training.probe import head_logits

Measures = dict[str, Any]
Track = Callable[[range], Iterable[int]]


class Seen(NamedTuple):
    """The model's outputs for one batch of `n` texts.

    Attributes:
      index: [n], each text's row in the corpus. -1 marks padding, whose results are dropped.
      logits, embeddings: [n, classes] and [n, width], without dropout.
      sampled_logits: [passes, n, classes] with dropout, or None if none were asked for.
    """

    index: jax.Array | np.ndarray  # type: ignore[assignment]  # It shadows `tuple.index`.
    logits: jax.Array
    embeddings: jax.Array
    sampled_logits: jax.Array | None


@functools.partial(jax.jit, static_argnames="dropout_passes")
def pass_step(model: Model, batch: Batch, key: jax.Array | None, dropout_passes: int = 0) -> Seen:
    """Runs the model on one batch without dropout, and `dropout_passes` more times with it."""

    def flat(array: jax.Array) -> jax.Array:
        return array.reshape(-1, *array.shape[2:])

    sampled = None
    if dropout_passes and key is not None:
        keys = jax.random.split(key, dropout_passes)
        sampled = jax.lax.map(lambda k: flat(model(batch, k).logits), keys)
    logits, embeddings = model(batch)
    return Seen(flat(batch.index), flat(logits), flat(embeddings), sampled)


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
    cache: EmbeddingCache | None = None,
    shape: packing.RowShape | None = None,
) -> Measures:
    """Runs the model over a corpus, and collects what `measure` computes from each batch.

    Args:
      model, corpus, compute: The classifier, the tokenised texts, and the batching settings.
      measure: Maps a batch's outputs to named arrays that have an entry for each text.
      texts: The indices of the texts to score; by default all. Batch shapes depend on the corpus
        alone, so another selection does not recompile.
      dropout_passes, key: How many extra passes to make with dropout, and their random key.
      track: Wraps the range of batches, to show progress.
      cache: Spares the encoder the texts that it has seen, for a model with a linear head.
      shape: The rows to pack the texts into, if they fit.

    Returns:
      A NumPy array for each name, with an entry for every text of the corpus. Texts that were not
      selected hold zeros.
    """
    texts = np.arange(len(corpus)) if texts is None else texts
    if cache and cache.serves(corpus) and len(texts) and not dropout_passes:

        def embed(rows: np.ndarray) -> np.ndarray:
            seen = run_pass(
                model, corpus, outputs, compute, texts=rows, track=track, shape=cache.shape
            )
            return seen["embeddings"][rows]

        embeddings = cache.embeddings(corpus, texts, embed)
        head = to_host(model.all_params["head"])
        seen = Seen(texts, head_logits(head, embeddings), embeddings, None)  # type: ignore[arg-type]
        return _collected([(texts, measure(seen))], len(corpus))

    if shape is None or shape.length < corpus.lengths.max():
        shape = packing.row_shape(corpus.lengths, compute.packing)
    layout = packing.pack(texts, corpus.lengths, shape)
    rows = compute.pass_rows(model.mesh, shape.length * corpus.views)
    if model.mesh.is_multi_process:
        agreement.require_equal({"the rows to score": [*shape, agreement.digest(layout)]})

    def launch(start: int) -> tuple[np.ndarray, Measures]:
        part = layout[start : start + rows]
        build = functools.partial(
            build_batch, Source(corpus), part, length=shape.length, first_place=start
        )
        batch = shard_rows(model.mesh, build, rows)
        seen = pass_step(model, batch, key if dropout_passes else None, dropout_passes)
        return part.ravel(), start_fetching(measure(seen))

    return _collected(_one_ahead(map(launch, track(range(0, len(layout), rows)))), len(corpus))


def _collected(batches: Iterable[tuple[np.ndarray, Measures]], texts: int) -> Measures:
    """Puts each batch's results at its texts' places."""
    results: Measures = {}
    for index, measures in batches:
        present = np.flatnonzero(index != packing.EMPTY)
        for name, values in to_host(measures).items():
            if name not in results:
                results[name] = np.zeros((texts, *values.shape[1:]), values.dtype)
            results[name][index[present]] = values[present]
    return results


def logits(
    model: Model,
    corpus: Corpus,
    compute: ComputeConfig,
    track: Track = iter,
    cache: EmbeddingCache | None = None,
) -> np.ndarray:
    """The logits of every text, [texts, classes]."""
    found = run_pass(
        model, corpus, lambda seen: {"logits": seen.logits}, compute, track=track, cache=cache
    )
    check_finite(found["logits"])
    return found["logits"].astype(np.float32)


def check_finite(outputs: np.ndarray | jax.Array) -> None:
    if not np.isfinite(outputs).all():
        raise JaxstError(
            "The model's outputs are not finite: its training diverged. "
            "Lower --learning-rate, and use a new --out."
        )


def _one_ahead(launched: Iterable[Any]) -> Iterator[Any]:
    """Yields each item only after starting the next, so devices compute while the host reads."""
    waiting: list[Any] = []
    for item in launched:
        yield from waiting
        waiting = [item]
    yield from waiting
