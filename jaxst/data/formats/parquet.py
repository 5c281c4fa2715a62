"""Parquet files."""

import io
from pathlib import Path

from jaxst.data.formats._decoding import explained_failures
from jaxst.data.formats._file import File
from jaxst.data.formats.columnar import BATCH_ROWS, arrow_records
from jaxst.data.records import Records


def recognizes(file: File) -> bool:
    return file.magic.startswith(b"PAR1\x15") or file.extension == ".parquet"


def read(file: File) -> Records:
    import pyarrow.parquet as pq

    with explained_failures(file.name):
        source = file.path if isinstance(file.path, Path) else io.BytesIO(file.path.read_bytes())
        stored = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
    return arrow_records(stored.schema_arrow, stored.iter_batches(BATCH_ROWS), file.name)
