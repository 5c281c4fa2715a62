"""JSON documents and JSON Lines. The content, not the extension, says which of the two it is."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from jaxst.data.formats._decoding import TextFile
from jaxst.data.formats._file import File
from jaxst.data.formats._grids import typed_records
from jaxst.data.formats.objects import item_records, mapping_records
from jaxst.data.limits import MAX_NESTING
from jaxst.data.records import Records, column_names
from jaxst.errors import JaxstError

_OPENING = re.compile(r'(```\w*\s+)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_GAP = re.compile(r"(?:[\s,]|//.*|```\w*)*+")


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Renames a repeated key as a repeated column is renamed, where `dict` would drop one."""
    if len(unique := dict(pairs)) == len(pairs):
        return unique
    keys, values = zip(*pairs, strict=True)
    return dict(zip(column_names(keys), values, strict=True))


# Without `strict`, a string may hold a raw tab or line break.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_object)


def recognizes(file: File) -> bool:
    """True for a JSON extension, and for any file that starts with an object or a list of them."""
    if file.extension in (".json", ".jsonl", ".ndjson"):
        return True
    return file.options.delimiter is None and bool(_OPENING.match(file.text.head(4096)))


def read(file: File) -> Records:
    """Reads JSON Lines a line at a time, and any other JSON whole."""
    text = file.text
    if _is_json_lines(text):
        if not isinstance(next(_line_values(text)), list):
            return item_records(lambda: _line_values(text), file.labels, file.name)
        values = list(_line_values(text))
    else:
        values = list(_values(text.read(), file.name))
        if len(values) == 1 and isinstance(values[0], dict):
            return mapping_records(values[0], file.options.part, file.labels, file.name)
        if len(values) == 1 and isinstance(values[0], list):
            values = values[0]
    if values and all(isinstance(value, list) for value in values):
        # Lists have no keys, so find their header and columns as for a CSV file.
        return typed_records(values, file.options, file.name)
    return item_records(lambda: values, file.labels, file.name)


def _is_json_lines(file: TextFile) -> bool:
    # A document on a single line may exceed MAX_LINE_CHARS, so do not read it by lines.
    if "\n" not in file.head(1 << 21).strip():
        return False
    lines = list(itertools.islice((line for line in file.lines() if not _GAP.fullmatch(line)), 2))
    try:
        return len(lines) == 2 and bool(list(_values(lines[0], file.name)))
    except JaxstError:
        return False


def _line_values(file: TextFile) -> Iterator[Any]:
    for number, line in enumerate(file.lines(), 1):
        yield from _values(line.rstrip("\n"), file.name, number)


def _values(text: str, name: str, first_line: int = 1) -> Iterator[Any]:
    """The JSON values that follow one another in `text`."""
    end = 0
    while end < len(text):
        if text[end] != "{" and (gap := _GAP.match(text, end)) and (end := gap.end()) == len(text):
            return
        start = end
        try:
            value, end = _DECODER.raw_decode(text, start)
            brackets = text.count("{", start, end) + text.count("[", start, end)
            too_deep = brackets > MAX_NESTING and _is_too_deep(value)
        except RecursionError:
            too_deep = True
        except json.JSONDecodeError as error:
            raise JaxstError(
                f"{name}, line {first_line + error.lineno - 1}, column {error.colno}: not valid "
                f"JSON ({error.msg.removesuffix(' at').lower()}). Fix or remove that line."
            ) from None
        except ValueError:
            raise JaxstError(f"{name} holds a number too long to read. Put it in quotes.") from None
        if too_deep:
            line = first_line + text.count("\n", 0, start)
            raise JaxstError(
                f"{name}, line {line}: nested deeper than the limit of {MAX_NESTING} levels. "
                "Give a flat object for each row."
            )
        yield value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return False
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return True
