"""Sources with typed columns: Arrow tables, DataFrames and the `datasets` library."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jaxst.data.formats._decoding import explained_failures
from jaxst.data.records import Record, Records, choose_part, column_names, infer_schema
from jaxst.errors import JaxstError

BATCH_ROWS = 1024


def arrow_records(schema: pa.Schema, batches: Iterable[pa.RecordBatch], name: str) -> Records:
    """Reads Arrow batches. A `ClassLabel` column gives its class names, not its integers."""
    names = column_names(schema.names)
    class_names = _class_names(schema)

    def decoded(column: pa.Array, stored_name: str) -> pa.Array:
        if stored_name not in class_names:
            return column
        classes = pa.array(class_names[stored_name], pa.string())
        return classes.take(pc.if_else(pc.less(column, 0), None, column))  # -1 means unlabeled

    def rows() -> Iterator[Record]:
        with explained_failures(name):
            for batch in batches:
                columns = list(map(decoded, batch.columns, schema.names))
                yield from pa.table(columns, names=names).to_pylist()

    types = [
        pa.string() if field.name in class_names else _value_type(field.type) for field in schema
    ]
    return Records(pa.schema(zip(names, types, strict=True)), rows())


def frame_records(frame: Any) -> Records:
    """Reads a pandas DataFrame cell by cell, since Arrow refuses a column of mixed types."""
    has_header = list(frame.columns) != list(range(frame.shape[1]))
    names = column_names(frame.columns if has_header else [None] * frame.shape[1])

    def rows() -> Iterator[Record]:
        for row in frame.itertuples(index=False, name=None):
            yield dict(zip(names, row, strict=True))

    return Records(infer_schema(rows()), rows(), has_header=has_header)


def dataset_records(dataset: Any, part: str | None, name: str) -> Records:
    """Reads a `Dataset`, or one split of a `DatasetDict`."""
    if isinstance(dataset, Mapping):
        splits = {str(split): rows for split, rows in dataset.items()}
        part = choose_part(splits, part, "split", name)
        return dataclasses.replace(dataset_records(splits[part], None, name), part=part)
    batches = dataset.with_format("arrow").iter(BATCH_ROWS)
    if dataset.features is None:  # a stream whose columns are known only once it is read
        table = pa.concat_tables(batches, promote_options="permissive")
        return arrow_records(table.schema, table.to_batches(BATCH_ROWS), name)
    schema = dataset.features.arrow_schema
    return arrow_records(schema, (batch.select(schema.names) for batch in batches), name)


def saved_records(folder: Path, part: str | None, name: str) -> Records:
    """Reads a folder that `Dataset.save_to_disk` wrote."""
    import datasets

    with explained_failures(name):
        dataset = datasets.load_from_disk(str(folder))
    return dataset_records(dataset, part, name)


def hub_records(name: str, part: str | None) -> Records:
    """Fetches a data set from the Hugging Face hub. `part` is SPLIT or CONFIG/SPLIT."""
    import datasets

    config, _, split = (part or "").rpartition("/")
    try:
        dataset = datasets.load_dataset(name, config or None)
    except MemoryError:
        raise
    except Exception as error:  # `datasets`, the hub client and httpx share no base class
        reason = " ".join(str(error).split())[:400]
        raise JaxstError(
            f"{name}: no such file, and the Hugging Face hub did not serve it ({reason}). "
            f"Check the name and the network. A hub set's parts are named as '{name}#SPLIT' or "
            f"'{name}#CONFIG/SPLIT'."
        ) from None
    return dataset_records(dataset, split or None, name)


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = stored.get("info", {}).get("features", {})
    return {
        field.name: feature["names"]
        for field in schema
        if isinstance(feature := features.get(field.name), dict)
        and feature.get("_type") == "ClassLabel"
        and pa.types.is_integer(field.type)
    }


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind
