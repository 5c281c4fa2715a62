"""Unsupervised data augmentation."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp

from jaxst.common.options import Positive, ProperFraction, options
from jaxst.data.batches import Batch
from jaxst.methods.base import cross_entropy
from jaxst.methods.consistency import AugmentedConsistency, divergence
from jaxst.methods.records import Needs, State
from jaxst.training.model import Model
from jaxst.training.step import Metrics, Step

_TOO_FEW_PASSED = 0.05


@options
class Uda(AugmentedConsistency):
    """UDA (Xie et al. 2020).

    A text's prediction, if more confident than `threshold`, is sharpened and becomes the target
    of its augmented copy. Training-signal annealing leaves out the labeled rows that the model
    already fits better than a rising ceiling.
    """

    needs: ClassVar[Needs] = Needs(needs_labels=True, mixes_rows=True)

    temperature: Positive = 0.4
    threshold: ProperFraction = 0.8
    annealing: Literal["linear", "log", "exp", "none"] = "linear"

    def _ceiling(self, progress: float | jax.Array, classes: int) -> jax.Array:
        """The annealing threshold, which rises from 1 / classes to 1 during the round."""
        risen = {
            "linear": progress,
            "log": 1 - jnp.exp(-5 * progress),
            "exp": jnp.exp(5 * (progress - 1)),
            "none": jnp.ones_like(progress),
        }[self.annealing]
        return 1 - (1 - jnp.asarray(risen)) * (1 - 1 / classes)

    def loss(
        self, model: Model, state: State, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        labeled, drawn = batches["labeled"], batches["drawn"]
        on_labeled, on_copy = model.together(labeled, batches["augmented"], key=key)
        original = jax.lax.stop_gradient(model)(drawn, key).logits

        losses = cross_entropy(on_labeled.logits, labeled.labels)
        kept = jnp.exp(-losses) <= self._ceiling(step.progress, original.shape[-1])
        # The loss is the mean over the kept rows, weighted by this micro-batch's share of the step.
        kept_share, part = labeled.mean(kept), labeled.mean(jnp.ones_like(losses))
        known = labeled.mean(kept * losses) * part / jnp.where(kept_share > 0, kept_share, 1)

        passed = jax.nn.softmax(original).max(axis=-1) > self.threshold
        gaps = divergence(jax.nn.softmax(original / self.temperature), on_copy.logits)
        consistency = drawn.mean(passed * drawn.weights * gaps)
        metrics = {"consistency": consistency, "passed": drawn.mean(passed), "kept": kept_share}
        return known + self.weight * consistency, metrics

    def advice(self, summary: Mapping[str, Any]) -> str | None:
        if summary["passed"] >= _TOO_FEW_PASSED:
            return None
        return (
            f"Only {summary['passed']:.1%} of the pool passed the threshold of {self.threshold}, "
            "so UDA learned little from it. Lower uda.threshold, or raise finetune.steps."
        )
