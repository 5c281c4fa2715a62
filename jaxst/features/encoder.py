"""Embeds texts with a pretrained encoder, outside any run."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxst.data.tokenizing import Wording, for_whole_texts, tokenize_in_memory
from jaxst.models import load_pretrained, with_new_head
from jaxst.training import passes
from jaxst.training.compute import ComputeConfig
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.mesh import make_mesh, shard_state
from jaxst.training.model import Model
from jaxst.training.seen import outputs


class Encoded(NamedTuple):
    """`embeddings` [texts, width], and each text's token ids."""

    embeddings: np.ndarray
    tokens: list[np.ndarray]


class Encoder:
    """A checkpoint that reads texts as a default run on the `sample` of texts does.

    Attributes:
      lengths: the sample's, for an `EmbeddingCache` that keeps the batches in a few shapes.
    """

    def __init__(self, model: str, revision: str | None = None, sample: Sequence[str] = ()) -> None:
        # The model needs some head, whose logits nothing reads.
        pretrained = with_new_head(load_pretrained(model, revision), ("", ""), jax.random.key(0))
        self.pretrained, self._compute = pretrained, ComputeConfig()
        limit = pretrained.architecture.max_length
        wording = Wording(limit, prefix=pretrained.prefix)
        self.wording = for_whole_texts(wording, sample, pretrained.tokenizer, limit)
        corpus = tokenize_in_memory(sample, pretrained.tokenizer, self.wording)
        self.lengths = corpus.lengths if sample else None
        mesh = make_mesh(jax.local_devices(), None, pretrained.params)
        transformer = self._compute.transformer(pretrained.architecture, mesh)
        self.model = Model(shard_state(mesh, pretrained.params), {}, transformer, None, mesh)

    def encode(
        self, texts: Sequence[str], cache: EmbeddingCache | None = None, track: passes.Track = iter
    ) -> Encoded:
        """`cache` spares the encoder the texts that it has seen, and `track` shows progress."""
        corpus = tokenize_in_memory(texts, self.pretrained.tokenizer, self.wording)
        seen = passes.run_pass(self.model, corpus, outputs, self._compute, track=track, cache=cache)
        return Encoded(seen["embeddings"], [corpus.tokens(row)[0] for row in range(len(corpus))])
