"""Teaches a static student a model's answers on a pool, and measures how far to trust it."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import bdtr, log_softmax
from tokenizers import Tokenizer

from jaxst.data.tables import Rows, text_key
from jaxst.data.templates import Text
from jaxst.errors import JaxstError
from jaxst.evaluation.familiarity import fit_familiarity
from jaxst.evaluation.label_spaces import LabelSpace
from jaxst.evaluation.reference import UNFAMILIAR, Reference, Tally, confusions
from jaxst.serving.base import Tell
from jaxst.serving.predictor import Predictor
from jaxst.serving.progress import Progress
from jaxst.serving.student import Student, StudentSpec, Tokens, tokenized
from jaxst.serving.student_fit import fit_tables
from jaxst.store.interface import shared_fields

FEWEST_ROWS = 250
_HELD_OUT_SHARE, _MOST_HELD_OUT, _FEWEST_NEW = 0.2, 2000, 20
_FIRST_ROWS, _TEXTS_AT_ONCE = 4000, 4096
# The rows are doubled while that gains this much agreement.
_LEAST_GAIN = 0.003
# The student need not learn how unlikely a hopeless class is.
_LOWEST_LOGIT = -16.0
# A threshold may miss its agreement this often, because few rows were held out.
_RISK = 0.1


class _HeldOut(NamedTuple):
    """Random pool rows, with the teacher's probabilities."""

    texts: Sequence[Text]
    tokens: Tokens
    probabilities: np.ndarray


def distill(
    teacher: Predictor, pool: Rows, agreement: float | None, most_rows: int, tell: Tell
) -> Student:
    """Trains on ever more of the pool, until more rows no longer raise the agreement.

    Args:
      agreement: the share of texts on which the student, with its hand-over, must give the
        teacher's answer. With None it stands alone.
      most_rows: the teacher reads no more rows than this.
    """
    order = np.random.default_rng(0).permutation(len(pool))[:most_rows]
    if len(order) < FEWEST_ROWS:
        raise JaxstError(
            f"A student needs at least {FEWEST_ROWS} texts, and thousands are better, but there "
            f"are {len(order)}. Give --unlabeled a larger file, or raise --max-rows."
        )
    aside, rest = np.split(order, [min(int(_HELD_OUT_SHARE * len(order)), _MOST_HELD_OUT)])
    spec = StudentSpec(**shared_fields(teacher.spec), max_length=teacher.most_tokens)
    tokenizer = Tokenizer.from_str(teacher.saved.pretrained.tokenizer.to_str())
    tokenizer.enable_truncation(spec.max_length)
    vectors = np.asarray(teacher.saved.pretrained.params["embeddings"]["words"]["embedding"])
    space, texts = spec.space, pool.take(aside).texts()
    expected = space.probabilities(_teacher_logits(teacher, texts))
    held_out = _HeldOut(texts, _tokens(tokenizer, texts, spec), expected)

    logits, last = np.zeros((0, len(spec.classes)), np.float32), 0.0
    for trained in _growing(pool, rest):
        logits = np.concatenate([logits, _teacher_logits(teacher, trained[len(logits) :])])
        tokens, is_new = _tokens(tokenizer, trained, spec), _not_among(held_out.texts, trained)
        student = Student(spec, tokenizer, fit_tables(tokens, _targets(space, logits), vectors))
        guessed, embeddings = student.alone(held_out.tokens)
        alone = _agrees(space, guessed, expected)[is_new].mean()
        tell([f"Trained on {len(trained):,} texts, the student agrees on {alone:.1%}."])
        if alone < last + _LEAST_GAIN:
            break
        last = alone

    masks = space.decide(space.probabilities(logits))
    is_known = ~space.is_none(masks)
    if is_known.any():
        known = fit_familiarity(student.alone(tokens)[1][is_known], masks[is_known])
        usual = embeddings[~space.is_none(space.decide(expected))]
        student.familiarity = known.scaled_to(usual, UNFAMILIAR) if known and len(usual) else known
    _calibrate(student, guessed[is_new], expected[is_new])
    return _finished(student, teacher, held_out, is_new, agreement, len(trained))


def least_margin(margins: np.ndarray, agrees: np.ndarray, agreement: float) -> float:
    """The lowest threshold at which new texts keep the `agreement`, with 90% confidence.

    Under a worse threshold, so few mistakes would seldom be left (Bates et al. 2021).
    """
    chances = bdtr(np.arange(len(margins) + 1), len(margins), 1 - agreement)
    allowed = int(np.sum(chances <= _RISK)) - 1
    mistakes = np.sort(margins[~agrees])[::-1]
    if allowed < 0:
        return 2.0  # No margin is over 1, so every text is handed over.
    return 0.0 if allowed >= len(mistakes) else float(np.nextafter(mistakes[allowed], 2))


