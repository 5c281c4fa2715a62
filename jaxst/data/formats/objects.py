"""Turns lists and dicts, from Python or from a JSON document, into records."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxst.data.limits import MAX_NESTING
from jaxst.data.messages import counted
from jaxst.data.names import LABEL_RANKS, PAIRS, TEXT_NAMES, TEXT_RANKS, USUAL_NAMES, name_key
from jaxst.data.options import Labels
from jaxst.data.records import Record, Records, choose_part, infer_schema
from jaxst.errors import JaxstError

_ROW_KEYS = TEXT_RANKS[0].union(LABEL_RANKS[0], *PAIRS)


def item_records(items: Callable[[], Iterable[Any]], labels: Labels, name: str) -> Records:
    """Reads texts, tuples or dicts.

    `items` is called once to find the columns, since any row may add a key, and again for the rows.
    """
    first = next((item for item in items() if item is not None), None)
    shape = _shape(first)
    # If no top-level key holds the text, flatten nested keys into columns such as 'data.text'.
    is_nested = isinstance(first, Mapping) and not any(
        isinstance(cell, str) and name_key(str(key)) in TEXT_NAMES for key, cell in first.items()
    )
    if shape == "a dict":
        names = []
    elif shape == "a text":
        names = ["text"]
    else:
        names = _tuple_names(len(first or ()), labels, name)

    def record(number: int, item: Any) -> Record:
        if item is None:
            return {}
        if _shape(item) != shape:
            raise JaxstError(
                f"{name}, row {number}: {_shape(item)}, but the first row is {shape}. "
                "Give every row the same form."
            )
        if isinstance(item, Mapping):
            return dict(_flattened(item)) if is_nested else {str(k): v for k, v in item.items()}
        return dict(zip(names, [item] if shape == "a text" else item, strict=True))

    def rows() -> Iterable[Record]:
        return (record(number, item) for number, item in enumerate(items(), 1))

    schema = infer_schema(itertools.chain([dict.fromkeys(names)], rows()))
    return Records(schema, iter(rows()), has_roles=bool(names))


def mapping_records(
    mapping: Mapping[Any, Any], part: str | None, labels: Labels, name: str
) -> Records:
    """Reads {split: rows}, {column: values}, {id: row}, pandas' JSON layouts, or a single row."""
    mapping = {str(key): value for key, value in mapping.items()}
    values = list(mapping.values())
    if len(values) == 1 and isinstance(values[0], Mapping) and _lists_of_texts(values[0]):
        return mapping_records(values[0], part, labels, name)
    has_usual_keys = bool(USUAL_NAMES & set(map(name_key, mapping)) - {"index"})
    is_row = any(
        isinstance(value, str | int) and name_key(key) in _ROW_KEYS
        for key, value in mapping.items()
    )
    parts = [key for key, value in mapping.items() if _is_list_of(value, Mapping)]
    is_columns = all(map(_is_sequence, values)) and has_usual_keys and len(parts) < len(values)
    rows: Sequence[Any]
    chosen = None
    if _is_list_of(mapping.get("columns"), str) and _is_list_of(mapping.get("data"), list):
        rows = [dict(zip(mapping["columns"], row, strict=False)) for row in mapping["data"]]
    elif parts and not is_row and not (is_columns and _same_length(values)):
        chosen = choose_part((not part and _lists_of_texts(mapping)) or parts, part, "part", name)
        rows = mapping[chosen]
    elif part in mapping and _is_sequence(mapping[part]):
        chosen, rows = part, list(mapping[part])
    elif values and all(map(_is_sequence, values)):
        if not _same_length(values):
            lengths = ", ".join(f"{key} has {len(value)}" for key, value in mapping.items())
            raise JaxstError(f"{name}: columns must have the same length, but {lengths}.")
        rows = [dict(zip(mapping, row, strict=True)) for row in zip(*values, strict=True)]
    elif values and all(isinstance(value, Mapping) for value in values):
        if has_usual_keys or all(str(key).isdecimal() for key in values[0]):
            ids = dict.fromkeys(key for column in values for key in column)
            rows = [{key: column.get(id_) for key, column in mapping.items()} for id_ in ids]
        else:
            rows = [{"id": key, **row} for key, row in mapping.items()]
    else:
        rows = [mapping] if mapping else []
    return dataclasses.replace(item_records(lambda: rows, labels, name), part=chosen)


def _lists_of_texts(mapping: Mapping[Any, Any]) -> list[str]:
    """The keys of the lists whose objects hold texts. Others may list entities or settings."""
    lists = {key: value[:9] for key, value in mapping.items() if _is_list_of(value, Mapping)}
    fields = [(key, k) for key in lists for r in lists[key] if isinstance(r, Mapping) for k in r]
    return list(dict.fromkeys(key for key, field in fields if name_key(str(field)) in TEXT_NAMES))


def _flattened(row: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, cell in row.items():
        if isinstance(cell, Mapping) and cell and prefix.count(".") < MAX_NESTING:
            yield from _flattened(cell, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", cell


def _shape(item: Any) -> str:
    if isinstance(item, Mapping):
        return "a dict"
    if isinstance(item, list | tuple | np.ndarray):
        return f"a list of {counted(len(item), 'value')}"
    return "a text"


def _tuple_names(length: int, labels: Labels, name: str) -> list[str]:
    if length == 1:
        return ["text"]
    if length == 2:
        return ["text", "label"] if labels == "required" else ["text_a", "text_b"]
    if length == 3:
        return ["text_a", "text_b", "label"]
    raise JaxstError(
        f"{name} has rows of {length} values. Give (text, label), (text_a, text_b) or "
        "(text_a, text_b, label), or dicts that name the columns."
    )


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _same_length(columns: Iterable[Any]) -> bool:
    return len(set(map(len, columns))) == 1
