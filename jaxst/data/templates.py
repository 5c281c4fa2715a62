"""Templates, which turn a text into a premise and a hypothesis for an entailment model."""

import dataclasses
import string
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import pydantic

from jaxst.common.options import options
from jaxst.errors import JaxstError, suggest

Text = str | tuple[str, str]
Form = Literal["pair", "supposition"]

_TEXT_FIELDS = ("text", "text_a", "text_b")
_SENTENCE_ENDS = (".", "!", "?")


class Span(NamedTuple):
    """The characters of `Prompt.parts[part]` that are the user's text. Only they are truncated.

    `cut_last` marks a text in the hypothesis, which is truncated only after the premise.
    """

    part: int
    start: int
    stop: int
    cut_last: bool = False


class Prompt(NamedTuple):
    """One model input: a string or a pair of strings."""

    parts: tuple[str, ...]
    spans: tuple[Span, ...]

    def after(self, prefix: str) -> "Prompt":
        """Puts `prefix` before the first string, outside the spans, so that it is never cut."""
        shifts = len(prefix), 0
        spans = tuple(
            span._replace(start=span.start + shifts[span.part], stop=span.stop + shifts[span.part])
            for span in self.spans
        )
        return Prompt((prefix + self.parts[0], *self.parts[1:]), spans)


def _fields(pattern: str) -> list[str]:
    return [field for _, field, _, _ in string.Formatter().parse(pattern) if field is not None]


def _supposed(premise: str, hypothesis: str) -> str:
    return f"{hypothesis.rstrip('.')} is entailed by {premise}"


@options
class Template:
    """Format strings with the fields `{text}` (or `{text_a}` and `{text_b}`) and `{label}`.

    With `true_class`, each text gives one statement, which is true for that class and false for
    the other. Without it, each class gets a statement with its description or name as `{label}`.

    The 'pair' form gives the model `premise` and `hypothesis` as two segments. The 'supposition'
    form gives it the single string `supposition`: "<hypothesis> is entailed by <premise>".
    """

    name: str | None = None
    premise: str | None = None
    hypothesis: str | None = None
    supposition: str | None = None
    true_class: str | None = None
    form: Form | None = None

    @pydantic.field_validator("name")
    @classmethod
    def _known_name(cls, name: str | None) -> str | None:
        if name is not None and name not in _BUILT_IN:
            raise ValueError(f"is not a built-in template. {suggest(name, _BUILT_IN)}")
        return name

    @pydantic.field_validator("premise", "hypothesis", "supposition")
    @classmethod
    def _known_fields(cls, pattern: str | None) -> str | None:
        valid = (*_TEXT_FIELDS, "label")
        for field in _fields(pattern or ""):
            if field not in valid:
                raise ValueError(f"has the unknown field {{{field}}}. {suggest(field, valid)}")
        return pattern

    @property
    def default_classes(self) -> tuple[str, ...]:
        return _BUILT_IN[self.name][1] if self.name else ()

    @property
    def patterns(self) -> tuple[str, ...]:
        """The patterns in use: the supposition, or the premise and the hypothesis."""
        if self.form == "supposition":
            return (self.supposition or "",)
        return (self.premise or "", self.hypothesis or "")

    def completed(self, usual_form: Form = "pair") -> "Template":
        """Fills the unset fields from the built-in template `name`, and `form` from the model."""
        base = _BUILT_IN[self.name][0] if self.name else _TOPIC
        given = {key: value for key, value in dataclasses.asdict(self).items() if value}
        settings = {**base, "form": "supposition" if self.supposition else usual_form, **given}
        reworded = any(settings[part] != base[part] for part in ("premise", "hypothesis"))
        if "supposition" not in settings or (reworded and not self.supposition):
            settings["supposition"] = _supposed(settings["premise"], settings["hypothesis"])
        template = Template(**settings)
        if "true_class" not in given and template.names_label:
            return dataclasses.replace(template, true_class=None)
        return template

    @property
    def names_label(self) -> bool:
        return any("label" in _fields(pattern) for pattern in self.patterns)

    @property
    def takes_pairs(self) -> bool:
        return any("text_a" in _fields(pattern) for pattern in self.patterns)

    def check(self, is_pair: bool) -> None:
        """Raises unless this completed template fits single texts, or pairs."""
        used = {field for pattern in self.patterns for field in _fields(pattern)} - {"label"}
        if is_pair and used != {"text_a", "text_b"}:
            raise JaxstError(
                "The rows are pairs of texts, so the template must use {text_a} and {text_b}. "
                "Pass --template qnli, qqp or rte, or set template.premise and template.hypothesis."
            )
        if not is_pair and used != {"text"}:
            raise JaxstError(
                "The rows are single texts, so the template must use {text} and neither {text_a} "
                "nor {text_b}. Choose another template, or name a second text with --pair-column."
            )
        if self.names_label == (self.true_class is not None):
            raise JaxstError(
                "A template needs exactly one of these: {label} in its hypothesis (a statement for "
                "each class), or template.true_class (the class for which its statement is true)."
            )


