"""Atomic writes: a file appears complete, or not at all.

A writer holds a lock beside its temporary path. The system releases the lock when a process is
killed, so the next writer in that folder can tell what is abandoned, and deletes it.
"""

import contextlib
import platform
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import filelock

_PREFIX, _SUFFIX, _LOCK = ".jaxst-", ".partial", ".lock"
_ON_THIS_HOST = f"{_PREFIX}{zlib.crc32(platform.node().encode()):08x}-"
# A shared file system may not show another host's locks, so that host's files get a day.
_GRACE_SECONDS = 24 * 3600
_NOT_LOCKED = (OSError, NotImplementedError)  # Another process has the lock, or there are no locks.


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path beside `path`, and renames it to `path` if the block succeeds."""
    with temporary_path(path.parent) as partial:
        yield partial
        partial.replace(path)


@contextlib.contextmanager
def temporary_path(folder: Path) -> Iterator[Path]:
    """Yields an unused path in `folder`. A file or folder that is made there is deleted after."""
    remove_abandoned(folder)
    partial = folder / (_ON_THIS_HOST + secrets.token_hex(4) + _SUFFIX)
    with contextlib.ExitStack() as stack:
        stack.callback(_remove, partial)
        with contextlib.suppress(*_NOT_LOCKED):
            stack.enter_context(_acquire(partial))
        yield partial


def remove_abandoned(folder: Path) -> None:
    """Deletes the temporary paths that killed processes left in `folder`."""
    for entry in list(folder.glob(f"{_PREFIX}*{_SUFFIX}*")):
        with contextlib.suppress(*_NOT_LOCKED):
            is_old = time.time() - entry.stat().st_mtime > _GRACE_SECONDS
            if is_partial(entry.name) and (entry.name.startswith(_ON_THIS_HOST) or is_old):
                partial = entry.with_name(entry.name.removesuffix(_LOCK))
                with _acquire(partial):  # This raises if its writer is alive.
                    pass
                _remove(partial)


def is_partial(name: str) -> bool:
    """Whether `name` is a temporary path or its lock."""
    return name.startswith(_PREFIX) and name.removesuffix(_LOCK).endswith(_SUFFIX)


def _acquire(partial: Path) -> filelock.AcquireReturnProxy:
    return filelock.FileLock(f"{partial}{_LOCK}").acquire(blocking=False)


def _remove(partial: Path) -> None:
    shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)
    Path(f"{partial}{_LOCK}").unlink(missing_ok=True)
