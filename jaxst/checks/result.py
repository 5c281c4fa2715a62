"""The result of one check."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple


class Result(NamedTuple):
    """A `summary` for the terminal, and the `figures` behind it for the report's file.

    A check that has no limit to meet, such as one of speed, has the status "measured".
    """

    status: Literal["passed", "failed", "skipped", "measured"]
    summary: str
    figures: Mapping[str, float | str] = MappingProxyType({})


def judged(passed: bool, summary: str, **figures: float) -> Result:
    return Result("passed" if passed else "failed", summary, figures)
