"""Cross-validation folds, so that each labeled row is scored by a model that did not train on it.

Every fold's model starts from the same parameters, so the models can be averaged into one
(Wortsman et al. 2022, "Model soups").
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxst.training.model import Model, Outputs, Params

NEVER_HELD_OUT = -1


def assign_folds(labels: np.ndarray, folds: int, key: jax.Array) -> np.ndarray:
    """Returns each row's fold, stratified by class. A class's only row is never held out."""
    eligible = np.flatnonzero((np.bincount(labels)[labels] > 1) & (folds > 1))
    shuffled = eligible[np.asarray(jax.random.permutation(key, len(eligible)))]
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    assigned = np.full(len(labels), NEVER_HELD_OUT)
    assigned[by_class] = np.arange(len(by_class)) % folds
    return assigned


class FoldAverage(NamedTuple):
    """The mean `params` of the folds finished so far, and their outputs, as in `Folds`."""

    params: Params
    labeled: Outputs
    pool: Outputs

    @classmethod
    def empty(
        cls, model: Model, classes: int, folds: int, labeled: int, pool: int
    ) -> "FoldAverage":
        def blank(rows: int) -> Outputs:
            widths = classes, model.transformer.architecture.embedding_size
            return Outputs._make(np.zeros((folds, rows, width), np.float32) for width in widths)

        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), model.params)
        return cls(zeros, blank(labeled), blank(pool))

    @jax.jit
    def added(self, fold: int, params: Params, labeled: Outputs, pool: Outputs) -> "FoldAverage":
        mean = jax.tree.map(lambda old, new: old + (new - old) / (fold + 1), self.params, params)
        seen = jax.tree.map(lambda stack, new: stack.at[fold].set(new), self[1:], (labeled, pool))
        return FoldAverage(mean, *seen)
