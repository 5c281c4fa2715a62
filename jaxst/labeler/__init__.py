"""One model that labels a pool from all the evidence, as pure functions of arrays.

A row's log-probability of a class is a sum of terms::

    log q[i, c] = text[i, c] + log share[c] + sum over sources of log confusion[c, vote[i]]

The text's term starts as a ridge regression on the labels, the votes, the class descriptions and a
teacher's logits (`guess.py`). A discriminant that is fitted to `q` then refines it (`model.py`).

    geometry = prepare(embeddings, words, is_row)      # once for a pool
    posterior, info = fit(Constants(), geometry, evidence)
    head = fit_head(Constants(), geometry, posterior.probabilities, posterior.weights)

Everything is jitted, and can be mapped over folds, episodes and constants. `pad_rows` and
`gather_evidence` pad to a few sizes, so that a new label compiles nothing.
"""

from jaxst.labeler.constants import Constants
from jaxst.labeler.evidence import Evidence, gather_evidence, pad_rows
from jaxst.labeler.geometry import Geometry, prepare
from jaxst.labeler.model import Info, Posterior, fit, fit_head, head_weights
from jaxst.labeler.ridge import fit_ridge
from jaxst.labeler.sources import weigh_votes

__all__ = [
    "Constants",
    "Evidence",
    "Geometry",
    "Info",
    "Posterior",
    "fit",
    "fit_head",
    "fit_ridge",
    "gather_evidence",
    "head_weights",
    "pad_rows",
    "prepare",
    "weigh_votes",
]
