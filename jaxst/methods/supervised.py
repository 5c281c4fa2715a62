"""Training on the labeled rows alone."""

from typing import ClassVar

from jaxst.common.options import options
from jaxst.methods.base import Method
from jaxst.methods.records import Needs


@options
class Supervised(Method):
    """Stops after the warm start. Given every label, it is the upper bound for self-training."""

    needs: ClassVar[Needs] = Needs(needs_labels=True, uses_pool=False, uses_multi_label=True)
