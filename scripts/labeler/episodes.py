"""Small tasks, drawn from the sets that `embed.py` stored. This file needs only NumPy.

Every row of an episode comes from a set's training file, so no test row is ever tuned on.
"""

import functools
import json
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

# The sets of one group are held out together. Sets that share texts are in the same group.
GROUPS = (
    [
        "sms_spam",
        "banking77",
        "sst5",
        "issue_type",
        "amazon_cf",
        "subjectivity",
        "mr_llm",
        "goemotions",
    ],
    [
        "agnews",
        "atis",
        "cr",
        "fomc",
        "hwu64",
        "unfair_clauses",
        "agnews_crowd",
        "agnews_rules",
        "agnews_votes",
    ],
    [
        "chemprot",
        "developer_tone",
        "medical",
        "stackoverflow",
        "suggestions",
        "clinc150",
        "nlupp_banking",
    ],
)
_OWN_KINDS = {
    "clinc150": ("none", "none with examples", "no flag"),
    **dict.fromkeys(("goemotions", "nlupp_banking"), ("several",)),
    **dict.fromkeys(
        ("agnews_crowd", "agnews_rules", "agnews_votes", "mr_llm"),
        ("real votes", "real votes, trusted"),
    ),
}
KINDS = (
    *("3 a class", "8 a class", "random", "uneven", "skewed", "skewed, random", "lacking"),
    *("names", "votes", "votes, trusted", "none", "none with examples", "no flag"),
)
SETS = sorted(name for group in GROUPS for name in group)
MAIN_SETS = [name for name in SETS if name not in _OWN_KINDS]
_MANY_CLASSES, _MOST_SCORED = 20, 500


class Rows(NamedTuple):
    """Texts as `embeddings` and `tokens`, with their true `labels` as indices or masks."""

    embeddings: np.ndarray
    tokens: list[np.ndarray]
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.embeddings[rows], [self.tokens[row] for row in rows], self.labels[rows])

    def joined(self, other: "Rows") -> "Rows":
        embeddings = np.concatenate([self.embeddings, other.embeddings])
        return Rows(embeddings, self.tokens + other.tokens, np.append(self.labels, other.labels))


class Episode(NamedTuple):
    """A task, and the rows on which its classifier is scored.

    Attributes:
      names: [classes, width], the embeddings of the class names.
      votes: [labeled + pool, sources, classes], or None.
      teacher: the zero-shot head's logits and the entailment model's, each [pool, classes].
      none_class: the class of the texts of no class, if the task names one. If it does not, their
        label is one past the last class.
    """

    name: str
    kind: str
    seed: int
    labeled: Rows
    pool: Rows
    scored: Rows
    names: np.ndarray
    votes: np.ndarray | None = None
    teacher: tuple[np.ndarray, np.ndarray] | None = None
    none_class: int | None = None


@functools.cache
def _stored(cache: Path, name: str) -> tuple[Rows, dict[str, np.ndarray]]:
    stored = dict(np.load(cache / f"{name}.npz"))
    tokens = np.split(stored["ids"], stored["offsets"][1:-1])
    return Rows(stored["embeddings"], tokens, stored["labels"]), stored


def episodes(cache: Path, seeds: Iterable[int], sets: Iterable[str] = SETS) -> Iterator[Episode]:
    for seed in seeds:
        for name in sets:
            for kind in _OWN_KINDS.get(name, KINDS):
                yield draw(cache, name, kind, seed)


