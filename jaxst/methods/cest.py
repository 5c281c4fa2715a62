"""Contrast-enhanced self-training."""

import math
from typing import Annotated, ClassVar

import jax
import jax.numpy as jnp
from pydantic import Field

from jaxst.common.options import NonNegative, Positive, options
from jaxst.data.batches import Batch
from jaxst.data.packing import EMPTY
from jaxst.methods.base import cross_entropy
from jaxst.methods.certainty import CertaintySampling
from jaxst.methods.records import Needs, State
from jaxst.training.model import Model
from jaxst.training.step import Metrics, Step

_EDGES, _MARGIN = 2, 1.0


@options
class Cest(CertaintySampling):
    """CEST (Tsai et al. 2022).

    Draws rows as UST does, and trains on a cross-entropy whose slope is capped at `tau`. A graph
    links each text of a step to the most certain texts of its own class, which pull it closer,
    and to the most certain of the other classes, which push it away.
    """

    needs: ClassVar[Needs] = Needs(needs_labels=True, mixes_rows=True)

    weight: NonNegative = 0.75
    tau: Annotated[Positive, Field(ge=1)] = 10.0

    def loss(
        self, model: Model, state: State, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        drawn = batches["drawn"]
        logits, embeddings = model(drawn, key)
        costs = huberised(cross_entropy(logits, drawn.labels), self.tau)
        contrast = drawn.mean(graph_loss(embeddings, drawn, state.variances[drawn.index]))
        return drawn.mean(drawn.weights * costs) + self.weight * contrast, {"contrast": contrast}


def huberised(losses: jax.Array, tau: float) -> jax.Array:
    """`-log p` down to `p = 1 / tau`, and its tangent below (Menon et al. 2020)."""
    knee = math.log(tau)
    return jnp.where(losses < knee, losses, knee + 1 - tau * jnp.exp(-losses))


def graph_loss(embeddings: jax.Array, batch: Batch, variances: jax.Array) -> jax.Array:
    """For each text, `d²` along its edges within a class and `max(0, 1 - d)²` along the others.

    `d` is the distance between unit vectors, so that the margin means the same in every model.
    """
    vectors = embeddings.reshape(-1, embeddings.shape[-1])
    vectors *= jax.lax.rsqrt(jnp.maximum(jnp.square(vectors).sum(axis=-1, keepdims=True), 1e-12))
    squares = jnp.maximum(2 - 2 * jnp.matmul(vectors, vectors.T, precision="highest"), 1e-12)
    labels, order = batch.labels.ravel(), jnp.argsort(variances.ravel())
    others = (batch.index.ravel() != EMPTY)[None] & ~jnp.eye(len(labels), dtype=bool)
    alike = labels[:, None] == labels[None]

    def along_edges(costs: jax.Array, allowed: jax.Array) -> jax.Array:
        costs, allowed = costs[:, order], allowed[:, order]
        edges = allowed & (allowed.cumsum(axis=1) <= _EDGES)
        return jnp.sum(costs, axis=1, where=edges) / jnp.maximum(edges.sum(axis=1), 1)

    pull = along_edges(squares, others & alike)
    push = along_edges(jnp.square(jax.nn.relu(_MARGIN - jnp.sqrt(squares))), others & ~alike)
    return (pull + push).reshape(batch.index.shape) / 2
