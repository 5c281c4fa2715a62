"""Tallies a file's rows by day, and joins the days into a few periods."""

import datetime
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from jaxst.data.cells import as_text
from jaxst.data.messages import quoted
from jaxst.data.names import find_column
from jaxst.data.tables import Chunk
from jaxst.errors import JaxstError, suggest
from jaxst.evaluation.label_spaces import LabelSpace
from jaxst.evaluation.reference import Tally

_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|day|month|time|created)|timestamp)|[a-z](Date|Time)")
_MOST_PERIODS = 31
_PERIODS: tuple[Callable[[datetime.date], str], ...] = (
    datetime.date.isoformat,
    lambda day: f"{day:%G-W%V}",
    lambda day: f"{day:%Y-%m}",
    lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    lambda day: f"{day.year}",
)


class Calendar:
    """Reads ISO dates, or those of one given format. It never guesses whether 03/04 is in March."""

    def __init__(self, column: str | None, form: str | None) -> None:
        self.column, self.undated = column, 0
        self._form, self._is_asked, self._has_looked = form, bool(column or form), False
        self._days: dict[datetime.date, Tally] = {}

    def add(
        self, chunk: Chunk, space: LabelSpace, probabilities: np.ndarray, unfamiliarity: np.ndarray
    ) -> list[str]:
        """Returns notes for the user."""
        notes = [] if self._has_looked else self._choose_column(chunk)
        if self.column:
            days = np.array([self._day(cell) for cell in chunk.columns[self.column]])
            self.undated += int(np.sum(days == 0))
            for number in np.unique(days[days > 0]).tolist():
                day, rows = datetime.date.fromordinal(number), days == number
                tally = Tally.of(space, probabilities[rows], unfamiliarity[rows])
                self._days[day] = tally.plus(self._days[day]) if day in self._days else tally
        return notes

    def periods(self) -> dict[str, Tally]:
        """Days, weeks, months, quarters or years: the shortest of which there are few enough."""
        days = sorted(day for day, tally in self._days.items() if tally.rows)
        fitting = (name for name in _PERIODS if len(set(map(name, days))) <= _MOST_PERIODS)
        name = next(fitting, _PERIODS[-1])
        parts: dict[str, list[Tally]] = {}
        for day in days:
            parts.setdefault(name(day), []).append(self._days[day])
        return {period: functools.reduce(Tally.plus, part) for period, part in parts.items()}

    def _choose_column(self, chunk: Chunk) -> list[str]:
        self._has_looked, names = True, list(chunk.columns)
        candidates = list(filter(_DATE_NAME.search, names))
        if self.column:
            if not (found := find_column(self.column, names)):
                advice = suggest(self.column, names)
                raise JaxstError(f"--date-column {self.column!r} is not in the file. {advice}")
            candidates = [found]
        self.column = next((n for n in candidates if self._has_dates(chunk.columns[n])), None)
        if self.column or not (candidates or self._is_asked):
            return []
        if not candidates:
            raise JaxstError("No column is named like a date. Name it with --date-column.")
        example = next(filter(None, map(as_text, chunk.columns[candidates[0]])), "")
        problem = (
            f"{quoted(candidates[0])} holds {quoted(example)}, which is no date in the form "
            f"{self._form or '2026-03-31'}. For shares over time, give its form, as in "
            "--date-format %d/%m/%Y."
        )
        if self._is_asked:
            raise JaxstError(problem)
        return [problem]

    def _has_dates(self, cells: Sequence[object]) -> bool:
        """A wrong format reads some dates too, such as 03/04, so nearly all must be read."""
        days = [self._day(cell) for cell in cells if as_text(cell)]
        return bool(days) and days.count(0) <= 0.1 * len(days)

    def _day(self, cell: object) -> int:
        """The day's ordinal, or 0."""
        if isinstance(cell, datetime.date) and as_text(cell):
            return cell.toordinal()
        text = as_text(cell).strip()
        try:
            if self._form:
                return datetime.datetime.strptime(text, self._form).toordinal()
            # Without its dashes, a count of seconds could pass for a date.
            return datetime.datetime.strptime(text[:10], "%Y-%m-%d").toordinal()
        except (ValueError, re.error):
            return 0
