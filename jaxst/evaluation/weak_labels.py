"""Judges the weak labels: which are probably wrong, and how good each source is."""

from typing import NamedTuple

import numpy as np

from jaxst.data.votes import Votes, majority
from jaxst.labeler import weigh_votes
from jaxst.methods.records import VoteFindings

_CONFUSIONS_SHOWN = 3
_SURE = 0.8


class SourceQuality(NamedTuple):
    """What is known of one source.

    Attributes:
      coverage: the share of the pool on which it votes.
      accuracy: the estimated share of its votes that are right, or None if it was not used.
      trusted_right, trusted_votes: its right votes on the trusted rows, and all its votes there.
      confusions: its commonest mistakes, as (true class, vote, estimated number).
      fault: why it was not used, if it was not.
    """

    name: str
    coverage: float
    accuracy: float | None
    trusted_right: int
    trusted_votes: int
    confusions: list[tuple[int, int, int]]
    fault: str | None


class WeakLabelAudit(NamedTuple):
    """The verdict on each pool row's weak labels.

    Attributes:
      voted: [pool], the commonest vote of the sources that were used, or -1. A tie goes to the
        likeliest class if that is among the tied.
      beliefs, posteriors: as in `VoteFindings`, for the whole pool.
      is_trusted: [pool], a mask of the rows whose text has a trusted label.
      wrong: the other rows whose commonest vote is not their likeliest class, or whose text alone
        clearly says another class, worst first.
    """

    voted: np.ndarray
    beliefs: np.ndarray
    posteriors: np.ndarray
    is_trusted: np.ndarray
    wrong: np.ndarray
    sources: list[SourceQuality]


def audit_weak_labels(
    votes: Votes,
    trusted: np.ndarray,
    found: VoteFindings,
    sample: np.ndarray,
    probabilities: np.ndarray,
) -> WeakLabelAudit:
    """Extends the method's findings on the rows `sample` to the whole pool.

    Args:
      trusted: the labels of the trusted rows.
      probabilities: [pool, classes], the final model's. They are the beliefs of the rows that
        training left out.
    """
    judged = found.beliefs.any(axis=1)
    rows, used = sample[judged], votes.pool * found.is_used[:, None]
    beliefs = probabilities.copy()
    beliefs[rows] = found.beliefs[judged]
    posteriors = beliefs.copy()
    if used[~np.isin(np.arange(len(used)), rows)].any():
        weighed = weigh_votes(used.astype(np.float32), np.log(beliefs + 1e-9), 0 * beliefs)
        posteriors = np.array(weighed[1])
    posteriors[rows] = found.posteriors[judged]
    is_trusted = votes.same_text >= 0
    posteriors[is_trusted] = np.eye(beliefs.shape[1])[trusted[votes.same_text[is_trusted]]]

    totals, best = used.sum(axis=1), posteriors.argmax(axis=1)
    is_leading = totals[np.arange(len(best)), best] == totals.max(axis=1)
    voted = np.where(is_leading & totals.any(axis=1), best, majority(used))
    is_doubted = (voted != beliefs.argmax(axis=1)) & (beliefs.max(axis=1) >= _SURE)
    wrong = np.flatnonzero((voted >= 0) & ((voted != best) | is_doubted) & ~is_trusted)
    wrong = wrong[np.argsort(posteriors[wrong, voted[wrong]], kind="stable")]
    qualities = [
        _quality(name, votes.pool[:, s], votes.labeled[:, s], trusted, posteriors, found.is_used[s])
        for s, name in enumerate(votes.sources)
    ]
    return WeakLabelAudit(voted, beliefs, posteriors, is_trusted, wrong, qualities)


def _quality(
    name: str,
    votes: np.ndarray,
    on_trusted: np.ndarray,
    trusted: np.ndarray,
    posteriors: np.ndarray,
    is_used: bool,
) -> SourceQuality:
    coverage = float(votes.any(axis=1).mean())
    checked = int(on_trusted[np.arange(len(trusted)), trusted].sum()), int(on_trusted.sum())
    if not is_used:
        fault = "is not clearly better than chance"
        if not np.ptp(votes, axis=0).any():
            fault = "is the same on every row" if coverage else "is blank"
        return SourceQuality(name, coverage, None, *checked, [], fault)
    counts = posteriors.T @ votes
    mistakes = np.rint(counts - np.diag(np.diag(counts))).astype(int)
    largest = np.argsort(-mistakes, axis=None, kind="stable")[:_CONFUSIONS_SHOWN].tolist()
    pairs = (divmod(cell, len(counts)) for cell in largest)
    confusions = [(c, vote, int(mistakes[c, vote])) for c, vote in pairs if mistakes[c, vote]]
    accuracy = float(np.trace(counts) / max(counts.sum(), 1))
    return SourceQuality(name, coverage, accuracy, *checked, confusions, None)
