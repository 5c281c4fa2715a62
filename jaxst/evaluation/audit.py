"""The audit: the final model's prediction for each pool row, and which labels look wrong."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxst import kernels
from jaxst.data.tokenizing import Corpus
from jaxst.evaluation.familiarity import Familiarity
from jaxst.evaluation.label_spaces import Answer, LabelSpace
from jaxst.evaluation.verdict import Scored
from jaxst.training import passes
from jaxst.training.compute import ComputeConfig
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.mesh import shard_state, to_host
from jaxst.training.model import Model
from jaxst.training.seen import Measures, Seen

_NEAREST = 3
# A label is suspect if its out-of-fold probability is under 0.2, and another class's is over 0.5.
_DOUBTED, _PREFERRED = 0.2, 0.5


class Audit(NamedTuple):
    """The final model's predictions, as arrays [pool].

    Attributes:
      label: the likeliest class.
      confidence, margin: as the label space defines them.
      nearest: [pool, k], the indices of the nearest labeled rows.
      unfamiliarity: as in `Familiarity`, or NaN.
      probabilities: [pool, classes] if they were asked for, and else [pool, 0].
    """

    label: np.ndarray
    confidence: np.ndarray
    margin: np.ndarray
    nearest: np.ndarray
    unfamiliarity: np.ndarray
    probabilities: np.ndarray

    def answers(self, space: LabelSpace, classes: Sequence[str]) -> Iterator[Answer]:
        if space.multi_label:
            return (space.answer(mask, classes) for mask in space.decide(self.probabilities))
        return (classes[label] for label in self.label)


class Auditor(NamedTuple):
    """What the audit compares each row with. `anchors` are the labeled rows' embeddings."""

    space: LabelSpace
    anchors: np.ndarray | None
    familiarity: Familiarity | None
    keeps_probabilities: bool


class Suspect(NamedTuple):
    """A labeled row, the probability of its own label out of fold, and the likeliest class."""

    row: int
    given_probability: float
    suggested: int
    suggested_probability: float


def audit_pool(
    model: Model,
    pool: Corpus,
    auditor: Auditor,
    compute: ComputeConfig,
    known: Seen | None = None,
    track: passes.Track = iter,
    cache: EmbeddingCache | None = None,
) -> Audit:
    """Audits every row of `pool`. The model runs only on rows whose outputs are not `known`."""
    space, anchors, familiarity, keeps_probabilities = auditor
    placed = shard_state(model.mesh, (anchors, familiarity))

    def measure(seen: Seen) -> Measures:
        return _measure(seen, *placed, space, keeps_probabilities)

    if known is None:
        return Audit(**passes.run_pass(model, pool, measure, compute, track=track, cache=cache))
    rest = np.setdiff1d(np.arange(len(pool)), known.index, assume_unique=True)
    found = passes.run_pass(model, pool, measure, compute, texts=rest, track=track, cache=cache)
    for name, values in to_host(measure(known)).items():
        blank = np.zeros((len(pool), *values.shape[1:]), values.dtype)
        found.setdefault(name, blank)[known.index] = values
    return Audit(**found)


@functools.partial(jax.jit, static_argnames=("space", "keeps_probabilities"))
def _measure(
    seen: Seen,
    anchors: jax.Array | None,
    familiarity: Familiarity | None,
    space: LabelSpace,
    keeps_probabilities: bool,
) -> Measures:
    found = space.probabilities(jnp.asarray(seen.logits, jnp.float32))
    nearest, unfamiliarity = found[:, :0].astype(int), jnp.full(len(found), jnp.nan)
    if anchors is not None:
        _, nearest = kernels.knn(seen.embeddings, anchors, min(_NEAREST, len(anchors)))
    if familiarity is not None:
        unfamiliarity = familiarity.unfamiliarity(seen.embeddings)
    kept = found if keeps_probabilities else found[:, :0]
    sureness = space.confidence(found), space.margin(found)
    return dict(
        zip(
            Audit._fields,
            (found.argmax(axis=1), *sureness, nearest, unfamiliarity, kept),
            strict=True,
        )
    )


def find_suspects(scored: Scored, rows: np.ndarray) -> list[Suspect]:
    """Lists the labels that look wrong, worst first. `rows` are the indices of the scored rows.

    With several labels, a row is suspect if it lacks a class that the model clearly finds. The
    answer "no class" casts no doubt, since it only means that the other labeled rows are far away.
    """
    probabilities, (truth, answered) = scored.probabilities, scored.masks
    others = np.where(truth | ~answered, 0, probabilities)
    best, suggested = others.max(axis=1), others.argmax(axis=1)
    is_none = scored.space.is_none(answered)
    given = 1 - best if scored.space.multi_label else probabilities[truth]
    return [
        Suspect(int(rows[i]), float(given[i]), int(suggested[i]), float(best[i]))
        for i in np.argsort(given, kind="stable")
        if given[i] < _DOUBTED and best[i] > _PREFERRED and not is_none[i]
    ]
