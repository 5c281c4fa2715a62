"""A contrastive loss against class prototypes: each text is pulled to its class's mean embedding.

The loss is the cross-entropy of a head that holds the prototypes. Every class is in the softmax of
every row, so confusable classes meet without being in one batch, and a row's loss needs no others.
"""

import numpy as np

from jaxst.data.batches import Source
from jaxst.data.tokenizing import Corpus, joined
from jaxst.training.model import Params

# At the highest temperature even a right answer has a loss, so the encoder moves the classes apart.
# With many classes that temperature would merge the similar ones, so it falls as 3 / classes.
_TEMPERATURE_BY_CLASSES, _TEMPERATURES = 3.0, (0.04, 0.25)
# In the round on the labels, a prototype weighs the pool up to this many times the labeled rows.
_POOL_ODDS = 2.0
_STEPS_PER_ROOT = 3
# A class counts as if it had this part of the mean class's rows besides its own.
_SMOOTHING = 0.25


def prototype_head(embeddings: np.ndarray, members: np.ndarray, variance: float) -> Params:
    """A head whose logits are `-|embedding - prototype|**2 / (2 * temperature * variance)`.

    Args:
      embeddings: [rows, width].
      members: [rows, classes], each row's weight in each class's prototype.
      variance: the total variance of the pool's embeddings, which differs between encoders.
    """
    members = members + 1e-9  # A class without rows gets the mean of them all.
    prototypes = members.T @ embeddings / members.sum(axis=0)[:, None]
    centre = prototypes.mean(axis=0)
    temperature = np.clip(_TEMPERATURE_BY_CLASSES / len(prototypes), *_TEMPERATURES)
    kernel = (prototypes - centre) / (temperature * variance + 1e-9)
    bias = -np.sum(kernel * (prototypes + centre), axis=1) / 2
    return {"kernel": kernel.T.astype(np.float32), "bias": bias.astype(np.float32)}


def capped(members: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Scales down the pool's `members` [rows, classes], given each class's count of `labels`.

    Prototypes of a few labels alone would blur the pool's clusters, and those of the pool alone
    would teach only what the labeler knows.
    """
    return members * np.minimum(_POOL_ODDS * labels / (members.sum(axis=0) + 1e-9), 1)


def examples(labeled: Source, descriptions: Corpus | None, classes: int) -> Source:
    """The labeled rows and a row for each description, weighted so that rare classes count too."""
    corpus, labels, _ = labeled
    assert labels is not None
    if descriptions is not None:
        corpus, labels = joined(corpus, descriptions), np.append(labels, np.arange(classes))
    weights = 1 / (np.bincount(labels)[labels] + _SMOOTHING * len(labels) / classes)
    return Source(corpus, labels, weights / weights.mean())


def steps_for(rows: int) -> int:
    """How long to train on `rows` labeled rows alone: 12 steps for 16, and 95 for 1,000."""
    return round(_STEPS_PER_ROOT * rows**0.5)
