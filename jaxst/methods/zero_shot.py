"""An entailment model as a classifier, without training."""

from typing import ClassVar

from jaxst.common.options import options
from jaxst.methods.base import Method
from jaxst.methods.records import Needs


@options
class ZeroShot(Method):
    """Trains nothing. It is the baseline that self-training without labels has to beat."""

    needs: ClassVar[Needs] = Needs(uses_labels=False, uses_pool=False)
