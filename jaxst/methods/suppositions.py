"""Entailment pretraining on suppositions, from section 4.1 of the GNC paper."""

from typing import ClassVar

from jaxst.common.options import options
from jaxst.methods.base import Defaults
from jaxst.methods.supervised import Supervised


@options
class Suppositions(Supervised):
    """Trains on labeled (premise, hypothesis) pairs, each written as one string.

    "H is entailed by P" has the pair's label. The `negated` "H is not true when P is true" swaps
    entailment and contradiction. The saved model then gets every template as one string.
    """

    defaults: ClassVar[Defaults] = Defaults(epochs=1)

    negated: bool = True
