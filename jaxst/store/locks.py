"""Access to buckets, and a folder lock that keeps out a second run but does not survive a crash."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from typing import Any

import filelock
from etils import epath
from etils.epath.backend import fsspec_backend

from jaxst.errors import JaxstError

LOCK_FILE = ".lock"
LEASE_SECONDS = 60


def is_remote(path: object) -> bool:
    return "://" in str(path)


def reach_bucket(url: str) -> epath.Path:
    """Checks that the bucket answers, and returns the folder at `url`."""
    bucket, _, prefix = url.removeprefix("gs://").partition("/")
    if not url.startswith("gs://") or not bucket:
        raise JaxstError(f"jaxst cannot use {url}. Give a local folder or gs://BUCKET/FOLDER.")
    with explaining_refusal(url):
        files = _files(url)
        # gcsfs keeps listings for ever, which would hide what other hosts and runs write.
        files.dircache.use_listings_cache = False
        files.invalidate_cache()
        files.ls(bucket, prefix=prefix, max_results=1)
    return epath.Path(url)


@contextlib.contextmanager
def locked(folder: epath.Path, busy: str) -> Iterator[None]:
    """Holds the lock of `folder`, or raises with the message `busy` if another process has it."""
    if is_remote(folder):
        with _leased(folder / LOCK_FILE, busy):
            yield
        return
    try:
        lock = filelock.FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout:
        raise JaxstError(busy) from None
    with lock:
        yield


@contextlib.contextmanager
def _leased(file: epath.Path, busy: str) -> Iterator[None]:
    """Buckets have no locks. A live run keeps rewriting `file`, so an old file means no run."""
    with explaining_refusal(str(file.parent)):
        is_ours = _take_lease(str(file))
    if not is_ours:
        raise JaxstError(f"{busy} A killed run lets go of a bucket after {LEASE_SECONDS} seconds.")
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(LEASE_SECONDS / 3):
            with contextlib.suppress(Exception):  # The next try may get through.
                file.write_bytes(b"")

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        ended.set()
        renewer.join()
        with contextlib.suppress(Exception):  # It expires anyway.
            file.unlink()


def _take_lease(url: str) -> bool:
    from gcsfs.retry import GenerationMismatchError

    files, generation = _files(url), 0
    with contextlib.suppress(FileNotFoundError):
        lease = files.info(url)
        if time.time() - lease["mtime"].timestamp() < LEASE_SECONDS:
            return False
        generation = int(lease["generation"])
    try:  # Of two runs that both saw it free, the bucket lets only one write.
        files.pipe_file(url, b"", if_generation_match=generation)
    except (FileExistsError, GenerationMismatchError):
        return False
    return True


def _files(url: str) -> Any:
    """The gcsfs file system that epath, and so Orbax, uses."""
    return fsspec_backend.fs(url)


@contextlib.contextmanager
def explaining_refusal(url: str) -> Iterator[None]:
    """Turns a failed call to a bucket into advice."""
    log = logging.getLogger("gcsfs")
    level = log.level
    log.setLevel(logging.CRITICAL)  # It would print a traceback before raising.
    try:
        yield
    except ImportError as error:
        raise JaxstError(f"{url} needs gcsfs. Run: pip install --upgrade gcsfs") from error
    except FileNotFoundError as error:
        raise JaxstError(
            f"The bucket of {url} does not exist. Check its name, or create it with "
            "`gcloud storage buckets create`."
        ) from error
    except Exception as error:  # gcsfs, aiohttp and google-auth share no base class.
        cause = (str(error).splitlines() or [type(error).__name__])[-1][:200]
        raise JaxstError(
            f"Could not use {url} ({cause}). Check the network, sign in with `gcloud auth "
            "application-default login` or set GOOGLE_APPLICATION_CREDENTIALS, and give that "
            "account the Storage Object User role on the bucket."
        ) from error
    finally:
        log.setLevel(level)
