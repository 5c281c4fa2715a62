"""What the user should know about how a run's rows were prepared."""

import numpy as np

from jaxst.common.accuracy import FEWEST_ROWS
from jaxst.runs.setup import Setup
from jaxst.task.checking import CheckedTask

_MANY_UNKNOWN = 0.05
_ROWS_FOR_UNKNOWN_SHARE = 2000


def setup_notes(task: CheckedTask, setup: Setup) -> list[str]:
    notes = [
        f"{corpus.truncated} {role} rows ({corpus.truncated / len(corpus):.1%}) are "
        f"truncated to {setup.spec.wording.most_tokens} tokens. See --max-length and --windows."
        for role, corpus in setup.corpora.items()
        if corpus.truncated
    ]
    job = setup.job
    notes += _none_class_notes(setup) + _unknown_token_notes(setup)
    if setup.continues and job.labeled and job.task.probe_c:
        notes.append(
            "The model comes from an earlier run. If that run trained on these labels, the "
            "held-out accuracy and the calibration are too optimistic. Check them with --test."
        )
    if job.labeled and job.fold_count == 1 < task.needs.defaults.folds and not job.task.probe_c:
        notes.append(
            "No labeled rows are held out, so nothing is calibrated or checked against them. "
            "That needs two rows of a class, folds, and a model that jaxst did not train."
        )
    if setup.pool_size > len(setup.sample):
        notes.append(
            f"Self-training works with a random {len(setup.sample)} of the {setup.pool_size} "
            "unlabeled rows."
        )
    return notes


def _none_class_notes(setup: Setup) -> list[str]:
    job = setup.job
    if job.none_class is None or job.task.sources:
        return []
    labels = job.labeled.labels if job.labeled else None
    if labels is not None:
        is_reference = (np.bincount(labels)[labels] > 1) & (labels != job.none_class)
        if np.sum(is_reference & (True if job.picked is None else ~job.picked)) >= FEWEST_ROWS:
            return []
    return [
        f"The share of {setup.config.none_class!r} is a guess. Measuring it needs {FEWEST_ROWS} "
        "labeled rows that are not from label_next.csv and not the only one of their class."
    ]


def _unknown_token_notes(setup: Setup) -> list[str]:
    """Warns of the rows in which many tokens are the tokenizer's "unknown" token."""
    token = setup.pretrained.special_tokens.get("unk_token")
    if token is None:
        return []
    unknown, found = setup.pretrained.tokenizer.token_to_id(token), []
    for role, corpus in setup.corpora.items():
        rows = np.arange(0, len(corpus), max(1, len(corpus) // _ROWS_FOR_UNKNOWN_SHARE))
        share = np.mean(corpus.gather(corpus.inputs(rows))[0] == unknown)
        if share >= _MANY_UNKNOWN:
            found.append(f"{share:.0%} of the tokens in the {role} rows")
    if not found:
        return []
    return [
        f"Warning: {' and '.join(found)} are unknown to the tokenizer of {setup.pretrained.name}, "
        "so the model cannot read those words. If the texts are not in English, use a multilingual "
        "model, such as --model sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
    ]
