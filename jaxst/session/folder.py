"""A session's folder: its lock, and the journal that each change is written to first."""

import contextlib
import os
import weakref
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from etils import epath

from jaxst.common.atomic import replacing
from jaxst.data import journal
from jaxst.data.journal import JOURNAL_FILE, Change, Header, Patch
from jaxst.errors import JaxstError
from jaxst.store.folder import is_clutter
from jaxst.store.locks import is_remote, locked

# A notebook's cell that is run again opens the folder while the earlier session still has it.
_OPEN: "weakref.WeakValueDictionary[Path, Folder]" = weakref.WeakValueDictionary()


class Folder:
    """An open folder. `state` is replaced, and never changed, so any thread may read it."""

    def __init__(self, out: str | PathLike[str], start: Callable[[], tuple[Header, Patch]]) -> None:
        """`start` gives the header and the texts of a new journal."""
        if is_remote(out):
            raise JaxstError(f"A session cannot be kept in {out}. Give --out a local folder.")
        self.name, self.path = str(out), Path(out).expanduser().resolve()
        self._file, self._stack = self.path / JOURNAL_FILE, contextlib.ExitStack()
        first = None
        if not journal.find(self.path):
            entries = os.listdir(self.path) if self.path.is_dir() else [self.name]
            if self.path.exists() and not all(map(is_clutter, entries)):
                raise JaxstError(
                    f"{out} exists and is not a labeling session, so it was left as it is. "
                    "Give --out a new or empty folder."
                )
            first = start()
            self.path.mkdir(parents=True, exist_ok=True)
        if earlier := _OPEN.get(self.path):
            earlier.close()
        busy = f"Another process is labeling in {out}. Use its page, or stop it first."
        with contextlib.ExitStack() as stack:
            stack.enter_context(locked(epath.Path(self.path), busy))
            if first and not self._file.exists():
                with replacing(self._file) as partial:
                    _write(partial, 0, first[0].line() + Change("given", first[1], {}).line())
            self.header, self.state, self.changes, self._size = journal.read(self._file)
            self._stack = stack.pop_all()
        # The state with the number of changes that made it, for a thread that needs both.
        self.moment = self.state, len(self.changes)
        self.is_open, _OPEN[self.path] = True, self

    def check_open(self) -> None:
        if not self.is_open:
            raise JaxstError(f"This session is closed, or {self.name} was opened again since.")

    def append(self, kind: str, patch: Patch, undoes: int | None = None) -> int:
        """Writes a change to the disk, applies it, and returns its number."""
        self.check_open()
        patch = {name: table for name, table in patch.items() if table}
        change = Change(kind, patch, journal.entries_of(patch, self.state._asdict()), undoes)
        try:
            self._size = _write(self._file, self._size, change.line())
        except OSError as error:
            raise JaxstError(
                f"The change was not saved: {error}. Check the free space, and try again."
            ) from error
        self.state = self.state.patched(patch)
        self.changes.append(change)
        self.moment = self.state, len(self.changes)
        return len(self.changes) - 1

    def on_close(self, callback: Callable[[], None]) -> None:
        """`callback` runs while the folder is still locked."""
        self._stack.callback(callback)

    def close(self) -> None:
        self.is_open = False
        self._stack.close()


def _write(file: Path, start: int, lines: str) -> int:
    """Writes over whatever an interrupted write left after `start`, and returns the new size."""
    with file.open("r+b" if start else "wb") as opened:
        opened.truncate(opened.seek(start))
        size = start + opened.write(lines.encode())
        opened.flush()
        os.fsync(opened.fileno())
    return size
