"""The error that jaxst raises for a mistake that the user can fix."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class JaxstError(ValueError):
    """Bad input, or a fault of the environment. The message names the cause and the fix."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else all of them."""
    valid = list(valid)
    if nearest := difflib.get_close_matches(name, valid, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(valid[:20])}{', ...' if valid[20:] else ''}."


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Puts `place` before the message of any `JaxstError` raised inside."""
    try:
        yield
    except JaxstError as error:
        raise JaxstError(f"{place}: {error}") from error


def is_exhaustion(error: Exception) -> bool:
    from_xla = isinstance(error, RuntimeError) and (
        "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
    )
    return from_xla or isinstance(error, MemoryError)


@contextlib.contextmanager
def explaining_exhaustion() -> Iterator[None]:
    """Turns running out of memory, on the host or a device, into advice."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_exhaustion(error):
            raise
        raise JaxstError(
            "Out of memory. In training, try --compute.accumulation 4, --compute.remat true or "
            "--compute.pass_tokens 512, with which the same run can be resumed. Otherwise "
            "use a lower --max-length or a smaller --model."
        ) from error
