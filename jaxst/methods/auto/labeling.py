"""Pseudo-labels for the pool, and a cross-validated estimate of their accuracy."""

import dataclasses
import functools

import numpy as np
from scipy.special import softmax

from jaxst import kernels
from jaxst.methods.auto.calibration import estimate_prior, scale_for, without_class_bias
from jaxst.methods.auto.refining import Known, Queries, Rules, refine
from jaxst.methods.records import Anchors, Evidence, Task
from jaxst.training.probe import fit_head, head_logits

_FIRST_GUESS_C = 30.0
# Smoothing over k neighbours blurs the classes unless each has several times k rows.
_ROWS_PER_NEIGHBOR = 3
# A fold's labels are hidden half at a time, so that each estimate uses nearly all the labels.
_PARTS = 2


@dataclasses.dataclass(frozen=True)
class Labeler:
    """Labels the pool under one model. `accuracy` is about how often that model is right.

    `is_student` says that the model has trained on pseudo-labels. Its logits are then a better
    first guess than a fit to the labeled rows.
    """

    task: Task
    evidence: Evidence
    rules: Rules
    k: int
    accuracy: float
    is_student: bool

    def pool(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Probabilities [pool, classes], and the shares that they were held to, if any."""
        belief, prior = self._refined(np.ones(self.task.labeled, bool))
        return belief[: self._pool], prior

    def held_out(self) -> np.ndarray:
        """As `Findings.held_out`.

        The pool too is seen through the fold's model: one that has trained on a row moves that
        row's neighbours towards its label, which flatters the estimate by several points.
        """
        folds, anchors = self.evidence.folds, self.evidence.anchors
        assert folds
        assert anchors
        found = np.zeros((2, self.task.labeled, self.task.classes), np.float32)
        for fold, (logits, embeddings) in enumerate(zip(*folds.labeled, strict=True)):
            pool = {name: seen[fold] for name, seen in folds.pool._asdict().items()}
            seen = Evidence(
                pool, Anchors(embeddings, anchors.labels, logits), self.evidence.descriptions
            )
            labeler = dataclasses.replace(self, evidence=seen)
            rows = np.flatnonzero(folds.assigned == fold)
            rows = rows[np.argsort(anchors.labels[rows], kind="stable")]
            for hidden in (rows[part::_PARTS] for part in range(min(_PARTS, len(rows)))):
                shown = ~np.isin(np.arange(self.task.labeled), hidden)
                alone = labeler._first_guess(labeler._known(shown, with_descriptions=False))
                both = np.stack([softmax(alone, axis=1), labeler._refined(shown)[0]])
                found[:, hidden] = both[:, labeler._pool + hidden]
        return found

    def _refined(self, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Probabilities for the pool and then the labeled rows, from the labels `shown`."""
        rules = self.rules._replace(smoothing=self.rules.smoothing * (self._neighbors > 1))
        if not self.task.linear_head:  # An NLI model's embeddings do not cluster by class.
            rules = rules._replace(refinements=0, smoothing=0.0)
        known = self._known(shown, with_descriptions=True)
        guess = self._first_guess(known)
        prior = self._prior(guess[: self._pool], known)
        return np.asarray(refine(guess, self._queries, known, self.accuracy, prior, rules)), prior

    def _prior(self, guess: np.ndarray, known: Known) -> np.ndarray | None:
        """The given or estimated class prior. Without labels, `guess` is too biased to tell."""
        if self.task.prior is not None:
            return np.array(self.task.prior, np.float32)
        if not self.task.labeled:
            return None
        labels = known.labels[: self.task.labeled][known.weights[: self.task.labeled] > 0]
        counts = np.maximum(np.bincount(labels, minlength=self.task.classes), 1)
        probabilities = softmax(guess * np.asarray(scale_for(guess, self.accuracy)), axis=1)
        return np.asarray(estimate_prior(probabilities, counts))

    def _first_guess(self, known: Known) -> np.ndarray:
        """A fit to the known rows with all classes counting alike, or else the model's logits."""
        shown = known.weights > 0
        labels = known.labels[shown]
        counts = np.bincount(labels, minlength=self.task.classes)
        if self.is_student:
            return self._every("logits")
        if self.task.linear_head and self.task.labeled and counts.all():
            weights = counts.mean() / counts[labels]
            head = fit_head(known.features[shown], labels, _FIRST_GUESS_C, weights, rough=True)
            return head_logits(head, self._queries.features)
        logits = self._every("logits")
        is_raw_entailment = not (self.task.linear_head or self.task.labeled)
        # Two classes may share one statement, whose two logits are already set against each other.
        return without_class_bias(logits) if is_raw_entailment and len(counts) > 2 else logits

    def _known(self, shown: np.ndarray, with_descriptions: bool) -> Known:
        """The labeled rows, then the descriptions."""
        anchors, described = self.evidence.anchors, self.evidence.descriptions
        labels = np.zeros(0, np.int32) if anchors is None else anchors.labels
        known = Known(self._queries.features[self._pool :], labels, shown.astype(np.float32))
        if described is None or not with_descriptions:
            return known
        classes = np.arange(self.task.classes, dtype=np.int32)
        added = Known(self._features(described), classes, np.ones(len(classes), np.float32))
        return Known(*map(np.concatenate, zip(known, added, strict=True)))

    @property
    def _pool(self) -> int:
        return len(self.evidence.measures["logits"])

    @property
    def _neighbors(self) -> int:
        return max(1, min(self.k, self._pool // (_ROWS_PER_NEIGHBOR * self.task.classes)))

    @functools.cached_property
    def _queries(self) -> Queries:
        features = self._features(self._every("embeddings"))
        _, neighbors = kernels.knn(features, features[: self._pool], self._neighbors)
        hints = self.evidence.hints
        hints = np.zeros((self._pool, self.task.classes), np.float32) if hints is None else hints
        return Queries(features, neighbors, hints)

    def _every(self, name: str) -> np.ndarray:
        pool, anchors = self.evidence.measures[name], self.evidence.anchors
        return pool if anchors is None else np.concatenate([pool, getattr(anchors, name)])

    def _features(self, embeddings: np.ndarray) -> np.ndarray:
        """Centres the embeddings on the pool's mean, and scales them to unit length."""
        centred = embeddings - self.evidence.measures["embeddings"].mean(axis=0)
        return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
