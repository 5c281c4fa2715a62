"""AdamW, its learning rate schedule, and the choice of parameters to freeze."""

import dataclasses
import functools
from typing import Literal

import jax
import optax
from flax import traverse_util

from jaxst.common.options import Natural, NonNegative, Positive, options
from jaxst.errors import JaxstError
from jaxst.models import Architecture
from jaxst.training.model import Params

_WARMUP_SHARE = 0.1


@options
class OptimizerConfig:
    """The `optimizer` settings. See docs/settings.md for each field."""

    learning_rate: Positive | None = None
    head_learning_rate: Positive | None = None
    weight_decay: NonNegative = 0.01
    clip_norm: Positive | None = 1.0
    schedule: Literal["linear", "constant"] = "linear"
    freeze_words: bool = True
    freeze_layers: Natural | None = None

    def for_model(
        self,
        architecture: Architecture,
        entailment: bool,
        rate_factor: float = 1.0,
        frozen: int = 0,
    ) -> "OptimizerConfig":
        """A copy in which the learning rates and the `frozen` layers are filled in, unless set."""
        frozen = frozen if self.freeze_layers is None else self.freeze_layers
        if frozen > architecture.num_layers:
            raise JaxstError(
                f"optimizer.freeze_layers is {self.freeze_layers}, but the model has only "
                f"{architecture.num_layers}. Set it to at most that."
            )
        # An Adam step changes a layer's output in proportion to its width, so divide by the width.
        by_width = (1e-5 if entailment else 3e-5 * rate_factor) * 384 / architecture.hidden_size
        rate = self.learning_rate or float(f"{by_width:.2g}")
        # A new head on unit vectors must grow large weights, while an NLI head is already trained.
        head_rate = rate if entailment else 1e-2 if architecture.normalize else 1e-3
        return dataclasses.replace(
            self,
            learning_rate=rate,
            head_learning_rate=self.head_learning_rate or head_rate,
            freeze_layers=frozen,
        )

    def for_prototypes(self, architecture: Architecture, all_layers: bool) -> "OptimizerConfig":
        """A copy for contrastive training of `all_layers`, or else of the top third.

        The steps of all trained layers add up, so more layers than that take a lower rate.
        """
        layers = architecture.num_layers
        usual = 0 if all_layers else 2 * layers // 3
        frozen = usual if self.freeze_layers is None else self.freeze_layers
        factor = 2 * ((layers - usual) / max(layers - frozen, 1)) ** 0.75
        own = self.for_model(architecture, False, factor, frozen)
        # At the encoder's rate, the prototypes in the head hardly move.
        head_rate = self.head_learning_rate or own.learning_rate
        return dataclasses.replace(own, head_learning_rate=head_rate)

    def rate_scale(self, position: int, steps: int) -> float:
        """The share of the full learning rate at step `position` of a round of `steps`."""
        if self.schedule == "constant":
            return 1.0
        warmup = max(1.0, _WARMUP_SHARE * steps)
        return min((position + 1) / warmup, (steps - position) / (steps - warmup + 1), 1.0)


@functools.cache  # The same object for the same settings, so that runs share compiled steps.
def make_optimizer(weight_decay: float, clip_norm: float | None) -> optax.GradientTransformation:
    """AdamW at a rate of 1. `train_step` scales the updates, so a new rate does not recompile."""
    return optax.chain(
        optax.clip_by_global_norm(clip_norm) if clip_norm else optax.identity(),
        optax.adamw(1.0, weight_decay=weight_decay, mask=_matrices),
    )


def _matrices(params: Params) -> Params:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def split_frozen(params: Params, config: OptimizerConfig) -> tuple[Params, Params]:
    """Splits `params` into (trained, frozen). Frozen ones get no gradient or optimiser state."""
    lower = {f"layer_{i}" for i in range(config.freeze_layers or 0)}
    if lower:
        lower.add("embeddings")

    def is_frozen(path: tuple[str, ...]) -> bool:
        return path[0] in lower or (config.freeze_words and path[:2] == ("embeddings", "words"))

    flat = traverse_util.flatten_dict(params)
    trained = {path: leaf for path, leaf in flat.items() if not is_frozen(path)}
    frozen = {path: leaf for path, leaf in flat.items() if is_frozen(path)}
    return traverse_util.unflatten_dict(trained), traverse_util.unflatten_dict(frozen)
