"""What plain self-training and GNC share: choosing pseudo-labels and the loss on them."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from jaxst.common.logits import with_equal_shares
from jaxst.common.options import Count, NonNegative, ProperFraction, options
from jaxst.data.batches import Batch
from jaxst.errors import JaxstError
from jaxst.methods.base import Method, cross_entropy
from jaxst.methods.records import Anchors, State, Task
from jaxst.training.model import Model
from jaxst.training.seen import Measures, Seen
from jaxst.training.step import Metrics, Step


@options
class PseudoLabeling(Method):
    """Trains on hard pseudo-labels, and on the labeled rows with a weight of 1."""

    batch_size: Count = 16
    labeled_batch_size: Count = 8
    lam: ProperFraction = 0.5
    threshold: ProperFraction = 0.0
    drop_share: ProperFraction = 0.0
    confidence_penalty: NonNegative = 0.0
    equal_shares: bool = False

    def batch_sizes(self, task: Task) -> dict[str, int]:
        labeled = {"labeled": self.labeled_batch_size} if task.labeled and self.lam else {}
        return {"drawn": self.batch_size, **labeled}

    def measure(self, state: State, seen: Seen, anchors: Anchors | None) -> Measures:
        logits = {"logits": seen.logits} if self.equal_shares else {}
        return {**super().measure(state, seen, anchors), **logits}

    def _pseudo_labels(self, measures: Measures) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class and confidence. With `equal_shares`, the teacher's bias is removed."""
        if not self.equal_shares:
            return measures["label"], measures["confidence"]
        found = softmax(with_equal_shares(measures["logits"]), axis=1)
        return found.argmax(axis=1).astype(np.int32), found.max(axis=1)

    def _confident_rows(self, confidence: np.ndarray) -> np.ndarray:
        """Masks the rows above `threshold`, except the pool's least confident `drop_share`."""
        chosen = confidence > self.threshold
        chosen[np.argsort(confidence, kind="stable")[: int(self.drop_share * len(chosen))]] = False
        if not chosen.any():
            raise JaxstError(
                f"No pseudo-label is above the threshold of {self.threshold}: the most confident "
                f"has {confidence.max():.3f}. Lower the threshold, and use a new --out."
            )
        return chosen

    def _cost(self, state: State, losses: jax.Array) -> jax.Array:
        """Turns each pseudo-label's cross-entropy into the term that its weight multiplies."""
        return losses

    def loss(
        self, model: Model, state: State, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        outputs = dict(zip(batches, model.together(*batches.values(), key=key), strict=True))
        drawn, logits = batches["drawn"], outputs["drawn"].logits
        costs = self._cost(state, cross_entropy(logits, drawn.labels))
        # MRKLD (Zou et al. 2019): KL(uniform || p), up to a constant.
        smoothing = -jnp.mean(jax.nn.log_softmax(logits), axis=-1)
        loss = drawn.mean(drawn.weights * (costs + self.confidence_penalty * smoothing))
        if "labeled" in batches:
            labeled = batches["labeled"]
            known = labeled.mean(cross_entropy(outputs["labeled"].logits, labeled.labels))
            loss = self.lam * known + (1 - self.lam) * loss
        return loss, {}
