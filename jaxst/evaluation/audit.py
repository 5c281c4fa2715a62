"""The audit: the final model's prediction for each pool row, and which labels look wrong."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxst import kernels
from jaxst.data.tables import Rows
from jaxst.data.tokenizing import Corpus
from jaxst.training import passes
from jaxst.training.compute import ComputeConfig
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.mesh import shard_state, to_host
from jaxst.training.model import Model

_NEAREST = 3
# A label is suspect if its out-of-fold probability is under 0.2, and another class's is over 0.5.
_DOUBTED, _PREFERRED = 0.2, 0.5


class Audit(NamedTuple):
    """The final model's predictions, as arrays [pool].

    Attributes:
      margin: the top probability minus the second.
      nearest: [pool, k], the indices of the nearest labeled rows.
    """

    label: np.ndarray
    confidence: np.ndarray
    margin: np.ndarray
    nearest: np.ndarray


class Suspect(NamedTuple):
    """A labeled row, the probability of its own label out of fold, and the likeliest class."""

    row: int
    given_probability: float
    suggested: int
    suggested_probability: float


def audit_pool(
    model: Model,
    pool: Corpus,
    labeled: Corpus | None,
    compute: ComputeConfig,
    known: passes.Seen | None = None,
    track: passes.Track = iter,
    cache: EmbeddingCache | None = None,
) -> Audit:
    """Audits every row of `pool`. The model runs only on rows whose outputs are not `known`."""
    anchors = None
    if labeled is not None:
        seen = passes.run_pass(model, labeled, passes.outputs, compute, cache=cache)
        anchors = shard_state(model.mesh, seen["embeddings"])
    measure = functools.partial(_measure, anchors=anchors)
    if known is None:
        return Audit(**passes.run_pass(model, pool, measure, compute, track=track, cache=cache))
    rest = np.setdiff1d(np.arange(len(pool)), known.index, assume_unique=True)
    found = passes.run_pass(model, pool, measure, compute, texts=rest, track=track, cache=cache)
    for name, values in to_host(measure(known)).items():
        blank = np.zeros((len(pool), *values.shape[1:]), values.dtype)
        found.setdefault(name, blank)[known.index] = values
    return Audit(**found)


@jax.jit
def _measure(seen: passes.Seen, anchors: jax.Array | None) -> passes.Measures:
    best, classes = jax.lax.top_k(jax.nn.softmax(jnp.asarray(seen.logits, jnp.float32)), 2)
    nearest = classes[:, :0]
    if anchors is not None:
        _, nearest = kernels.knn(seen.embeddings, anchors, min(_NEAREST, len(anchors)))
    margin = best[:, 0] - best[:, 1]
    return {"label": classes[:, 0], "confidence": best[:, 0], "margin": margin, "nearest": nearest}


def find_suspects(labels: np.ndarray, probabilities: np.ndarray, rows: np.ndarray) -> list[Suspect]:
    """Lists the labels that look wrong, worst first. `rows` are the indices of `labels`."""
    given = probabilities[np.arange(len(labels)), labels]
    best, suggested = probabilities.max(axis=1), probabilities.argmax(axis=1)
    return [
        Suspect(int(rows[i]), float(given[i]), int(suggested[i]), float(best[i]))
        for i in np.argsort(given, kind="stable")
        if given[i] < _DOUBTED and best[i] > _PREFERRED
    ]


def worth_labeling(audit: Audit, pool: Rows, labeled: Rows | None, count: int) -> np.ndarray:
    """Picks the distinct pool texts with the smallest margins, from each class in turn."""
    by_class = np.lexsort((audit.margin, audit.label))
    sizes = np.bincount(audit.label)
    turns = np.arange(len(by_class)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    seen = set() if labeled is None else set(labeled.texts())
    chosen: list[int] = []
    for row in by_class[np.lexsort((audit.margin[by_class], turns))]:
        if len(chosen) == count:
            break
        if (text := pool.texts(row, row + 1)[0]) not in seen:
            seen.add(text)
            chosen.append(row)
    return np.array(chosen, int)
