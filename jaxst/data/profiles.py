"""Statistics of a column's values, used to guess its role when its name is unknown."""

import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jaxst.data.cells import as_text

_LONGEST_LABEL = 60
_LETTER = re.compile(r"[^\W\d_]")
_DIGIT = re.compile(r"\d")
_EXPONENT = re.compile(r"[+-]?[\d.]+e[+-]?\d+", re.IGNORECASE)
# Thai to Myanmar, kana and Han: scripts that put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u109f\u3040-\u30ff\u3400-\u9fff]")


def has_letters(text: str) -> bool:
    """False for numbers, dates and times."""
    return bool(_LETTER.search(text)) and not _EXPONENT.fullmatch(text)


def word_count(text: str) -> int:
    """Roughly how many words `text` has, in any script."""
    return sum(map(has_letters, text.split())) + len(_UNSPACED.findall(text)) // 3


@dataclass(frozen=True)
class Profile:
    """Statistics of a sample of one column.

    Attributes:
        count: The number of cells that are not blank.
        length: Their mean length in characters.
        words: Their mean number of words.
        lettered: The share of them that contain a letter.
    """

    count: int
    distinct: int
    length: float
    words: float
    fewest_words: int
    lettered: float
    has_digits: bool

    @property
    def is_numeric(self) -> bool:
        return self.has_digits and self.lettered == 0

    @property
    def has_few_values(self) -> bool:
        # In a table of up to 11 rows, a single repeated value is enough.
        most = max(self.count / 2, min(self.count - 1, 10))
        return 0 < self.distinct <= most and self.length <= _LONGEST_LABEL

    @property
    def is_constant(self) -> bool:
        """Whether the cells repeat one value, or a few short ones, as settings do."""
        is_few = self.has_few_values and self.distinct <= min(10, self.count / 4)
        return is_few or self.distinct == 1 < self.count

    @property
    def is_prose(self) -> bool:
        return self.words >= 1.5 and not (self.has_few_values or self.is_constant)

    @property
    def is_sentences(self) -> bool:
        return self.is_prose and self.words >= 4

    @property
    def is_short_words(self) -> bool:
        return 0 < self.words < 1.5 and self.count <= 100 and not self.has_digits


def profile(cells: Iterable[Any]) -> Profile:
    """Describes the cells that are not blank. Lists and objects are neither texts nor labels."""
    scalars = (cell for cell in cells if not isinstance(cell, list | dict))
    values = [text.strip().casefold() for cell in scalars if (text := as_text(cell))]
    if not values:
        return Profile(0, 0, 0, 0, 0, 0, False)
    spread = [value[:200] for value in values[:: len(values) // 200 + 1]]
    words = list(map(word_count, spread))
    return Profile(
        count=len(values),
        distinct=len(set(values)),
        length=statistics.fmean(map(len, values)),
        words=statistics.fmean(words),
        fewest_words=min(words),
        lettered=statistics.fmean(map(has_letters, spread)),
        has_digits=any(map(_DIGIT.search, spread)),
    )
