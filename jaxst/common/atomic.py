"""Atomic writes: a file appears complete, or not at all."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

_PREFIX, _SUFFIX = ".jaxst-", ".partial"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path beside `path`, and renames it to `path` if the block succeeds."""
    partial = path.with_name(_PREFIX + secrets.token_hex(4) + _SUFFIX)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_partial(name: str) -> bool:
    """Whether `name` is a temporary file of `replacing`, which a killed process leaves behind."""
    return name.startswith(_PREFIX) and name.endswith(_SUFFIX)