_TOPIC: dict = {"premise": "{text}", "hypothesis": "This example is about {label}."}
_BUILT_IN: dict[str, tuple[dict, tuple[str, ...]]] = {
    "sst2": (
        {
            "premise": "{text}",
            "hypothesis": "The movie is good.",
            "supposition": "The movie is good is entailed by the comment {text}",
            "true_class": "positive",
        },
        ("negative", "positive"),
    ),
    "qnli": (
        {
            "premise": "{text_b}",
            "hypothesis": "{text_a}",
            "supposition": "The answer to question {text_a} is entailed by {text_b}",
            "true_class": "entailment",
        },
        ("entailment", "not_entailment"),
    ),
    "qqp": (
        {
            "premise": "{text_b}",
            "hypothesis": "{text_a}",
            "supposition": "The answer to {text_a} is entailed by the answer to {text_b}",
            "true_class": "duplicate",
        },
        ("not_duplicate", "duplicate"),
    ),
    "rte": (
        {
            "premise": "{text_a}",
            "hypothesis": "{text_b}",
            "supposition": "{text_b} is entailed by {text_a}",
            "true_class": "entailment",
        },
        ("entailment", "not_entailment"),
    ),
}


def describe(classes: Mapping[str, str | None]) -> tuple[str, ...]:
    """Each class's description, or else its name in words."""
    return tuple(text or name.replace("_", " ") for name, text in classes.items())


def prompts(text: Text, template: Template | None, descriptions: Sequence[str]) -> list[Prompt]:
    """The model inputs for one row: one, or with `{label}` one for each class."""
    if template is None:
        parts = (text,) if isinstance(text, str) else text
        return [Prompt(parts, tuple(Span(i, 0, len(part)) for i, part in enumerate(parts)))]
    values = {"text": text} if isinstance(text, str) else {"text_a": text[0], "text_b": text[1]}
    if not template.names_label:
        return [_fill(template.patterns, values, template)]
    worded = (_class_patterns(template, description) for description in descriptions)
    return [_fill(patterns, {**values, "label": label}, template) for patterns, label in worded]


def _class_patterns(template: Template, description: str) -> tuple[tuple[str, ...], str]:
    """The patterns for one class, and its `{label}`."""
    # A description that is a whole sentence becomes the hypothesis, without "This is about".
    if description.endswith(_SENTENCE_ENDS) and " " in description:
        premise, topic = template.premise or "", _TOPIC["hypothesis"]
        if template.patterns == (premise, topic):
            return (premise, "{label}"), description
        if template.patterns == (_supposed(premise, topic),):
            return (_supposed(premise, "{label}"),), description.rstrip(".")
    return template.patterns, description


def _fill(patterns: Sequence[str], values: Mapping[str, str], template: Template) -> Prompt:
    in_hypothesis = _fields(template.hypothesis or "")
    parts, spans = [], []
    for part, pattern in enumerate(patterns):
        filled = ""
        for literal, field, _, _ in string.Formatter().parse(pattern):
            filled += literal
            value = values[field] if field else ""
            if field in _TEXT_FIELDS:
                start = len(filled)
                spans.append(Span(part, start, start + len(value), field in in_hypothesis))
            filled += value
        parts.append(filled)
    return Prompt(tuple(parts), tuple(spans))
