"""A first head from class descriptions alone.

Similarity to a description finds topics and costs nothing. An entailment model also finds what
is not a topic, such as sentiment, but costs a pass for each row and class. So it judges only a
sample of the rows, each against its most similar classes, and a ridge fit carries its judgement
to the rest.
"""

import dataclasses
from collections.abc import Callable
from typing import Annotated

import jax
import numpy as np
from pydantic import Field

from jaxst.common.options import Count, options
from jaxst.data.tokenizing import Corpus
from jaxst.methods.budget import affordable
from jaxst.training import passes
from jaxst.training.compute import ComputeConfig
from jaxst.training.model import Model, Params

ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
# Entailment logits that one unit of cosine similarity is worth.
_SIMILARITY_SCALE = 40.0
# Summed evidence is far too sure of itself to be read as logits.
_SOFTENING = 0.25
_TEMPLATE_TOKENS = 8

Judge = Callable[[Model, np.ndarray, np.ndarray, passes.Track], np.ndarray]


@options
class TeacherConfig:
    model: str | None = ENTAILMENT_MODEL
    tokens: Count = 150_000
    shortlist: Annotated[Count, Field(ge=2)] = 4


@dataclasses.dataclass(frozen=True)
class Teacher:
    """`judge(student, rows, classes, track)` is entailment minus contradiction for each pair.

    `similar` says that the student's embeddings can be compared by their cosine.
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
    ) -> tuple[Params, np.ndarray]:
        """The student's head, and the entailment model's logits [pool, classes]."""

        def embed(corpus: Corpus, texts: np.ndarray | None = None) -> np.ndarray:
            seen = passes.run_pass(student, corpus, passes.outputs, compute, texts=texts)
            return seen["embeddings"] if texts is None else seen["embeddings"][texts]

        classes = len(descriptions)
        width = min(self.config.shortlist, classes) if self.similar else classes
        costs = width * (pool.lengths + descriptions.lengths.mean() + _TEMPLATE_TOKENS)
        rows = affordable(costs, self.config.tokens, key)
        sample, described = embed(pool, rows), embed(descriptions)
        scale = np.sqrt(np.mean(np.sum(np.square(sample), axis=1)))
        directions = described / np.linalg.norm(described, axis=1, keepdims=True)
        kernel = self.similar * _SIMILARITY_SCALE * directions.T / scale
        bias, hints = np.zeros(classes), np.zeros((len(pool), classes), np.float32)
        if self.judge:
            shortlists = np.argsort(-sample @ kernel, axis=1, kind="stable")[:, :width]
            judged = self.judge(student, np.repeat(rows, width), shortlists.ravel(), track)
            logits = completed(judged.reshape(shortlists.shape), shortlists, classes)
            learnt, bias = ridge(sample, logits)
            kernel, hints[rows] = kernel + learnt, _SOFTENING * logits
        head = {"kernel": kernel, "bias": bias}
        return {name: (_SOFTENING * v).astype(np.float32) for name, v in head.items()}, hints


def completed(judged: np.ndarray, shortlists: np.ndarray, classes: int) -> np.ndarray:
    """Centred logits [rows, classes]. A class off a row's shortlist ties with the worst on it."""
    logits = np.repeat(judged.min(axis=1, keepdims=True), classes, axis=1)
    np.put_along_axis(logits, shortlists, judged, axis=1)
    if judged.shape[1] == classes:  # A shortlist hides how a class scores on unrelated texts.
        logits = without_class_bias(logits)
    return logits - logits.mean(axis=1, keepdims=True)


def without_class_bias(logits: np.ndarray) -> np.ndarray:
    """Removes what an entailment model grants a hypothesis whatever the text.

    That shows in the rows that a class loses. Its mean over all rows would also punish a class
    for being common.
    """
    winners = logits.argmax(axis=1)
    lost = [column[winners != c] for c, column in enumerate(logits.T)]
    baselines = [
        np.median(rows) if len(rows) else logits[:, c].min() for c, rows in enumerate(lost)
    ]
    return logits - np.array(baselines)


def ridge(embeddings: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias that predict `targets`, with a penalty worth one row."""
    from sklearn.linear_model import Ridge  # Late: predicting never needs it.

    spread = float(embeddings.var(axis=0).sum())
    fit = Ridge(alpha=spread or 1.0).fit(embeddings.astype(np.float64), targets)
    return fit.coef_.T, fit.intercept_
