"""The sentences that open the report and end a run in the terminal: can the model be used?"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from jaxst.data.messages import counted
from jaxst.evaluation.quality import Accuracy, Threshold
from jaxst.evaluation.results import Results
from jaxst.evaluation.verdict import Scored

# A task is skewed if its commonest class has this share.
_SKEWED = 0.7
_FEWEST_STRAYS = 0.03
# Each of these makes its own remedy the next step.
_MOST_TRUNCATED = 0.3
_MOST_SUSPECTS, _FEWEST_SUSPECTS = 0.1, 3
_MOST_OF_ONE_CONFUSION, _FEWEST_CONFUSED = 0.5, 10


class Summary(NamedTuple):
    """`change` compares the model with the one that it updates, if there is one."""

    headline: str
    accuracy: str
    thresholds: list[str]
    next_step: str
    change: Mapping[str, float] = MappingProxyType({})

    @property
    def points(self) -> list[str]:
        return [*_describe_change(self.change), *self.thresholds]

    def lines(self) -> list[str]:
        return [f"{self.headline} {self.accuracy}", *self.points, f"Next: {self.next_step}"]


def summarize(results: Results, classes: Sequence[str], truncated: float) -> Summary:
    """`truncated` is the largest share of a set of rows that was cut to the maximum length."""
    headline, detail = "The model's accuracy is unknown.", _why_unknown(results.scored)
    if (accuracy := results.accuracy) and (scored := results.scored):
        is_measured = scored.kind == "test"
        estimate = "" if is_measured else "an estimated "
        headline = f"The model is right on {estimate}{accuracy.value:.1%} of texts."
        if scored.space.multi_label:
            headline = f"The model's micro-F1 is {estimate}{accuracy.value:.1%}."
        elif accuracy.commonest_accuracy >= _SKEWED:
            headline = _lead_with_rare_classes(results, scored, accuracy, classes)
        always = f"{accuracy.commonest_accuracy:.1%}"
        if not (is_measured or scored.space.multi_label):
            always = f"about {accuracy.commonest_accuracy:.0%}, if its estimated share is right"
        detail = (
            f"The 95% interval is {accuracy.low:.1%} to {accuracy.high:.1%}, from "
            f"{scored.description}. Always answering {classes[accuracy.commonest]!r} "
            f"{'gives' if is_measured else 'would give'} {always}."
        )
        if not is_measured and results.strays >= _FEWEST_STRAYS:
            detail += (
                f" About {results.strays:.0%} of the pool seems to be of none of your classes, and "
                "counts as wrong."
            )
    on_test = results.scored is not None and results.scored.kind == "test"
    trusted = [_trust(threshold, on_test) for threshold in results.thresholds]
    return Summary(headline, detail, trusted, _next_step(results, classes, truncated))


def _why_unknown(scored: Scored | None) -> str:
    if scored is None:
        return "This run had no test rows and no held-out labels to measure it on."
    return (
        f"This run had no test rows, and its {len(scored.truth):,} held-out labels are too few, or "
        "miss the common classes."
    )


def _lead_with_rare_classes(
    results: Results, scored: Scored, accuracy: Accuracy, classes: Sequence[str]
) -> str:
    """With one dominant class, a high accuracy may hide that the model misses all the others."""
    is_measured = scored.kind == "test"
    rare = [(c, s) for c, s in enumerate(results.by_class) if c != accuracy.commonest and s.rows]
    if not rare:
        found = f"No row of a class other than {classes[accuracy.commonest]!r} could be scored"
    else:
        names = f"the {classes[rare[0][0]]!r} texts" if len(rare) == 1 else "each rarer class"
        recall = np.mean([scores.recall or 0 for _, scores in rare])
        precision = np.mean([scores.precision or 0 for _, scores in rare])
        found = (
            f"The model finds {'' if is_measured else 'an estimated '}{recall:.0%} of {names}"
            f"{' on average' * (len(rare) > 1)}, and {precision:.0%} of those answers are right "
            f"(from {counted(sum(scores.rows for _, scores in rare), 'such row')})"
        )
    about = "" if is_measured else "about "
    return f"{found}; it is right on {about}{accuracy.value:.1%} of all texts."


def _describe_change(change: Mapping[str, float]) -> list[str]:
    lines = []
    if "score" in change:
        before, after = change["earlier_score"], change["score"]
        lines.append(
            f"On the test rows it has {after:.1%}, and the earlier model had {before:.1%}."
        )
    if "changed" in change:
        lines.append(
            f"It answers {change['changed']:.1%} of the pool differently from the earlier model."
        )
    return lines


def _trust(threshold: Threshold, on_test: bool) -> str:
    accuracy, confidence, share = threshold
    if confidence is None:
        return f"No confidence threshold makes it {accuracy:.0%} right."
    verb = "is" if on_test else "should be"
    if share == 1:
        return f"It {verb} at least {accuracy:.0%} right without a confidence threshold."
    return (
        f"With --min-confidence {confidence:.2f} it {verb} {accuracy:.0%} right, and answers "
        f"{share:.0%} of the texts."
    )


def _next_step(results: Results, classes: Sequence[str], truncated: float) -> str:
    """Picks the first remedy that the evidence calls for, in the order of their usual gain."""
    scored, accuracy = results.scored, results.accuracy
    label_more = "the rows of label_next.csv" if results.audit else "more rows"
    if scored is None or accuracy is None:
        return "Label about 200 random rows, and score the model on them with jaxst evaluate."
    suspects = len(results.suspects or ())
    if suspects >= max(
        _FEWEST_SUSPECTS, _MOST_SUSPECTS * sum(results.class_counts.get("your labels", ()))
    ):
        return f"Check the {suspects} labels in suspect_labels.csv, which look wrong."
    if truncated > _MOST_TRUNCATED:
        return (
            f"Raise --max-length or --windows, because {truncated:.0%} of the texts were cut short."
        )
    if results.weak_labels and (wrong := len(results.weak_labels.wrong)):
        return (
            f"Label the worst of the {wrong:,} rows in wrong_labels.csv, and train again with "
            "--update."
        )
    if accuracy.low <= accuracy.commonest_accuracy:
        return f"Label {label_more}. The model does not yet clearly beat the commonest class."
    if results.confusions and len(classes) > 2:
        pair = {results.confusions[0].truth, results.confusions[0].predicted}
        rows = sum(c.rows for c in results.confusions if {c.truth, c.predicted} == pair)
        share = rows / int((scored.hits < 1).sum())
        if rows >= _FEWEST_CONFUSED and share >= _MOST_OF_ONE_CONFUSION:
            first, second = (classes[c] for c in sorted(pair))
            return (
                f"Label more rows of {first!r} and {second!r}, or merge the two. "
                f"Confusing them causes {share:.0%} of the mistakes."
            )
    return f"Label {label_more}, and train again with --update."
