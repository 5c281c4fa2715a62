"""`examples.jsonl`: a run's labeled rows, which explanations quote.

A run's folder has the file beside `model/`, so that the model can be shipped without users' texts.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from etils import epath

from jaxst.common import versioned
from jaxst.data.templates import Text

EXAMPLES_FILE = "examples.jsonl"
Labeled: TypeAlias = tuple[Text, str | list[str]]


def example_lines(examples: Iterable[Labeled]) -> Iterator[str]:
    for text, label in examples:
        texts = {"text": text} if isinstance(text, str) else {"text_a": text[0], "text_b": text[1]}
        yield json.dumps({**texts, "label": label}, ensure_ascii=False) + "\n"


def read_examples(folder: Path | epath.Path) -> tuple[Labeled, ...]:
    """Returns no rows if the folder has no such file."""
    file = folder / EXAMPLES_FILE
    try:
        rows = map(json.loads, file.read_bytes().splitlines() if file.exists() else ())
        return tuple((r.get("text") or (r["text_a"], r["text_b"]), r["label"]) for r in rows)
    except (ValueError, KeyError, AttributeError) as error:
        raise versioned.damaged(file) from error
