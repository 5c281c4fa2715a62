"""Uncertainty-aware self-training."""

import numpy as np

from jaxst.common.options import options
from jaxst.methods.certainty import CertaintySampling

# These are the authors' constants, which keep the weights between 0.14 and 2.3.
_SCALE, _LEAST_VARIANCE = 0.1, 1e-10


@options
class Ust(CertaintySampling):
    """UST (Mukherjee and Awadallah 2020).

    Draws the rows on which passes with dropout agree, class by class, and weights each one's
    cross-entropy by `log(1 / variance)` of its pseudo-label's probability over those passes.
    """

    def _weights(self, variances: np.ndarray) -> np.ndarray:
        return -_SCALE * np.log(variances + _LEAST_VARIANCE)
