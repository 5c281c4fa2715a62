"""Robust weights, nearest neighbours and sampling, as pure functions of arrays.

Nothing here knows about text or models, and JAX is the only dependency.
"""

from jaxst.kernels.costs import (
    sgm_cost,
    sgm_penalty,
    sgm_weights,
    tls_cost,
    tls_penalty,
    tls_weights,
)
from jaxst.kernels.divergence import knn_divergence
from jaxst.kernels.neighbors import knn
from jaxst.kernels.schedule import GNCSchedule, GNCState, gnc
from jaxst.kernels.selection import sample_without_replacement, score_ema, selection_probs
from jaxst.kernels.solution import GNCSolution, GNCStatus
from jaxst.kernels.solver import gnc_solve
from jaxst.kernels.starts import subset_starts

__all__ = [
    "GNCSchedule",
    "GNCSolution",
    "GNCState",
    "GNCStatus",
    "gnc",
    "gnc_solve",
    "knn",
    "knn_divergence",
    "sample_without_replacement",
    "score_ema",
    "selection_probs",
    "sgm_cost",
    "sgm_penalty",
    "sgm_weights",
    "subset_starts",
    "tls_cost",
    "tls_penalty",
    "tls_weights",
]
