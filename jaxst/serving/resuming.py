"""Keeps each piece's results beside an unfinished output, so that a killed `predict` goes on."""

import contextlib
import hashlib
import io
import itertools
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import jaxst
from jaxst.data.templates import Text
from jaxst.errors import JaxstError

Results = dict[str, Any]

# A small encoder reads this many characters in a minute or two, on one core.
_PIECE_CHARS, _CHARS_PER_TOKEN = 2**20, 5


def pieces(texts: Sequence[Text], most_tokens: int, passes: int) -> list[Sequence[Text]]:
    """Splits texts into even pieces of work, so that a kill loses little however long they are.

    The model makes about that many `passes` over each text, of which it reads `most_tokens`.
    """
    sizes = [len(text) if isinstance(text, str) else sum(map(len, text)) for text in texts]
    work = passes * np.cumsum(np.minimum(sizes, _CHARS_PER_TOKEN * most_tokens))
    marks = np.linspace(0, work[-1], 1 + -(-work[-1] // _PIECE_CHARS))[1:-1]
    ends = sorted({0, *np.searchsorted(work, marks, "right").tolist(), len(texts)})
    return [texts[start:stop] for start, stop in itertools.pairwise(ends)]


class Journal:
    """Results are found by the model and the texts, so a change to either is never missed.

    Attributes:
      reused: how many rows' results came from an earlier attempt.
    """

    def __init__(self, file: Path | None, identity: object) -> None:
        self._file, self._identity, self.reused = file, identity, 0
        self._is_resumed = bool(file and file.exists())

    def results(self, texts: Sequence[Text], compute: Callable[[], Results]) -> Results:
        """`compute` gives a dict of arrays. It is called unless the texts' results are kept."""
        if self._file is None:
            return compute()
        key = hashlib.sha256(json.dumps([self._identity, texts]).encode()).digest()
        if self._is_resumed and (kept := self._run("SELECT value FROM chunks WHERE key = ?", key)):
            self.reused += len(texts)
            return dict(np.load(io.BytesIO(kept[0])))
        results = compute()
        np.savez(packed := io.BytesIO(), **results)
        self._run("INSERT OR REPLACE INTO chunks VALUES (?, ?)", key, packed.getvalue())
        return results

    def _run(self, statement: str, *values: bytes) -> Any:
        try:
            with contextlib.closing(sqlite3.connect(str(self._file))) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS chunks (key PRIMARY KEY, value)")
                return database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise JaxstError(
                f"Cannot use {self._file}, which holds the rows that are done: {error}. "
                "Check the free space, or delete that file to start again."
            ) from error


@contextlib.contextmanager
def journal(out: str | None, model: str, settings: object) -> Iterator[Journal]:
    """The journal is deleted if the block succeeds. There is none for a model in a bucket."""
    folder, file = Path(model).expanduser(), None
    if out and folder.is_dir():
        target = Path(out).expanduser().resolve()
        file = target.with_name(f".{target.name}.resume")
    files = [
        (path.relative_to(folder).as_posix(), path.stat().st_size, path.stat().st_mtime_ns)
        for pattern in ("*.json", "*.npz", "*.onnx*", "*.safetensors")
        for path in sorted(folder.rglob(pattern))
        if file and not path.name.startswith(".")
    ]
    yield Journal(file, [jaxst.__version__, files, settings])
    if file:
        file.unlink(missing_ok=True)
