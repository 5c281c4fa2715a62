"""TF-IDF word replacement (Xie et al. 2020): noise that spares a text's telling words."""

import collections
import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import regex

from jaxst.data.templates import Text

# Unlike `re`, `regex` keeps combining marks, such as Hindi's vowels, in their word.
_WORD = regex.compile(r"\w+(?:['\u2019]\w+)*")


def replace_words(texts: Iterable[Text], rate: float, rng: np.random.Generator) -> Iterator[Text]:
    """Each text with about `rate` of its words swapped for others from `texts`.

    The lower a word's TF-IDF is in its text, the likelier it goes. The lower its TF-IDF summed
    over all texts, the likelier it comes in, so that no class's keyword is planted.
    """
    texts = list(texts)
    spread = collections.Counter(word for text in texts for word in dict.fromkeys(_words(text)))
    idf = {word: math.log(len(texts) / count) for word, count in spread.items()}
    totals = dict.fromkeys(idf, 0.0)
    for text in texts:
        for word, score in _tf_idf(_words(text), idf).items():
            totals[word] += score
    vocabulary = list(totals)
    bounds = np.cumsum(_favour_low(list(totals.values())))[:-1]

    def noisy(text: Text) -> Text:
        words = _words(text)
        scores = _tf_idf(words, idf)
        chances = rate * len(words) * _favour_low([scores[word] for word in words])
        goes = rng.random(len(words)) < chances
        swaps = zip(goes, np.searchsorted(bounds, rng.random(len(words))), strict=True)

        def swap(match: regex.Match[str]) -> str:
            replaced, newcomer = next(swaps)
            return vocabulary[newcomer] if replaced else match[0]

        if isinstance(text, str):
            return _WORD.sub(swap, text)
        return _WORD.sub(swap, text[0]), _WORD.sub(swap, text[1])

    yield from map(noisy, texts)


def _words(text: Text) -> list[str]:
    whole = text if isinstance(text, str) else " ".join(text)
    return [word.lower() for word in _WORD.findall(whole)]


def _tf_idf(words: list[str], idf: Mapping[str, float]) -> dict[str, float]:
    return {word: n / len(words) * idf[word] for word, n in collections.Counter(words).items()}


def _favour_low(scores: list[float]) -> np.ndarray:
    """Probabilities in proportion to `max(scores) - scores`, or uniform if all are equal."""
    gaps = max(scores, default=0.0) - np.array(scores)
    shares = gaps if gaps.any() else np.ones_like(gaps)
    return shares / shares.sum()
