"""What a pass sees of a batch of texts, and what a method may keep of that."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxst.data.batches import Batch
from jaxst.training.model import Outputs

Measures = dict[str, Any]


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


def by_text(batch: Batch, outputs: Outputs) -> Seen:
    """Lists the slots of all rows, one after another."""
    index, logits, embeddings = (a.reshape(-1, *a.shape[2:]) for a in (batch.index, *outputs))
    return Seen(index, logits, embeddings, None)


def outputs(seen: Seen) -> Measures:
    return {"logits": seen.logits, "embeddings": seen.embeddings}
