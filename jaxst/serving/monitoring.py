"""Streams a file through a model, and compares its texts with the training pool."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxst.data.tables import Chunk
from jaxst.data.templates import Text
from jaxst.evaluation.groups import largest_groups
from jaxst.evaluation.label_spaces import Answer
from jaxst.evaluation.reference import UNFAMILIAR, Tally
from jaxst.serving import counting, shares
from jaxst.serving.base import Served, Tell
from jaxst.serving.drift import Drift, find_drift
from jaxst.serving.periods import Calendar
from jaxst.serving.progress import Progress

_SAMPLE_ROWS, _GROUPED_ROWS, _ROWS_TO_LABEL = 100, 2000, 25


class Kept(NamedTuple):
    """The rows with the lowest `keys` so far. With random keys they are a random sample."""

    keys: np.ndarray
    texts: np.ndarray
    probabilities: np.ndarray
    embeddings: np.ndarray

    def joined(self, earlier: "Kept | None", most: int) -> "Kept":
        """A row whose key is NaN is dropped."""
        both = Kept._make(map(np.concatenate, zip(earlier, self, strict=True))) if earlier else self
        rows = np.argsort(both.keys, kind="stable")[: min(most, np.sum(~np.isnan(both.keys)))]
        return Kept._make(values[rows] for values in both)


class NewGroup(NamedTuple):
    """Similar unfamiliar texts: their share of the file, and the class that most of them get."""

    share: float
    answer: str
    examples: list[Text]


class Survey(NamedTuple):
    """What was found in a file. The pool's figures and `drift` are None without a reference.

    Attributes:
      labeled: how many labeled rows corrected `shares`.
      periods: the rows and the shares of each period, which no labels correct.
      sample: random texts, whose labels would correct the shares.
      to_label: the texts whose labels would teach the model most, each with its answer.
    """

    tally: Tally
    shares: shares.Shares
    labeled: int
    pool_shares: shares.Shares | None
    drift: Drift | None
    groups: list[NewGroup]
    periods: dict[str, tuple[Tally, shares.Shares]]
    sample: list[Text]
    to_label: dict[Text, Answer | None]


def survey(
    model: Served,
    chunks: Iterable[Chunk],
    sample: counting.Sample | None,
    calendar: Calendar,
    tell: Tell,
) -> Survey:
    """Holds one chunk and a few thousand rows at a time, whatever the file's size."""
    space, reference = model.spec.space, model.reference
    tally, (random, strange, unsure) = _scan(model, chunks, calendar, tell)
    found = counting.estimate(model, tally, sample, tell)
    groups = _groups(model, strange, tally)
    answers = {
        text: answer
        for kept in (strange, unsure)
        for text, answer in zip(kept.texts, model.labels(kept.probabilities, 0), strict=True)
    }
    examples = [text for group in groups for text in group.examples]
    chosen = [*examples, *strange.texts][:_ROWS_TO_LABEL] + unsure.texts.tolist()
    periods = {
        name: (part, shares.corrected(space, reference, part))
        for name, part in calendar.periods().items()
        if reference
    }
    return Survey(
        tally=tally,
        shares=found,
        labeled=len(sample.truth) if sample else 0,
        pool_shares=reference and shares.corrected(space, reference, reference.pool),
        drift=reference and find_drift(reference.pool, tally),
        groups=groups,
        periods=periods,
        sample=random.texts.tolist(),
        to_label={text: answers[text] for text in chosen},
    )


def _scan(
    model: Served, chunks: Iterable[Chunk], calendar: Calendar, tell: Tell
) -> tuple[Tally, Sequence[Kept]]:
    """Returns the tally, and three samples: of all rows, of unfamiliar ones and of unsure ones."""
    space, rng = model.spec.space, np.random.default_rng(0)
    tally, sizes = (
        Tally.empty(len(model.spec.classes)),
        (_SAMPLE_ROWS, _GROUPED_ROWS, _ROWS_TO_LABEL),
    )
    kept: Sequence[Kept] = ()
    with Progress("monitoring") as progress:
        for chunk in chunks:
            tell(chunk.notes)
            with progress.over(len(chunk.texts)) as track:
                logits, embeddings = model.outputs(chunk.texts, track=track)
            found, unfamiliarity = space.probabilities(logits), model.unfamiliarity(embeddings)
            tally = tally.plus(Tally.of(space, found, unfamiliarity))
            tell(calendar.add(chunk, space, found, unfamiliarity))
            lots = np.where(np.isnan(logits[:, 0]), np.nan, rng.random(len(logits)))
            keys = lots, np.where(unfamiliarity >= UNFAMILIAR, lots, np.nan), space.margin(found)
            texts = np.fromiter(chunk.texts, object)
            kept = [
                Kept(key, texts, found, embeddings).joined(kept[at] if kept else None, sizes[at])
                for at, key in enumerate(keys)
            ]
    tell(model.truncation_notes(model.truncated, tally.rows))
    if calendar.undated:
        rows = "1 row has" if calendar.undated == 1 else f"{calendar.undated:,} rows have"
        tell([f"{rows} no date, and so no period."])
    return tally, kept


def _groups(model: Served, strange: Kept, tally: Tally) -> list[NewGroup]:
    if model.familiarity is None or not len(strange.keys):
        return []
    points, rows = strange.embeddings - model.familiarity.centre, np.arange(len(strange.keys))
    row_share = tally.unfamiliar.sum() / tally.rows / len(rows)
    return [
        NewGroup(
            float(size * row_share),
            model.spec.classes[strange.probabilities[examples].sum(axis=0).argmax()],
            list(dict.fromkeys(strange.texts[examples])),
        )
        for size, examples in largest_groups(points, rows)
    ]
