"""Tells a file of predictions, which can be made again, from one that holds someone's work."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxst.data.cells import parsed
from jaxst.data.limits import MAX_LINE_CHARS
from jaxst.data.tables.formulas import restored

_PROBABILITY = "probability_"
_AFTER_THE_LABEL = {"probabilities", "reason", "unfamiliarity"}
_AFTER_THE_LABEL |= {"deciding_words", "nearest_labels", "nearest_text", "answered_by", "llm_label"}


def are_unedited_predictions(path: Path) -> bool:
    """Whether the file ends in jaxst's columns, and its probabilities explain every label."""
    lowest_given: dict[str, float] = {}
    highest_left_out: dict[str, float] = {}
    has_rows = False
    try:
        for label, probabilities, is_unanswered in map(_prediction, _rows(path)):
            has_rows = True
            if label is None:
                continue
            if is_unanswered:
                return False
            if isinstance(label, str):
                if probabilities[label] < max(probabilities.values()):
                    return False
                continue
            for name in label:
                lowest_given[name] = min(probabilities[name], lowest_given.get(name, 1))
            for name in probabilities.keys() - label:
                highest_left_out[name] = max(probabilities[name], highest_left_out.get(name, 0))
    except (ValueError, KeyError, TypeError, AttributeError, csv.Error, pa.ArrowException):
        return False
    # With several labels, each class has one threshold for the whole file.
    return has_rows and all(p > highest_left_out.get(name, -1) for name, p in lowest_given.items())


def _prediction(row: dict[str, Any]) -> tuple[Any, dict[str, float], bool]:
    """A row's label or labels, its probabilities, and whether the model gave it no answer."""
    names = list(row)
    added = names[names.index("label") + 1 :]
    flat = {n.removeprefix(_PROBABILITY): row[n] for n in added if n.startswith(_PROBABILITY)}
    if len(flat) + len(_AFTER_THE_LABEL.intersection(added)) < len(added):
        raise ValueError("A column was added.")
    found = flat or row["probabilities"] or {}
    probabilities = {name: float(value) for name, value in found.items() if value not in ("", None)}
    if row.get("answered_by") == "llm":  # The probabilities don't explain an LLM's label.
        if parsed(row["label"]) != parsed(row["llm_label"]):
            raise ValueError("An LLM's label was edited.")
        return None, probabilities, True
    label = restored(row["label"]) if flat else row["label"]
    if flat and label not in flat:
        label = parsed(label) or (None if label == "" else [])
    return label, probabilities, row.get("reason") in ("blank", "unsure")


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    """Reads the file strictly as jaxst writes it, with nothing detected."""
    extension = path.suffix.lower()
    if extension == ".parquet":
        import pyarrow.parquet as pq

        with pq.ParquetFile(path) as groups:
            yield from (row for batch in groups.iter_batches(4096) for row in batch.to_pylist())
        return
    with path.open(encoding="utf-8", newline="") as file:
        if extension in (".csv", ".tsv"):
            csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
            yield from csv.DictReader(file, delimiter="," if extension == ".csv" else "\t")
        else:
            yield from map(json.loads, file)
