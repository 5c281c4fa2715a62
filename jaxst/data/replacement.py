"""TF-IDF word replacement (Xie et al. 2020), an augmentation that keeps a text's keywords."""

import collections
import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import regex

from jaxst.data.templates import Text

# Unlike `re`, `regex` keeps combining marks, such as Hindi's vowels, in their word.
_WORD = regex.compile(r"\w+(?:['\u2019]\w+)*")


def replace_words(texts: Iterable[Text], rate: float, rng: np.random.Generator) -> Iterator[Text]:
    """Yields each text with about `rate` of its words replaced by other words from `texts`.

    Words with a low TF-IDF in their text are the likeliest to be replaced. Replacements favour
    words with a low TF-IDF over all texts, so that they rarely add another class's keyword.
    """
    texts = list(texts)
    text_counts = collections.Counter(
        word for text in texts for word in dict.fromkeys(_words(text))
    )
    idf = {word: math.log(len(texts) / count) for word, count in text_counts.items()}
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
        is_replaced = rng.random(len(words)) < chances
        swaps = zip(is_replaced, np.searchsorted(bounds, rng.random(len(words))), strict=True)

        def swap(match: regex.Match[str]) -> str:
            replaced, replacement = next(swaps)
            return vocabulary[replacement] if replaced else match[0]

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