def _growing(pool: Rows, rows: np.ndarray) -> Iterator[list[Text]]:
    """The distinct texts among ever more of the `rows`. Each list starts with the one before."""
    texts: dict[Text, None] = {}
    # Counting back from all the rows makes the last step a doubling too.
    halvings = int(np.log2(max(len(rows) / _FIRST_ROWS, 1)))
    ends = [0, *(len(rows) >> times for times in range(halvings, -1, -1))]
    for start, stop in itertools.pairwise(ends):
        texts |= dict.fromkeys(pool.take(rows[start:stop]).texts())
        yield list(texts)


def _teacher_logits(teacher: Predictor, texts: Sequence[Text]) -> np.ndarray:
    parts = [np.zeros((0, len(teacher.spec.classes)), np.float32)]
    with Progress("asking the teacher", len(texts)) as progress:
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            part = texts[start : start + _TEXTS_AT_ONCE]
            with progress.over(len(part)) as track:
                parts.append(teacher.outputs(part, track=track)[0])
    return np.concatenate(parts)


def _tokens(tokenizer: Tokenizer, texts: Sequence[Text], spec: StudentSpec) -> Tokens:
    starts = range(0, len(texts), _TEXTS_AT_ONCE)
    parts = [
        tokenized(tokenizer, texts[at : at + _TEXTS_AT_ONCE], spec.max_length) for at in starts
    ]
    sizes = np.concatenate([[0], *(np.diff(tokens.starts) for tokens, _ in parts)])
    return Tokens(np.concatenate([tokens.ids for tokens, _ in parts]), np.cumsum(sizes))


def _not_among(texts: Sequence[Text], trained: Sequence[Text]) -> np.ndarray:
    known = set(map(text_key, trained))
    is_new = np.array([text_key(text) not in known for text in texts])
    if is_new.sum() < _FEWEST_NEW:
        raise JaxstError(
            "Nearly all of the pool's texts are repeats, so none are left to test a student on. "
            "Give --unlabeled more distinct texts."
        )
    return is_new


def _targets(space: LabelSpace, logits: np.ndarray) -> np.ndarray:
    if space.multi_label:
        return logits.clip(_LOWEST_LOGIT, -_LOWEST_LOGIT)
    clipped = np.maximum(log_softmax(logits, axis=1), _LOWEST_LOGIT)
    return clipped - clipped.mean(axis=1, keepdims=True)


def _agrees(space: LabelSpace, logits: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.all(space.decide(space.probabilities(logits)) == space.decide(expected), axis=1)


def _calibrate(student: Student, logits: np.ndarray, expected: np.ndarray) -> None:
    """Scales the student so that its `logits` for new texts predict the teacher's probabilities."""

    def cross_entropy(scale: float) -> float:
        if student.spec.space.multi_label:
            return float(np.sum(np.logaddexp(0, scale * logits) - expected * scale * logits))
        return float(-np.sum(expected * log_softmax(scale * logits, axis=1)))

    scale, tables = float(minimize_scalar(cross_entropy, bounds=(0.1, 4)).x), student.tables
    student.tables = tables._replace(logits=scale * tables.logits, bias=scale * tables.bias)


def _finished(
    student: Student,
    teacher: Predictor,
    held_out: _HeldOut,
    is_new: np.ndarray,
    agreement: float | None,
    trained: int,
) -> Student:
    """Sets the hand-over, and records the figures and the reference that result."""
    space, expected = student.spec.space, held_out.probabilities
    logits, embeddings = student.alone(held_out.tokens)
    found, agrees = space.probabilities(logits), _agrees(space, logits, expected)
    margins, threshold = space.margin(found), None
    if agreement is not None:
        student.teacher, threshold = (
            teacher,
            least_margin(margins[is_new], agrees[is_new], agreement),
        )
    is_handed = margins < (threshold or 0)
    figures = {
        "trained_on": trained,
        "held_out": int(is_new.sum()),
        "agreement_alone": float(agrees[is_new].mean()),
        "agreement": float((agrees | is_handed)[is_new].mean()),
        "handed_over": float(is_handed[is_new].mean()),
    }
    student.spec = dataclasses.replace(student.spec, least_margin=threshold, figures=figures)

    found = np.where(is_handed[:, None], expected, found)
    # The teacher's mistakes on labeled rows are followed by the student's departures from it.
    departures = confusions(space, space.decide(expected), found)
    departures += np.eye(departures.shape[1])
    departures /= departures.sum(axis=-1, keepdims=True)
    observed = teacher.reference.observed @ departures if teacher.reference else 0 * departures
    pool = Tally.of(space, found, student.unfamiliarity(embeddings))
    student.reference = Reference(
        pool, 0 * pool.answers, confusions(space, expected, found), observed
    )
    return student
