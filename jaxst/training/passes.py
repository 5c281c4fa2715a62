"""Inference over a corpus. Each batch is reduced to a few numbers per text, to bound memory."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxst.data import packing, windows
from jaxst.data.batches import Batch, Source, build_batch
from jaxst.data.tokenizing import Corpus
from jaxst.errors import JaxstError
from jaxst.training import agreement, whole_texts
from jaxst.training.compute import ComputeConfig
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.mesh import shard_rows, to_host
from jaxst.training.model import Model
from jaxst.training.probe import head_logits
from jaxst.training.seen import Measures, Seen, by_text, outputs

Track = Callable[[range], Iterable[int]]


@functools.partial(jax.jit, static_argnames="dropout_passes")
def pass_step(model: Model, batch: Batch, key: jax.Array | None, dropout_passes: int = 0) -> Seen:
    """Runs the model on one batch without dropout, and `dropout_passes` more times with it."""
    seen = by_text(batch, model(batch))
    if not dropout_passes or key is None:
        return seen
    keys = jax.random.split(key, dropout_passes)
    sampled = jax.lax.map(lambda key: by_text(batch, model(batch, key)).logits, keys)
    return seen._replace(sampled_logits=sampled)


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

    Returns:
      A NumPy array for each name, with an entry for every text of the corpus. Texts that were not
      selected hold zeros.
    """
    texts = np.arange(len(corpus)) if texts is None else texts
    usual = corpus.lengths if cache is None or cache.lengths is None else cache.lengths

    def scored(texts: np.ndarray, measure: Callable[[Seen], Measures]) -> Measures:
        parts = _parts(model, corpus, texts, usual, compute)
        batches = _launched(model, corpus, parts, track, key, dropout_passes, cache)
        measured = whole_texts.measured(batches, measure, corpus.windows)
        return _collected(_one_ahead(measured), len(corpus))

    if not (cache and cache.serves(corpus) and len(texts)) or dropout_passes:
        return scored(texts, measure)
    embeddings = cache.embeddings(
        corpus, texts, lambda rows: scored(rows, outputs)["embeddings"][rows]
    )
    head = to_host(model.all_params["head"])
    seen = Seen(texts, head_logits(head, embeddings), embeddings, None)  # type: ignore[arg-type]
    return _collected([(texts, measure(seen))], len(corpus))


class _Part(NamedTuple):
    """One batch of `rows` rows of `length` tokens. `windows` says which each slot holds."""

    layout: np.ndarray
    windows: np.ndarray
    rows: int
    length: int
    first_place: int


def _parts(
    model: Model, corpus: Corpus, texts: np.ndarray, usual: np.ndarray, compute: ComputeConfig
) -> list[_Part]:
    """Packs each window of `texts` into the shapes that suit texts of the `usual` lengths."""
    shapes = compute.pass_shapes(model.mesh, usual)
    if len(longer := corpus.lengths[corpus.lengths > shapes[-1].length]):
        shapes += (packing.row_shape(longer, compute.packing),)
    owners, numbers = windows.each_window(texts, corpus.windows)
    lengths, parts, place = corpus.lengths[owners], [], 0
    for bucket, shape in enumerate(shapes):
        members = np.flatnonzero(packing.bucket_of(lengths, shapes) == bucket)
        layout = packing.pack(members, lengths, shape)
        if model.mesh.is_multi_process:
            agreement.require_equal({"the rows to score": [*shape, agreement.digest(layout)]})
        rows = compute.pass_rows(model.mesh, shape.length * corpus.views)
        for start in range(0, len(layout), rows):
            own = layout[start : start + rows]
            parts.append(_Part(windows.at(owners, own), numbers[own], rows, shape.length, place))
            place += len(own)
    return parts


def _launched(
    model: Model,
    corpus: Corpus,
    parts: list[_Part],
    track: Track,
    key: jax.Array | None,
    dropout_passes: int,
    cache: EmbeddingCache | None,
) -> Iterator[tuple[np.ndarray, Seen]]:
    for number in track(range(len(parts))):
        layout, numbers, rows, length, place = parts[number]
        build = functools.partial(
            build_batch, Source(corpus), layout, length=length, first_place=place, windows=numbers
        )
        batch = shard_rows(model.mesh, build, rows)
        if cache and cache.frozen and not dropout_passes:
            name = corpus, length, layout.tobytes(), numbers.tobytes()
            seen = cache.frozen.run(model, batch, name)
        else:
            seen = pass_step(model, batch, key if dropout_passes else None, dropout_passes)
        yield layout.ravel(), seen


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
