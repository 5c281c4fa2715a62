"""The entailment teacher as it comes."""

from typing import ClassVar

from jaxst.common.options import options
from jaxst.methods.base import Method


@options
class ZeroShot(Method):
    """Trains nothing: the baseline that self-training without labels has to beat."""

    uses_labels: ClassVar[bool] = False
    uses_pool: ClassVar[bool] = False
