"""Keeps large tables in memory-mapped temporary files."""

import contextlib
import itertools
import mmap
import tempfile
from collections.abc import Iterable, Iterator

import pyarrow as pa

from jaxst.errors import JaxstError

_SMALL_BYTES = 1 << 20


def spool(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """Collects `batches` in a table. Above 1 MiB it is memory-mapped from a temporary file."""
    batches = (batch for batch in batches if batch.num_rows)
    head, size = [], 0
    for batch in batches:
        head.append(batch)
        if (size := size + batch.nbytes) > _SMALL_BYTES:
            break
    else:
        return pa.Table.from_batches(head, schema)
    with temporary_space(), tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in itertools.chain(head, batches):
                writer.write_batch(batch)
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()


@contextlib.contextmanager
def temporary_space() -> Iterator[None]:
    """Names the temporary folder in the error when a write to it fails."""
    try:
        yield
    except OSError as error:
        raise JaxstError(
            f"Cannot write to the temporary folder {tempfile.tempdir or ''} ({error}). "
            "Free some space there, or set TMPDIR to a folder that has room."
        ) from None
