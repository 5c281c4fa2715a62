"""Parquet files."""

import pyarrow as pa

from jaxst.data.formats._file import File
from jaxst.data.formats.columnar import BATCH_ROWS, arrow_records, damaged
from jaxst.data.records import Records


def recognizes(file: File) -> bool:
    return file.magic.startswith(b"PAR1\x15") or file.extension == ".parquet"


def read(file: File) -> Records:
    import pyarrow.parquet as pq

    try:
        stored = pq.ParquetFile(file.path, buffer_size=1 << 20, pre_buffer=False)
    except pa.ArrowException as error:
        raise damaged(file.name, error) from None
    return arrow_records(stored.schema_arrow, stored.iter_batches(BATCH_ROWS), file.name)
