"""Entailment pretraining on suppositions, from section 4.1 of the GNC paper."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from jaxst.common.options import options
from jaxst.data.templates import Template
from jaxst.errors import JaxstError
from jaxst.methods.records import Defaults, Needs, Rewording
from jaxst.methods.supervised import Supervised
from jaxst.models.nli import ENTAILMENT_MODEL, nli_indices

# MNLI is worded as RTE is. It has no `true_class`, because all three outputs are trained.
_PLAIN = dataclasses.replace(
    Template(name="rte").completed("supposition"), name=None, true_class=None
)
_NEGATED = dataclasses.replace(_PLAIN, supposition="{text_b} is not true when {text_a} is true")


@options
class Suppositions(Supervised):
    """Trains on labeled (premise, hypothesis) pairs, each written as one string.

    "H is entailed by P" has the pair's label. The `negated` "H is not true when P is true" swaps
    entailment and contradiction. The saved model then gets every template as one string.
    """

    needs: ClassVar[Needs] = Supervised.needs._replace(
        defaults=Defaults(epochs=1),
        # With all three classes a checkpoint keeps its head, even if the rows lack one of them.
        classes=("contradiction", "entailment", "neutral"),
        model=ENTAILMENT_MODEL,
    )

    negated: bool = True

    def rewordings(self, classes: Sequence[str], is_pair: bool) -> list[Rewording]:
        if not is_pair:
            raise JaxstError(
                "The method suppositions needs pairs of a premise and a hypothesis. Give rows such "
                "as MNLI's, or name the two with --text-column and --pair-column."
            )
        if not (opposites := list(nli_indices(classes) or ())):
            raise JaxstError(
                "The method suppositions needs the classes entailment and contradiction, but they "
                f"are {', '.join(classes)}. Leave out --classes, and write those names in the "
                "label column."
            )
        same, swapped = np.tile(np.arange(len(classes), dtype=np.int32), (2, 1))
        swapped[opposites] = opposites[::-1]
        return [Rewording(_PLAIN, same), Rewording(_NEGATED, swapped)][: 1 + self.negated]