def draw(cache: Path, name: str, kind: str, seed: int) -> Episode:
    rng = np.random.default_rng([seed, zlib.crc32(json.dumps([name, kind]).encode())])
    rows, stored = _stored(cache, name)
    names, none_class = stored["names"], None
    if kind.startswith("no"):
        rows, names = _with_strays(cache, name, rows, names, rng)
        if kind != "no flag":
            none_class, names = len(names), np.vstack([names, stored["other"]])
    classes, order = len(names), rng.permutation(len(rows.labels))
    if kind.startswith("skewed") or (kind == "names" and seed % 2):
        spare = _skewed(order, rows.labels, rng)
    else:
        spare = order
    labeled = _labeled(kind, spare if "random" in kind else order, rows.labels, classes, rng)
    if kind == "none":
        labeled = labeled[rows.labels[labeled] != none_class]
    spare = spare[~np.isin(spare, labeled)]
    scored, pool = np.split(spare, [min(_MOST_SCORED, len(spare) // 3)])
    pool = pool[: 2000 if classes >= _MANY_CLASSES else 1000]
    if kind == "lacking":
        pool = pool[rows.labels[pool] != rng.integers(classes)]
    votes, both = None, np.concatenate([labeled, pool])
    if kind.startswith("real votes"):
        votes = stored["votes"][both]
    elif kind.startswith("votes"):
        votes = _simulated_votes(rows.take(both), classes, rng)
    teacher = (stored["zero_shot"][pool], stored["entailment"][pool]) if kind == "names" else None
    parts = map(rows.take, (labeled, pool, scored))
    return Episode(name, kind, seed, *parts, names, votes, teacher, none_class)


def _labeled(
    kind: str, order: np.ndarray, labels: np.ndarray, classes: int, rng: np.random.Generator
) -> np.ndarray:
    def first(counts: np.ndarray | int) -> np.ndarray:
        sizes = np.broadcast_to(counts, classes)
        return np.concatenate([order[labels[order] == c][: sizes[c]] for c in range(classes)])

    is_large = classes >= _MANY_CLASSES
    if kind == "several":
        return order[: rng.choice([100, 200, 300])]
    if kind == "names" or kind.endswith("votes"):
        return order[:0]
    if "random" in kind or kind == "none with examples":
        # A user who knows the classes finds one text of each.
        return np.union1d(order[: max(50, classes * (5 if is_large else 10))], first(1))
    if kind == "uneven":
        return first(rng.integers(2, 9 if is_large else 21, classes))
    return first(3 if kind == "3 a class" or "trusted" in kind else 5 if is_large else 8)


def _skewed(order: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Thins the classes by factors from 1 to 1/8, and keeps at least a dozen rows of each."""
    counts = np.bincount(labels)
    kept = np.maximum(rng.permutation(np.geomspace(1, 1 / 8, len(counts))), 12 / counts)
    return order[rng.random(len(order)) < kept[labels[order]]]


def _with_strays(
    cache: Path, name: str, rows: Rows, names: np.ndarray, rng: np.random.Generator
) -> tuple[Rows, np.ndarray]:
    """Adds texts of no class: some of the set's own classes if it has many, or other sets' rows."""
    share = rng.choice([0.0, 0.1, 0.25, 0.4])
    if len(names) >= _MANY_CLASSES:
        is_known = rng.permutation(len(names)) >= max(share, 0.05) * len(names)
        is_known &= np.bincount(rows.labels) < len(rows.labels) / 12  # CLINC's own `oos`.
        numbers = np.where(is_known, np.cumsum(is_known) - 1, is_known.sum())
        return rows._replace(labels=numbers[rows.labels]), names[is_known]
    group = next(group for group in GROUPS if name in group)
    others = [other for other in group if other in MAIN_SETS and other != name]
    count = max(int(len(rows.labels) * share / (1 - share) / len(others)), 1)
    for other in others:
        strays = _stored(cache, other)[0].take(rng.choice(1000, count, replace=False))
        rows = rows.joined(strays._replace(labels=np.full(count, len(names))))
    return rows, names


def _simulated_votes(rows: Rows, classes: int, rng: np.random.Generator) -> np.ndarray:
    """One or three sources. Half of a source's mistakes go to one class for each true class."""
    count, sources = len(rows.labels), rng.choice([1, 1, 3])
    votes = np.zeros((count, sources, classes), np.uint8)
    is_asked = rng.random(count) < rng.choice([0.3, 1.0])
    is_asked[np.unique(rows.labels, return_index=True)[1]] = True
    for source in range(sources):
        is_wrong = rng.random(count) > rng.choice([0.7, 0.8, 0.9, 1.0])
        is_wrong[np.unique(rows.labels, return_index=True)[1]] = False
        usual, any_other = rng.integers(1, classes, classes), rng.integers(1, classes, count)
        steps = np.where(rng.random(count) < 0.5, usual[rows.labels], any_other)
        votes[np.arange(count), source, (rows.labels + is_wrong * steps) % classes] = is_asked
    return votes


def scores(truth: np.ndarray, answers: np.ndarray) -> tuple[float, float]:
    """Accuracy and macro-F1 of a mask of `answers`. With several labels, micro- and macro-F1."""
    if truth.ndim == 1:
        answers = np.pad(answers, [(0, 0), (0, 1)])
        truth = truth[:, None] == np.arange(answers.shape[1])
    hits, sizes = (truth & answers).sum(axis=0), truth.sum(axis=0) + answers.sum(axis=0)
    return 2 * hits.sum() / sizes.sum(), np.mean(2 * hits[sizes > 0] / sizes[sizes > 0])
