"""Natural language inference (NLI): the default checkpoint, and the names of its labels."""

from collections.abc import Sequence

ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
CONTRADICTION = ("contradiction", "contradictory", "contradicts")
NOT_ENTAILMENT = ("not_entailment", "non_entailment")
_ENTAILMENT = ("entailment", "entailed", "entails", "entail")


def nli_indices(
    labels: Sequence[str], false_names: Sequence[str] = CONTRADICTION
) -> tuple[int, int] | None:
    """The positions of entailment and contradiction in `labels`, or None if one is missing."""
    names = [name.lower().replace("-", "_").replace(" ", "_") for name in labels]
    true = [names.index(name) for name in _ENTAILMENT if name in names]
    false = [names.index(name) for name in false_names if name in names]
    return (true[0], false[0]) if true and false else None
