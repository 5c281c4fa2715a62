"""Estimates each class's share of some texts, with a 95% interval.

Counting a model's answers is biased, because its mistakes move texts from common classes to rare
ones. `corrected` undoes that from what training knew, and `prediction_powered` from new labels.
"""

import functools
from typing import NamedTuple

import numpy as np

from jaxst.common.paired import Z_95
from jaxst.evaluation.label_spaces import LabelSpace, OneLabel
from jaxst.evaluation.reference import Reference, Tally, as_options

_DRAWS, _MOST_CELLS = 400, 2_000_000
_LEAST_ERROR = 0.03
# The share of the texts of no class that are unfamiliar lies in this range.
_STRAYS_NOTICED = (0.5, 1.0)
# Texts of no class are subtracted only if unfamiliar texts are this many standard errors too many.
_STRAY_ERRORS = 2.5
_PRIOR_SLOPE = 0.8
_TINY = 1e-9


class _Caution(NamedTuple):
    """How far to trust the pool's probabilities against the labeled rows, and how far to correct.

    Attributes:
      rows: a class's confusions on the pool count as this many labeled rows.
      errors: the pool's overall rate of errors counts as this many errors on labeled rows.
      steps: EM starts from the counts, so fewer steps keep a weak model's shares near them.
    """

    rows: float
    errors: float
    steps: int


# The estimate errs least if it corrects cautiously. The interval must cover what it leaves out.
_ESTIMATE, _INTERVAL = _Caution(20, 10, 10), _Caution(3, 1, 60)


