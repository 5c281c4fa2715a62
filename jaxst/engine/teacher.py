"""A first head from class descriptions alone.

Cosine similarity to a class's description finds topics cheaply. An entailment model also finds
classes that are not topics, such as sentiment, but needs a forward pass for each row and class.
So it scores only a sample of the rows, each against its most similar classes, and a ridge
regression on the embeddings extends its scores to the other rows.
"""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from pydantic import Field

from jaxst.common.logits import without_class_bias
from jaxst.common.options import Count, options
from jaxst.data.tokenizing import Corpus
from jaxst.engine.budget import affordable
from jaxst.labeler import fit_ridge
from jaxst.models.nli import ENTAILMENT_MODEL
from jaxst.training import passes
from jaxst.training.compute import ComputeConfig
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.mesh import shard_state
from jaxst.training.model import Model, Params
from jaxst.training.seen import outputs

# Multiplies cosine similarities, to put them on the scale of entailment logits.
_SIMILARITY_SCALE = 40.0
# A sample of a few rows, or of repeats, understates how much the encoder's embeddings vary.
_LEAST_VARIANCE = 0.15
# The sum of the two scores is overconfident, so it is scaled down to serve as logits.
_SOFTENING = 0.25
_TEMPLATE_TOKENS = 8


class Judge(NamedTuple):
    """An entailment model, whose one logit is entailment minus contradiction.

    Attributes:
      model: builds it on a mesh, with a function such as `shard_state` to place its parameters.
      questions: tokenises the pairs of these pool rows and these classes.
    """

    model: Callable[[Mesh, Callable[[Mesh, Params], Params]], Model]
    questions: Callable[[np.ndarray, np.ndarray], Corpus]

    def scores(
        self,
        mesh: Mesh,
        rows: np.ndarray,
        classes: np.ndarray,
        compute: ComputeConfig,
        track: passes.Track,
    ) -> np.ndarray:
        model, asked = self.model(mesh, shard_state), self.questions(rows, classes)
        seen = passes.run_pass(model, asked, lambda s: {"logits": s.logits}, compute, track=track)
        return seen["logits"][:, 0]


@options
class TeacherConfig:
    model: str | None = ENTAILMENT_MODEL
    revision: str | None = None
    tokens: Count = 150_000
    shortlist: Annotated[Count, Field(ge=2)] = 4


@dataclasses.dataclass(frozen=True)
class Teacher:
    """Labels a pool from the class descriptions.

    Attributes:
      judge: the entailment model, or None to use similarity alone.
      similar: whether cosine similarity is meaningful for the student's embeddings.
    """

    config: TeacherConfig
    judge: Judge | None
    similar: bool

    def first_head(
        self,
        student: Model,
        pool: Corpus,
        descriptions: Corpus,
        compute: ComputeConfig,
        key: jax.Array,
        track: passes.Track,
        cache: EmbeddingCache | None = None,
    ) -> tuple[Params, np.ndarray]:
        """Returns the student's head, and the entailment model's logits [pool, classes]."""

        def embed(corpus: Corpus, texts: np.ndarray | None = None) -> np.ndarray:
            # With a cache, the whole corpus goes in now, in the same batches as after a resume.
            rows = None if cache else texts
            seen = passes.run_pass(
                student, corpus, outputs, compute, texts=rows, track=track, cache=cache
            )
            return seen["embeddings"] if texts is None else seen["embeddings"][texts]

        classes = len(descriptions)
        width = min(self.config.shortlist, classes) if self.similar else classes
        read = np.minimum(pool.costs, pool.lengths.max())  # The judge reads one window's worth.
        costs = width * (read + descriptions.lengths.mean() + _TEMPLATE_TOKENS)
        rows = affordable(costs, self.config.tokens, key)
        sample, described = embed(pool, rows), embed(descriptions)
        kernel = self.similar * similarity_kernel(sample, described)
        bias, hints = np.zeros(classes), np.zeros((len(pool), classes), np.float32)
        if self.judge:
            shortlists = np.argsort(-sample @ kernel, axis=1, kind="stable")[:, :width]
            judged = self.judge.scores(
                student.mesh, np.repeat(rows, width), shortlists.ravel(), compute, track
            )
            logits = completed(judged.reshape(shortlists.shape), shortlists, classes)
            # The penalty is the embeddings' total variance.
            penalty = float(sample.var(axis=0).sum()) or 1.0
            learnt, bias, _ = jax.device_get(fit_ridge(sample, logits, np.ones(len(rows)), penalty))
            kernel, hints[rows] = kernel + learnt, _SOFTENING * logits
        head = {"kernel": kernel, "bias": bias}
        return {name: (_SOFTENING * v).astype(np.float32) for name, v in head.items()}, hints


def similarity_kernel(sample: np.ndarray, described: np.ndarray) -> np.ndarray:
    """A kernel [width, classes] that scores an embedding by its cosine with each description.

    Some encoders keep all cosines in a narrow range, so the scores are divided by the variance of
    the `sample` at unit length.
    """
    length = np.sqrt(np.mean(np.sum(np.square(sample), axis=1)))
    variance = max(np.var(sample / length, axis=0).sum(), _LEAST_VARIANCE)
    directions = described / np.linalg.norm(described, axis=1, keepdims=True)
    return _SIMILARITY_SCALE / (variance * length) * directions.T


def completed(judged: np.ndarray, shortlists: np.ndarray, classes: int) -> np.ndarray:
    """Returns centred logits [rows, classes]. An unscored class gets the row's lowest score."""
    logits = np.repeat(judged.min(axis=1, keepdims=True), classes, axis=1)
    np.put_along_axis(logits, shortlists, judged, axis=1)
    if judged.shape[1] == classes:  # The bias can be estimated only if every pair was scored.
        logits = without_class_bias(logits)
    return logits - logits.mean(axis=1, keepdims=True)
