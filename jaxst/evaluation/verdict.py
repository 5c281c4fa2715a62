"""The verdict on whether self-training helped, from a 95% interval for its gain."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

from jaxst.common.paired import PairedAccuracies, compare, effective_rows
from jaxst.evaluation.label_spaces import LabelSpace, OneLabel

# With fewer rows, the normal approximation behind the interval fails.
_FEWEST_ROWS = 30
_NEGLIGIBLE = 0.01
# An interval wider than 10 points hides even a large effect, so it only shows a lack of rows.
_WIDEST_INFORMATIVE = 0.1

Baseline = Literal["labels only", "zero-shot", "earlier model", "weak labels as they are"]
Answer = Literal[
    "helped", "hurt", "unchanged", "unclear", "unknown", "kept_start", "no_self_training"
]


class Scored(NamedTuple):
    """Rows with a known answer that the models did not train on.

    Attributes:
      kind: "test", or "held_out" for the labeled rows out of fold.
      start_hits: each row's score under the starting model, as the label space gives it.
      probabilities: [rows, classes], after self-training.
      weights: how much each row counts, if not all alike.
    """

    kind: Literal["test", "held_out"]
    truth: np.ndarray
    start_hits: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray | None = None
    space: LabelSpace = OneLabel()

    @property
    def hits(self) -> np.ndarray:
        return self.space.hits(self.truth, self.probabilities)

    @property
    def masks(self) -> tuple[np.ndarray, np.ndarray]:
        return self.space.masks(self.truth, self.probabilities)

    @property
    def measure(self) -> str:
        """What the mean of `hits` is, if it is not an accuracy."""
        return " (a row's mean F1)" if self.space.multi_label else ""

    @property
    def size(self) -> float:
        return len(self.truth) if self.weights is None else effective_rows(self.weights)

    @property
    def description(self) -> str:
        held_out = "labeled rows, held out in turn"
        if self.weights is not None:
            held_out += " and weighted to the pool's class shares"
        return f"{len(self.truth):,} {'test rows' if self.kind == 'test' else held_out}"


@dataclasses.dataclass(frozen=True)
class Verdict:
    """`gain_low` and `gain_high` bound `final - start` with 95% confidence."""

    answer: Answer
    headline: str
    detail: str
    basis: str | None = None
    rows: int | None = None
    start: float | None = None
    final: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None


NO_PSEUDO_LABELS = Verdict(
    "no_self_training",
    "This run did no self-training.",
    "No pseudo-label passed the method's threshold, so the model learned from the labels alone.",
)


def judge(
    scored: Scored | None, baseline: Baseline, self_trained: bool, stopped: str | None
) -> Verdict:
    """`self_trained` says whether the run's model differs from the one it started from."""
    if not self_trained:
        detail = f"The model is the starting one ({baseline})."
        if scored is not None:
            accuracy = np.average(scored.start_hits, weights=scored.weights)
            detail += f" It is right on {accuracy:.1%} of {scored.description}{scored.measure}."
        if stopped:
            return Verdict("kept_start", "Self-training was stopped.", detail)
        return Verdict("no_self_training", "This run did no self-training.", detail)
    if scored is None:
        headline = (
            "This run has no held-out figure to tell whether self-training helped."
            if baseline in ("labels only", "weak labels as they are")
            else "There are no labels to tell whether self-training helped."
        )
        return Verdict("unknown", headline, "Label a few hundred rows, and pass them as --test.")

    result = compare(scored.start_hits, scored.hits, scored.weights)
    answer, headline = _answer(result, scored)
    detail = (
        f"On {scored.description}{scored.measure}: {baseline} {result.before:.1%}, "
        f"self-trained {result.after:.1%}."
    )
    has_interval = scored.size >= _FEWEST_ROWS
    if has_interval:
        detail += (
            f" The change is {100 * (result.after - result.before):+.1f} points, with a 95% "
            f"interval from {100 * result.low:+.1f} to {100 * result.high:+.1f}."
        )
    if scored.kind == "held_out":
        detail += " These figures are for the pseudo-labels; --test would score the saved model."
    figures = result if has_interval else result[:2]
    return Verdict(answer, headline, detail, scored.kind, len(scored.truth), *figures)


def _answer(result: PairedAccuracies, scored: Scored) -> tuple[Answer, str]:
    if scored.size >= _FEWEST_ROWS and result.low > 0:
        return "helped", "Self-training helped."
    if scored.size >= _FEWEST_ROWS and result.high < 0:
        return "hurt", "Self-training made the model worse."
    if max(-result.low, result.high) < _NEGLIGIBLE:
        return "unchanged", "Self-training changed the accuracy by less than a point."
    if scored.size >= _FEWEST_ROWS and result.high - result.low <= _WIDEST_INFORMATIVE:
        return "unclear", "Self-training made no clear difference."
    rows = "test rows" if scored.kind == "test" else "labels"
    return "unclear", f"There are too few {rows} to tell whether self-training helped."
