"""Training on the labeled rows alone: a method itself, and round 0 of all the others."""

import dataclasses
from typing import ClassVar, Literal

from jaxst.common.options import Count, Natural, Positive, options
from jaxst.methods.base import Defaults, Method

_UNREADY_FACTOR = 4


@options
class FinetuneConfig:
    steps: Natural | None = None
    batch_size: Count = 16
    learning_rate: Positive | None = None
    head_init: Literal["probe", "random"] = "probe"
    probe_c: Positive | None = None
    folds: Count | None = None

    def for_task(self, labeled: int, ready: bool, usual: Defaults) -> "FinetuneConfig":
        """Fills in the gaps. An encoder that is not `ready` to classify sentences trains longer."""
        folds = self.folds or usual.folds
        rows = labeled - labeled // folds if folds > 1 else labeled
        epoch = -(-rows // self.batch_size)
        steps = min(usual.epochs * epoch, max(epoch, usual.max_steps or usual.epochs * epoch))
        steps = max(steps, usual.min_steps * (1 if ready else _UNREADY_FACTOR))
        return dataclasses.replace(
            self,
            steps=steps if self.steps is None else self.steps,
            probe_c=self.probe_c or usual.probe_c,
            folds=folds,
        )


@options
class Supervised(Method):
    """Stops after the fine-tuning on labels. Given every label, it is the upper bound."""

    needs_labels: ClassVar[bool] = True
    uses_pool: ClassVar[bool] = False
