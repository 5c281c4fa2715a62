"""Explains a prediction by occlusion, and by the most similar labeled examples.

A word's weight is how far the log-odds of the predicted class fall when the word is deleted. That
costs a forward pass for each distinct word, but needs no gradient and suits every kind of head.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
import regex
from scipy.special import logsumexp

from jaxst.data.templates import Text
from jaxst.evaluation.label_spaces import Answer, LabelSpace

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
WORD = regex.compile(
    rf"[{_UNSPACED}\p{{Extended_Pictographic}}]|(?:[\w--{_UNSPACED}]|(?<=\w)['\u2019](?=\w))+",
    regex.VERSION1,
)
_WORDS_SHOWN, _EXAMPLES_SHOWN = 10, 3
# Each word that is tried costs a pass, so a long text's words are first tried in groups.
_MOST_WORDS, _GROUPS, _WORDS_KEPT = 128, 32, 48


class Word(TypedDict):
    word: str
    weight: float


class Example(TypedDict):
    text: Text
    label: Answer
    similarity: float


class Explanation(TypedDict):
    """The likeliest class, the words that raised its probability most, and similar examples."""

    label: str
    confidence: float
    words: list[Word]
    examples: list[Example]


class Examples(NamedTuple):
    """Labeled rows, with their `embeddings` [rows, width]."""

    texts: Sequence[Text]
    labels: Sequence[Answer]
    embeddings: np.ndarray


def explain(
    text: Text,
    run: Callable[[Sequence[Text]], tuple[np.ndarray, np.ndarray]],
    classes: Sequence[str],
    space: LabelSpace,
    examples: Examples | None,
    reach: tuple[int, int],
) -> Explanation:
    """Explains one prediction.

    Args:
      run: gives the logits and the embeddings of texts.
      reach: how many words at the start and at the end of a text the model can read at most.
    """
    parts = (text,) if isinstance(text, str) else text
    words: dict[str, str] = {}
    for found in map(WORD.findall, parts):
        for word in found[: reach[0]] + found[::-1][: reach[1]]:
            words.setdefault(word.casefold(), word)
    logits, embeddings = run([text])
    label = int(logits[0].argmax())

    def odds(logits: np.ndarray) -> np.ndarray:
        """Log-odds still move where the probability is too close to 1 to show a change."""
        others = 0 if space.multi_label else logsumexp(np.delete(logits, label, axis=1), axis=1)
        return logits[:, label] - others

    def effects(groups: Sequence[Collection[str]]) -> np.ndarray:
        found = odds(run([text, *(without(text, *group) for group in groups)])[0])
        return found[0] - found[1:]

    keys = list(words)
    if len(keys) > _MOST_WORDS:
        groups = [group.tolist() for group in np.array_split(keys, _GROUPS)]
        keys = [key for best in np.argsort(-effects(groups)) for key in groups[best]][:_WORDS_KEPT]
    weights = effects([[key] for key in keys]).tolist()
    ranked = sorted(zip(map(words.__getitem__, keys), weights, strict=True), key=_weight)
    return Explanation(
        label=classes[label],
        confidence=float(space.probabilities(logits[:1])[0, label]),
        words=[Word(word=word, weight=w) for word, w in ranked[:_WORDS_SHOWN] if w > 0],
        examples=_nearest(embeddings[0], examples) if examples else [],
    )


def without(text: Text, *words: str) -> Text:
    """Deletes every occurrence of the case-folded `words`. A repeat would hide one deletion."""

    def cut(part: str) -> str:
        kept = WORD.sub(lambda match: "" if match[0].casefold() in words else match[0], part)
        # A leftover space is a token of its own to RoBERTa, and would count as the word's effect.
        return regex.sub(" {2,}", " ", kept).strip()

    return cut(text) if isinstance(text, str) else (cut(text[0]), cut(text[1]))


def _weight(entry: tuple[str, float]) -> float:
    return -entry[1]


def _nearest(embedding: np.ndarray, examples: Examples) -> list[Example]:
    norms = np.linalg.norm(examples.embeddings, axis=1) * np.linalg.norm(embedding)
    cosines = examples.embeddings @ embedding / np.maximum(norms, 1e-12)
    return [
        Example(text=examples.texts[i], label=examples.labels[i], similarity=float(cosines[i]))
        for i in np.argsort(-cosines, kind="stable")[:_EXAMPLES_SHOWN]
    ]
