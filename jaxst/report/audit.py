"""The final model's view of every pool row, and the tables that follow from it."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxst import kernels
from jaxst.data.tables import GUESS_COLUMN, Roles, Rows, label_key, label_keys
from jaxst.data.templates import describe
from jaxst.data.tokenizing import Corpus
from jaxst.methods.ledger import Ledger
from jaxst.training import passes
from jaxst.training.compute import ComputeConfig
from jaxst.training.mesh import shard_state, to_host
from jaxst.training.model import Model

_NEAREST = 3
# A label is suspect if, out of fold, it gets less than the first and another class the second.
_DOUBTED, _PREFERRED = 0.2, 0.5

Row = Sequence[Any]


class Audit(NamedTuple):
    """Arrays [pool]. `margin` is the lead over the second class; `nearest` is [pool, k]."""

    label: np.ndarray
    confidence: np.ndarray
    margin: np.ndarray
    nearest: np.ndarray


class Suspect(NamedTuple):
    """A labeled row, the probability of its own label out of fold, and the likeliest class."""

    row: int
    given_probability: float
    suggested: int
    suggested_probability: float


def audit_pool(
    model: Model,
    pool: Corpus,
    labeled: Corpus | None,
    compute: ComputeConfig,
    known: passes.Seen | None = None,
    track: passes.Track = iter,
) -> Audit:
    """Makes a pass over the rows of `pool` that are not `known` already."""
    anchors = None
    if labeled is not None:
        seen = passes.run_pass(model, labeled, passes.outputs, compute)
        anchors = shard_state(model.mesh, seen["embeddings"])
    measure = functools.partial(_measure, anchors=anchors)
    if known is None:
        return Audit(**passes.run_pass(model, pool, measure, compute, track=track))
    rest = np.setdiff1d(np.arange(len(pool)), known.index, assume_unique=True)
    found = passes.run_pass(model, pool, measure, compute, texts=rest, track=track)
    for name, values in to_host(measure(known)).items():
        blank = np.zeros((len(pool), *values.shape[1:]), values.dtype)
        found.setdefault(name, blank)[known.index] = values
    return Audit(**found)


@jax.jit
def _measure(seen: passes.Seen, anchors: jax.Array | None) -> passes.Measures:
    best, classes = jax.lax.top_k(jax.nn.softmax(jnp.asarray(seen.logits, jnp.float32)), 2)
    nearest = classes[:, :0]
    if anchors is not None:
        _, nearest = kernels.knn(seen.embeddings, anchors, min(_NEAREST, len(anchors)))
    margin = best[:, 0] - best[:, 1]
    return {"label": classes[:, 0], "confidence": best[:, 0], "margin": margin, "nearest": nearest}


def audit_table(
    audit: Audit,
    pool: Rows,
    labeled: Rows | None,
    classes: Sequence[str],
    ledger: Ledger,
    sample: np.ndarray,
) -> Iterator[Row]:
    """A header, then a line for each pool row. `ledger` covers the rows numbered in `sample`."""
    yield [
        *("row", *pool.text_columns, "pseudo_label", "confidence"),
        *("round", "trained_as", "weight", "score"),
        *("nearest_rows", "nearest_labels", "nearest_text"),
    ]
    places = {row: place for place, row in enumerate(sample.tolist())}
    known, labels = ([], []) if labeled is None else (labeled.texts(), labeled.labels())
    known_numbers = [] if labeled is None else labeled.numbers.tolist()
    for row, (source_row, parts) in enumerate(zip(pool.numbers, _parts(pool), strict=True)):
        history: Row = [None] * 4
        if (place := places.get(row)) is not None:
            history = _history(ledger, place, classes)
        nearest = audit.nearest[row].tolist()
        yield [
            *(int(source_row), *parts, classes[audit.label[row]], _rounded(audit.confidence[row])),
            *history,
            " ".join(str(known_numbers[number]) for number in nearest),
            " | ".join(str(labels[number]) for number in nearest),
            joined(known[nearest[0]]) if nearest else None,
        ]


def _history(ledger: Ledger, row: int, classes: Sequence[str]) -> Row:
    score = _rounded(ledger.scores[row])
    if not ledger.first_round[row]:
        return [None, None, 0.0, score]
    label, weight = classes[ledger.labels[row]], _rounded(ledger.weights[row])
    return [int(ledger.first_round[row]), label, weight, score]


def find_suspects(labels: np.ndarray, probabilities: np.ndarray, rows: np.ndarray) -> list[Suspect]:
    """The labels that look wrong, worst first. The arrays hold the labeled rows in `rows`."""
    given = probabilities[np.arange(len(labels)), labels]
    best, suggested = probabilities.max(axis=1), probabilities.argmax(axis=1)
    return [
        Suspect(int(rows[i]), float(given[i]), int(suggested[i]), float(best[i]))
        for i in np.argsort(given, kind="stable")
        if given[i] < _DOUBTED and best[i] > _PREFERRED
    ]


def suspects_table(
    suspects: Sequence[Suspect], labeled: Rows, classes: Sequence[str]
) -> Iterator[Row]:
    yield [
        *("row", *labeled.text_columns, "label", "label_probability"),
        *("suggested_label", "suggested_probability"),
    ]
    rows = labeled.take(np.array([suspect.row for suspect in suspects], int))
    described = zip(rows.numbers.tolist(), _parts(rows), rows.labels(), strict=True)
    for suspect, (number, parts, label) in zip(suspects, described, strict=True):
        yield [
            *(number, *parts, label, _rounded(suspect.given_probability)),
            *(classes[suspect.suggested], _rounded(suspect.suggested_probability)),
        ]


def worth_labeling(audit: Audit, pool: Rows, labeled: Rows | None, count: int) -> np.ndarray:
    """The pool rows with the closest calls, taking the predicted classes in turn."""
    by_class = np.lexsort((audit.margin, audit.label))
    sizes = np.bincount(audit.label)
    turns = np.arange(len(by_class)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    seen = set() if labeled is None else set(labeled.texts())
    chosen: list[int] = []
    for row in by_class[np.lexsort((audit.margin[by_class], turns))]:
        if len(chosen) == count:
            break
        if (text := pool.texts(row, row + 1)[0]) not in seen:
            seen.add(text)
            chosen.append(row)
    return np.array(chosen, int)


def label_next_table(
    rows: np.ndarray,
    audit: Audit,
    pool: Rows,
    labeled: Rows | None,
    described: Mapping[str, str | None],
    named: Roles,
) -> Iterator[Row]:
    """Rows to label, then those labeled already, in the columns that the run was told to read."""
    classes = list(described)
    first = list(named.text) or pool.text_columns[:1]
    second = [named.pair or "text_b"] if pool.is_pair else []
    yield [*first, *second, named.label or "label", GUESS_COLUMN]
    gap = [None] * (len(first) - 1)  # Columns that were joined stay joined, in the first of them.
    for row, (text, *pair) in zip(rows, _parts(pool.take(rows)), strict=True):
        yield [text, *gap, *pair, None, classes[audit.label[row]]]
    if labeled is not None:
        for (text, *pair), label in zip(_parts(labeled), labeled.labels(), strict=True):
            yield [text, *gap, *pair, label, None]
    # A class without a labeled row would be missing from the next run.
    known = label_keys([] if labeled is None else list(labeled.label_counts()))
    for name, description in zip(classes, describe(described), strict=True):
        if label_key(name) not in known and not pool.is_pair:
            yield [description, *gap, name, None]


def joined(text: str | tuple[str, str]) -> str:
    return text if isinstance(text, str) else " | ".join(text)


def _parts(rows: Rows) -> Iterator[Sequence[str]]:
    return ((text,) if isinstance(text, str) else text for text in rows.each_text())


def _rounded(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 4)
