"""Well-known names of text and label columns."""

import re
import unicodedata
from collections.abc import Sequence


def name_key(name: str) -> str:
    """`name` without case, spaces or punctuation: 'Gold Label' and 'gold_label' are one name."""
    key = unicodedata.normalize("NFKC", name).casefold()
    return "".join(filter(str.isalnum, key)) or key.strip()


def leaf_key(name: str) -> str:
    """The `name_key` of a nested name's last part: 'text' for 'data.text' and 'INPUT:text'."""
    return name_key(re.split("[.:]|^_data_", name)[-1])


def find_column(wanted: str, columns: Sequence[str]) -> str | None:
    """The column that a user means by a name, in any case or spelling, or by a position from 1."""
    if wanted in columns:
        return wanted
    matches = [column for column in columns if name_key(column) == name_key(wanted)]
    if len(matches) == 1:
        return matches[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(columns):
        return columns[int(wanted) - 1]
    return None


def _keys(names: str) -> frozenset[str]:
    return frozenset(map(name_key, names.split()))


# A name of an earlier rank wins; two names of one rank are ambiguous.
TEXT_RANKS = (
    _keys("text texts"),
    _keys("""sentence sentences content body message review comment tweet utterance document
          description question query abstract feedback post article input review_text review_body
          comment_text tweet_text message_text full_text text_content"""),
    _keys("title headline subject summary"),
)
LABEL_RANKS = (
    _keys("label labels"),
    _keys("gold_label"),
    _keys("""class category target intent sentiment topic polarity emotion tag y is_duplicate
          class_index class_label class_name label_text label_name label_id"""),
)
LABEL_NAMES = frozenset().union(*LABEL_RANKS)
PAIRS = tuple(
    (name_key(first), name_key(second))
    for first, second in [
        ("text_a", "text_b"),
        ("text1", "text2"),
        ("text", "text_pair"),
        ("sentence1", "sentence2"),
        ("sentence_a", "sentence_b"),
        ("question1", "question2"),
        ("premise", "hypothesis"),
        ("question", "sentence"),
        ("question", "passage"),
        ("query", "passage"),
        ("claim", "evidence"),
    ]
)
TEXT_NAMES = frozenset().union(*TEXT_RANKS, *PAIRS)
IDENTIFIERS = _keys("id idx index")
SPLITS = _keys("train training test testing dev val valid validation eval")
USUAL_NAMES = IDENTIFIERS | TEXT_NAMES | LABEL_NAMES
