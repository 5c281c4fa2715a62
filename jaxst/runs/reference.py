"""Takes from a run's results what its model needs to count and to monitor new texts."""

import numpy as np

from jaxst.evaluation.audit import Audit
from jaxst.evaluation.reference import Reference, confusions, describe_pool
from jaxst.evaluation.results import Results
from jaxst.methods import Findings


def reference_of(results: Results, findings: Findings, classes: int) -> Reference | None:
    """Returns None if the final model never saw the pool."""
    space, known, scored = results.space, results.familiarity, results.scored
    if findings.pool is not None:
        logits, embeddings = (np.asarray(values, np.float32) for values in findings.pool)
        probabilities, is_stray = space.probabilities(logits), findings.is_far
        unfamiliarity = np.full(len(logits), np.nan)
        if known:
            labeled = sum(results.class_counts.get("your labels", ()))
            unfamiliarity = known.as_if_new(embeddings, len(embeddings) + labeled)
    elif results.audit:  # Only the labeled rows went into the familiarity.
        probabilities, is_stray = _probabilities(results.audit, classes), None
        unfamiliarity = results.audit.unfamiliarity
    else:
        return None
    observed = confusions(space, scored.masks[0], scored.probabilities) if scored else None
    return describe_pool(space, probabilities, unfamiliarity, is_stray, observed)


def _probabilities(audit: Audit, classes: int) -> np.ndarray:
    """If the audit kept only the likeliest class, the others share the rest evenly."""
    if audit.probabilities.size:
        return audit.probabilities
    sure = audit.confidence[:, None]
    return np.where(audit.label[:, None] == np.arange(classes), sure, (1 - sure) / (classes - 1))
