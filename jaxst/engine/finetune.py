"""The settings for fine-tuning on the labeled rows, which is part of the warm start."""

import dataclasses
from typing import Literal

from jaxst.common.options import Count, Natural, Positive, options
from jaxst.methods import Defaults

# A new head on the [CLS] token gets at least four times `min_steps`: 200 steps for most methods.
_NEW_CLS_HEAD_FACTOR = 4


@options
class FinetuneConfig:
    steps: Natural | None = None
    batch_size: Count = 16
    learning_rate: Positive | None = None
    head_init: Literal["probe", "random"] = "probe"
    probe_c: Positive | None = None
    folds: Count | None = None

    def for_task(self, labeled: int, new_cls_head: bool, defaults: Defaults) -> "FinetuneConfig":
        """Fills in the settings that are None, for a run with `labeled` rows."""
        folds = self.folds or defaults.folds
        rows = labeled - labeled // folds if folds > 1 else labeled
        epoch = -(-rows // self.batch_size)
        steps = defaults.epochs * epoch
        steps = min(steps, max(epoch, defaults.max_steps or steps))
        steps = max(steps, defaults.min_steps * (_NEW_CLS_HEAD_FACTOR if new_cls_head else 1))
        return dataclasses.replace(
            self,
            steps=steps if self.steps is None else self.steps,
            probe_c=self.probe_c or defaults.probe_c,
            folds=folds,
        )
