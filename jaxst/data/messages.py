"""Helpers that format counts, names and row numbers for notes and errors."""

import itertools
import json
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

_SHOWN = 10


def counted(count: int, noun: str) -> str:
    """'1 row' or '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str, width: int = 40) -> str:
    """`text` in quotes, shortened, and with its control characters escaped."""
    return repr(text if len(text) <= width else text[: width - 3] + "...")


def listed(names: Collection[str], most: int = 20) -> str:
    """The first few names in quotes, and how many follow."""
    shown = ", ".join(map(quoted, itertools.islice(names, most)))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def tallied(counts: Mapping[str, int], most: int = 20) -> str:
    """Like `listed`, with each name's count."""
    shown = ", ".join(f"{quoted(n)} ({c:,})" for n, c in itertools.islice(counts.items(), most))
    return shown if len(counts) <= most else f"{shown} and {len(counts) - most:,} more"


def classes_flag(names: Collection[str]) -> str:
    """The flag that lists `names`, as typed in a shell. Of many names, it shows the first few."""
    names = dict.fromkeys(names)
    shown = [*names] if len(names) <= 20 else [*itertools.islice(names, 3), "..."]
    is_plain = not any("," in name or "=" in name or name.startswith("[") for name in names)
    value = ",".join(shown) if is_plain else json.dumps(shown, ensure_ascii=False)
    return f"--classes {shlex.quote(value)}"


@dataclass
class Places:
    """Collects row or line numbers for a message: the first ten, and how many there are."""

    unit: str
    count: int = 0
    first: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, unit: str, numbers: Collection[int]) -> "Places":
        return cls(unit, len(numbers), list(itertools.islice(numbers, _SHOWN)))

    def add(self, number: int) -> None:
        self.count += 1
        if self.count <= _SHOWN:
            self.first.append(number)

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        more = f" and {self.count - _SHOWN:,} more" if self.count > _SHOWN else ""
        return f"{self.unit}{'s' * (self.count > 1)} {', '.join(map(str, self.first))}{more}"
