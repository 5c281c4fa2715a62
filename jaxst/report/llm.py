"""What `metrics.json` and the report say about the LLM that a run asked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxst.evaluation.results import Results
from jaxst.teachers import estimates

_MANY_UNANSWERED = 0.1


class Asked(NamedTuple):
    """What the asking found, as plain values that the first host can send to the others.

    Attributes:
      figures: the calls and tokens, and the labeler's score after each round.
      checked: the LLM's right answers on trusted rows, and all its answers there.
      estimate: the fields of an `Estimate`, if there was enough to make one from.
      is_used: whether the answers are clearly better than chance.
    """

    figures: dict[str, Any]
    checked: tuple[int, int]
    estimate: list[Any] | None
    is_used: bool

    def warnings(self) -> list[str]:
        found, model, calls = [], self.figures["model"], self.figures["calls"]
        if (unanswered := calls - self.figures["answered"]) > _MANY_UNANSWERED * calls:
            causes = "{refused} were refused, {no_class} named no class and {lost} got no reply."
            found.append(
                f"{unanswered} of the {calls} calls to {model} gave no vote: "
                + causes.format(**self.figures)
            )
        if not self.is_used:
            found.append(
                f"The {self.figures['answered']} answers of {model} are not clearly better than "
                "chance, so the run goes on without them. Describe the classes, raise "
                "--llm.budget or use a stronger model."
            )
        return found


def llm_metrics(asked: Asked, results: Results, metrics: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that the LLM adds to a run's `metrics`, or changes there."""
    figures = _figures(asked, results)
    if not (asked.is_used and figures["accuracy"] and (weak := metrics.get("weak_labels"))):
        return {"llm": figures}
    # The table of sources judges the votes that were cast, and these are on the hardest rows.
    *others, own = weak["sources"]
    sources = [*others, own | {"accuracy": figures["accuracy"]["value"]}]
    return {"llm": figures, "weak_labels": weak | {"sources": sources}}


def _figures(asked: Asked, results: Results) -> dict[str, Any]:
    right, answers = asked.checked
    estimate = estimates.Estimate(*asked.estimate) if asked.estimate else None
    if not estimate and answers:
        estimate = estimates.from_counts(right, answers)
    scored, audit, table = results.scored, results.audit, []
    is_tested = bool(scored and scored.kind == "test")
    if estimate and scored and is_tested:
        confidence = scored.space.confidence(scored.probabilities)
        table = estimates.cascade_table(confidence, scored.hits == 1, estimate.accuracy)
    elif estimate and estimate.chances and audit:
        hits = estimates.matched_chances(audit.confidence, estimate.chances)
        table = estimates.cascade_table(audit.confidence, hits, estimate.accuracy)
    return asked.figures | {
        "is_used": asked.is_used,
        "accuracy": estimate and dict(zip(("value", "low", "high"), estimate, strict=False)),
        "trusted_right": right,
        "trusted_answers": answers,
        "scored_on": "test" if is_tested else "estimate",
        "cascade": [row._asdict() for row in table],
    }
