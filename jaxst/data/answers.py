"""Finds the class in an answer as an LLM writes it, such as '**Label:** billing' or a sentence."""

import collections
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from jaxst.data.cells import parsed
from jaxst.data.labels import cell_labels, label_key, loose_key
from jaxst.data.names import LABEL_RANKS, name_key
from jaxst.data.options import ReadOptions

_MOST_LAYERS = 8
_KEY_RANKS = (*LABEL_RANKS, {"answer", "classification", "prediction", "displayname", "name"})
_FIELD = "labels?|category|class|classification|answer|intent|topic|sentiment|prediction|output"
_REASON = "reason|reasoning|explanation|rationale|justification|confidence"
# Each pattern's last group holds the answer. Thoughts that were cut short hold none.
_WRAPPERS = [
    re.compile(pattern, re.DOTALL | re.IGNORECASE)
    for pattern in (
        r".*</think(?:ing)?>(.*)",
        r"<think(?:ing)?>.*()",
        r"[^`]*```(?:json|\w+\s(?=\s*[^\s`]))?([^`]*)```[^`]*",
        r"<(\w+)>(.*)</\1>",
        r"(\*{1,3}|[`\"'])((?:(?!\1).)+)\1[.!]?",
        r"[\u201c\u2018]([^\u201c\u2018]+)[\u201d\u2019]\.?",
        rf"(?:\S+ .*?[.!\n])??[#*\s]{{0,6}}(?:final )?(?:{_FIELD})\**:(?:\*\*\s)?(.+)",
        rf"(?:the (?:{_FIELD}) is|predicted (?:{_FIELD}):) (\S+)",
        # Inside a name such as 'Cancel reason: price', the word follows another in lower case.
        rf"(.+?)(?:(?<=\W)\s|\n|\s(?=\*|(?-i:[A-Z])))\*{{0,2}}(?:{_REASON})\**:.*",
    )
]
_CLAUSE_END = re.compile(r"[.!;](?:\s|$)|\b(?:because|since|so|therefore)\b")
_DENIAL = re.compile(
    r"\b(no|not|non|never|neither|nor|none|nothing|cannot|unable|unlikely|unrelated|unclear|"
    r"unsure|except|incorrect|(anything|everything) but|(other|rather) than|instead of)\b|"
    r"n['\u2019]t\b|\?"
)
_REMARK = re.compile(r"[,:](?! no$)| [-\u2013\u2014(]| (the|this|it) ")  # after "billing" or "no"
_FUNCTION_WORDS = {"a", "i", "it", "no", "none", "other"}


def unwrapped(answer: object) -> Any:
    """`answer` without the thoughts, quotes, Markdown, JSON or field name around its class.

    >>> unwrapped("<think>Hm.</think> Label: **billing**"), unwrapped('{"label": ["a", "b"]}')
    ('billing', ['a', 'b'])
    """
    *_, innermost = _layers(answer)
    return innermost


def answer_labels(
    cell: object, options: ReadOptions, literal: Collection[str] = ()
) -> list[str] | None:
    """`cell_labels` for a cell that an LLM may have written. The `literal` keys stay as typed."""
    if options.clean and options.label_separator != "none" and label_key(cell) not in literal:
        cell = unwrapped(cell)
    return cell_labels(cell, options)


def is_sentence(label: str) -> bool:
    """Whether `label` reads as a sentence, and so is unlikely to be a class's name."""
    return len(label.split()) > 2 and bool(re.search(r"[.!?][*\"]*$|\w{3}[.!] ", label))


class ClassFinder:
    """Gives the index of the one class that an answer names, or None.

    >>> find = ClassFinder(["billing", "login"])
    >>> find("It is about Login."), find("not billing"), find("billing or login")
    (1, None, None)
    """

    def __init__(self, classes: Sequence[str]) -> None:
        self._exact = {label_key(name): number for number, name in enumerate(classes)}
        keys = list(map(loose_key, classes))
        uses = collections.Counter(keys)
        self._loose = {key: number for number, key in enumerate(keys) if uses[key] == 1}
        self._worded = {key.replace("_", " "): at for key, at in self._exact.items()}
        names = "|".join(
            re.escape(name) + r"(?! (?!or |and |is )\w)" * (name in _FUNCTION_WORDS)
            for name in sorted(self._worded, key=len, reverse=True)
        )
        self._mention = re.compile(rf"(?<![\w+-])(?<!\d[./])({names})(?![\w+#-]|[./]\d)")

    def __call__(self, answer: object) -> int | None:
        for layer in _layers(answer):
            number = self._exact.get(label_key(layer), self._loose.get(loose_key(layer)))
            if number is not None:
                return number
        if isinstance(layer, list) and len(layer) == 1:
            return self(layer[0])
        if not isinstance(layer, str) or len(named := self.named_in(layer)) != 1:
            return None
        text = label_key(layer).replace("_", " ")
        opens_with_it = (first := self._mention.match(text)) and _REMARK.match(text, first.end())
        clauses = filter(self._mention.search, _CLAUSE_END.split(text))
        is_denied = any(_DENIAL.search(self._mention.sub(" ", clause)) for clause in clauses)
        return None if is_denied and not opens_with_it else named.pop()

    def named_in(self, text: str) -> set[int]:
        """The classes whose names occur in `text` as whole words, however it speaks of them."""
        names = self._mention.findall(label_key(text).replace("_", " "))
        return {self._worded[name] for name in names if name}


def _layers(answer: object) -> Iterator[Any]:
    """Yields `answer`, and then what remains as each wrapper comes off."""
    for _ in range(_MOST_LAYERS):
        yield (answer := parsed(answer))
        if isinstance(answer, dict) and "start" not in answer:  # A span's label is not the text's.
            ranked = ([key for key in answer if name_key(key) in keys] for keys in _KEY_RANKS)
            if len(keys := next(filter(None, ranked), list(answer))) != 1:
                return
            answer = answer[keys[0]]
            continue
        matches = (wrapper.fullmatch(answer.strip()) for wrapper in _WRAPPERS)
        if not isinstance(answer, str) or not (found := next(filter(None, matches), None)):
            return
        inner = found.groups()[-1].strip()
        answer = inner if is_sentence(inner) else inner.removesuffix(".")
