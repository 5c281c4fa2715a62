"""Rasa's training data in YAML, which lists the examples of each intent under `nlu`."""

import re
from collections.abc import Iterator

import yaml

from jaxst.data.formats._decoding import explained_failures
from jaxst.data.formats._file import File
from jaxst.data.records import Record, Records, string_schema
from jaxst.errors import JaxstError

# An entity is marked as [Monday](day), as [Monday]{"entity": "day"}, or with a list of objects.
_ENTITY = re.compile(r"\[([^][]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\s*\{[^][]+\])")


def recognizes(file: File) -> bool:
    return file.extension in (".yml", ".yaml") and file.options.delimiter is None


def read(file: File) -> Records:
    with explained_failures(file.name):
        document = yaml.load(file.text.read(), yaml.BaseLoader)  # Every value stays a string.
        if not isinstance(document, dict) or "nlu" not in document:
            raise JaxstError(f"{file.name} has no section 'nlu' as Rasa's have. Save it as JSON.")
        rows = [row for entry in document["nlu"] if "intent" in entry for row in _examples(entry)]
    notes = ["Read as Rasa's intents, without the marks of entities."]
    return Records(string_schema(["text", "label"]), iter(rows), notes, has_roles=True)


def _examples(entry: dict) -> Iterator[Record]:
    examples = entry.get("examples", "")
    for item in re.findall(r"(?m)^\s*-(.*)", examples) if isinstance(examples, str) else examples:
        text = item if isinstance(item, str) else item["text"]
        yield {"text": _ENTITY.sub(r"\1", text.strip()), "label": entry["intent"]}