class Interval(NamedTuple):
    """Estimates, and the ends of their 95% intervals."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Shares(NamedTuple):
    """Fractions of the texts that are not blank.

    Attributes:
      classes: [classes], each one's share. A none class includes the texts of no class.
      no_class: the share of texts of no class, if the model has no none class to hold them.
      accuracy: the share of texts that the model gets right. It is None with several labels.
    """

    classes: Interval
    no_class: Interval | None
    accuracy: Interval | None


def corrected(space: LabelSpace, reference: Reference, tally: Tally) -> Shares:
    """Assumes that each class's texts look as they did in training, whatever the shares are.

    Each draw takes plausible confusions and counts, and finds the shares that explain those counts
    by the EM steps of Saerens et al. (2002). The draws' quantiles are the interval.
    """
    rng = np.random.default_rng(0)
    draws = int(np.clip(_MOST_CELLS // reference.expected.size, 40, _DRAWS))
    counts = as_options(space, tally.answers, tally.rows)
    answers = _dirichlet(rng, np.tile(counts + 0.5 / counts.shape[1], (draws, 1, 1)))
    strays = np.zeros_like(answers)
    if isinstance(space, OneLabel):
        drawn = _draw_strays(rng, space.none_class, reference, tally, draws)
        strays = np.minimum(drawn[:, None], answers)
    # The first draw becomes the estimate.
    answers[0], typical = counts / tally.rows, np.median(strays.sum(axis=(1, 2)))
    strays[0] = strays.mean(axis=0) * typical / (strays.mean(axis=0).sum() + _TINY)
    known = np.maximum(answers - strays, 0)
    confusions = _draw_confusions(rng, reference, _INTERVAL, draws)
    confusions[0] = _draw_confusions(rng, reference, _ESTIMATE, draws).mean(axis=0)
    shares = _explaining(known, confusions, _INTERVAL.steps)
    shares[0] = _explaining(known[0], confusions[0], _ESTIMATE.steps)
    summary = functools.partial(_summary, rows=tally.rows)
    if not isinstance(space, OneLabel):
        return Shares(summary(shares[..., 1]), None, None)

    classes, no_class = shares[:, 0], strays.sum(axis=(1, 2))
    accuracy = summary(np.einsum("dc,dcc->d", classes, confusions[:, 0]))
    if space.none_class is None:
        return _adding_up(summary(classes), summary(no_class), accuracy)
    classes[:, space.none_class] += no_class
    return _adding_up(summary(classes), None, accuracy)


def prediction_powered(
    space: LabelSpace, tally: Tally, truth: np.ndarray, probabilities: np.ndarray
) -> Shares:
    """PPI++ (Angelopoulos et al. 2023), which needs only that the labeled rows are a random sample.

    Args:
      truth: [labeled, classes], a mask. A text of no class has no entry set.
      probabilities: the model's, for the same rows.
    """
    truth, rows = truth.astype(float), len(truth)
    gaps = tally.probabilities / tally.rows - probabilities.mean(axis=0)
    true, said = truth - truth.mean(axis=0), probabilities - probabilities.mean(axis=0)
    # One imagined row steadies the slope of a class that the sample hardly has.
    slope = (np.sum(true * said, axis=0) + _PRIOR_SLOPE) / (np.sum(said**2, axis=0) + 1)
    slope = slope.clip(0, 1) / (1 + rows / tally.rows)
    estimate = np.clip(truth.mean(axis=0) + slope * gaps, 0, 1)
    left = np.sum((true - slope * said) ** 2 + slope**2 * said**2 * rows / tally.rows, axis=0)
    # The model is worth as many more labels as it lowers the variance. One imagined mistake keeps
    # a sample without mistakes from giving an empty interval.
    worth = np.maximum((rows * estimate * (1 - estimate) + 1) / (left + 1), 1)
    _, low, high = wilson(estimate, rows * worth)
    # A class that the sample lacks may be missing from the texts too, whatever the model says.
    classes = Interval(estimate, low * truth.any(axis=0), np.maximum(high, truth.all(axis=0)))
    if not isinstance(space, OneLabel):
        return Shares(classes, None, None)
    accuracy = wilson(np.mean(np.sum(truth * space.decide(probabilities), axis=1)), rows)
    no_class = wilson(1 - truth.sum() / rows, rows) if space.none_class is None else None
    return _adding_up(classes, no_class, accuracy)


def wilson(share: np.ndarray, rows: np.ndarray | int) -> Interval:
    pull = Z_95**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Interval(share, np.clip(centre - margin, 0, share), np.clip(centre + margin, share, 1))


def _draw_confusions(
    rng: np.random.Generator, reference: Reference, caution: _Caution, draws: int
) -> np.ndarray:
    """P(answer | truth), as [draws, questions, truth, answer].

    A few labeled rows say how often the model errs, but hardly where. The pool's probabilities give
    that pattern, which is scaled to the labeled rows' errors and serves as their prior.
    """
    expected, observed = reference.expected, reference.observed
    is_wrong = 1 - np.eye(expected.shape[1])
    rates = (expected + 1 - is_wrong) / (expected.sum(axis=-1, keepdims=True) + 1) * is_wrong
    answered = expected.sum(axis=1, keepdims=True) + 1
    rates += _LEAST_ERROR * is_wrong * answered / answered.sum(axis=-1, keepdims=True)
    errors = rates.sum(axis=-1, keepdims=True)
    foreseen = np.sum(errors * observed) + caution.errors
    scale = rng.gamma(np.sum(observed * is_wrong) + caution.errors, 1 / foreseen, (draws, 1, 1, 1))
    scaled = np.minimum(scale * errors, 0.9)
    prior = rates * scaled / errors + (1 - is_wrong) * (1 - scaled)
    return _dirichlet(rng, caution.rows * prior + observed)


def _draw_strays(
    rng: np.random.Generator, none_class: int | None, reference: Reference, tally: Tally, draws: int
) -> np.ndarray:
    """The share of the texts that are of no class and got each answer, as [draws, classes].

    They show as more unfamiliar texts than the pool's known rows had with that answer.
    """
    pool, noticed = reference.pool, rng.uniform(*_STRAYS_NOTICED, (draws, 1))
    is_class = np.arange(len(pool.answers)) != none_class
    known = (pool.likeliest - reference.strays) * is_class
    usual = np.clip(pool.unfamiliar - np.mean(_STRAYS_NOTICED) * reference.strays, 0, known)
    overall = (usual.sum() + 1) / (known.sum() + 2)
    rates = rng.beta(usual + 1, known - usual + 1 / overall - 1, (draws, len(known)))
    seen = rng.binomial(tally.likeliest, tally.unfamiliar / (tally.likeliest + _TINY), rates.shape)
    excess = (seen - rates * tally.likeliest) * is_class / tally.rows
    total = excess.sum(axis=1, keepdims=True)
    if total.mean() < _STRAY_ERRORS * total.std():
        total = total - max(np.median(total), 0)
    places = np.maximum(excess, 0) / (np.maximum(excess, 0).sum(axis=1, keepdims=True) + _TINY)
    return places * np.maximum(total, 0) / np.maximum(noticed - overall, 0.2)


def _explaining(answers: np.ndarray, confusions: np.ndarray, steps: int) -> np.ndarray:
    """The shares that give these `answers`."""
    shares = (answers + answers.mean(axis=-1, keepdims=True) * 0.01)[..., None, :]
    for _ in range(steps):
        ratios = answers[..., None, :] / (shares @ confusions + _TINY)
        shares = shares * (ratios @ confusions.swapaxes(-1, -2))
    return shares[..., 0, :]


def _dirichlet(rng: np.random.Generator, counts: np.ndarray) -> np.ndarray:
    weights = rng.gamma(counts) + _TINY
    return weights / weights.sum(axis=-1, keepdims=True)


def _summary(draws: np.ndarray, rows: int) -> Interval:
    """The ends move out to whole texts, because EM only approaches a share of 0 or 1."""
    estimate, ends = draws[0].clip(0, 1), np.quantile(draws, [0.025, 0.975], axis=0) * rows
    low, high = np.floor(ends[0]) / rows, np.ceil(ends[1]) / rows
    return Interval(estimate, np.clip(low, 0, estimate), np.clip(high, estimate, 1))


def _adding_up(classes: Interval, no_class: Interval | None, accuracy: Interval) -> Shares:
    """Scales the estimates so that they sum to 1 with the texts of no class."""
    rest = 1 - (no_class.estimate if no_class else 0)
    estimate = classes.estimate * rest / (classes.estimate.sum() + _TINY)
    ends = np.minimum(classes.low, estimate), np.maximum(classes.high, estimate)
    return Shares(Interval(estimate, *ends), no_class, accuracy)
