"""Embeds texts with a pretrained encoder, outside any run."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxst.data.tokenizing import Wording, tokenize_in_memory
from jaxst.models import load_pretrained, with_new_head
from jaxst.training import passes
from jaxst.training.compute import ComputeConfig
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.mesh import make_mesh, shard_state
from jaxst.training.model import Model


class Encoded(NamedTuple):
    """`embeddings` [texts, width], and each text's token ids."""

    embeddings: np.ndarray
    tokens: list[np.ndarray]


class Encoder:
    """A checkpoint that reads texts as a run with default settings does."""

    def __init__(self, model: str, revision: str | None = None, max_length: int = 128) -> None:
        # The model needs some head, whose logits nothing reads.
        pretrained = with_new_head(load_pretrained(model, revision), ("", ""), jax.random.key(0))
        self.pretrained, self._compute = pretrained, ComputeConfig()
        length = min(max_length, pretrained.architecture.max_length)
        self.wording = Wording(length, prefix=pretrained.prefix)
        mesh = make_mesh(jax.local_devices(), None, pretrained.params)
        transformer = self._compute.transformer(pretrained.architecture, mesh)
        self.model = Model(shard_state(mesh, pretrained.params), {}, transformer, None, mesh)

    def encode(
        self, texts: Sequence[str], cache: EmbeddingCache | None = None, track: passes.Track = iter
    ) -> Encoded:
        """`cache` spares the encoder the texts that it has seen, and `track` shows progress."""
        corpus = tokenize_in_memory(texts, self.pretrained.tokenizer, self.wording)
        seen = passes.run_pass(
            self.model, corpus, passes.outputs, self._compute, track=track, cache=cache
        )
        return Encoded(seen["embeddings"], [corpus.tokens(row)[0] for row in range(len(corpus))])
