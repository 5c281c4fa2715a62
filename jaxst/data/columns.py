"""Chooses the text and label columns: from the options, else by name, else by their values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jaxst.data.cells import as_text
from jaxst.data.messages import listed, quoted
from jaxst.data.names import (
    IDENTIFIERS,
    LABEL_RANKS,
    PAIRS,
    TEXT_NAMES,
    TEXT_RANKS,
    find_column,
    leaf_key,
    name_key,
)
from jaxst.data.options import Labels, ReadOptions
from jaxst.data.profiles import profile
from jaxst.data.records import Record, Records
from jaxst.data.tools import Export
from jaxst.errors import JaxstError, suggest

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|no|number)\.?$)|[a-z]I[dD]$")
_ADDRESS_NAME = re.compile(r"(?i)(-ref|uri)$")


@dataclass(frozen=True)
class Roles:
    """The columns that hold the text, a pair's second text and the label.

    If `text` names several columns, their cells are joined with spaces.
    """

    text: tuple[str, ...]
    pair: str | None = None
    label: str | None = None

    def __str__(self) -> str:
        roles = [f"text from {' + '.join(map(quoted, self.text))}"]
        if self.pair:
            roles.append(f"second text from {quoted(self.pair)}")
        if self.label:
            roles.append(f"label from {quoted(self.label)}")
        return ", ".join(roles)


def choose_roles(
    records: Records,
    sample: Sequence[Record],
    options: ReadOptions,
    labels: Labels,
    name: str,
    trained: Roles | None,
    export: Export,
) -> Roles:
    """Chooses the text and label columns, and adds a note to `records` for each guess.

    `trained` holds the columns that a model was trained on. They are used if the table has them
    and `options` names no others.
    """
    columns = records.schema.names
    if records.has_roles or (len(columns) == 1 and not records.has_header):
        # The column options apply to all of a run's files, so ignore them for a list of texts.
        if labels == "required" and "label" not in columns:
            raise JaxstError(
                f"{name} has texts but no labels. Give a table with a text and a label column "
                "(and --delimiter, if this file is one)."
            )
        label = "label" if "label" in columns and labels != "ignored" else None
        return Roles((columns[0],), "text_b" if "text_b" in columns else None, label)
    chooser = _RoleChooser(records, sample, name, export)
    return chooser.choose(
        chooser.with_trained_columns(trained, options) if trained else options, labels
    )


def find_id(records: Records, roles: Roles) -> str | None:
    """The column that identifies rows: 'id', or else one such as 'Ticket no' without repeats."""
    columns = [c for c in records.schema.names if c not in (*roles.text, roles.pair, roles.label)]
    if named := [column for column in columns if name_key(column) in IDENTIFIERS]:
        return min(named, key=len)
    sample = records.sample()
    for column in filter(_ID_NAME.search, columns):
        if len({as_text(row.get(column)) for row in sample} - {""}) == len(sample):
            return column
    return None


class _RoleChooser:
    """Assigns columns to roles. `free` lists the columns that have no role yet."""

    def __init__(
        self, records: Records, sample: Sequence[Record], name: str, export: Export
    ) -> None:
        self.name, self.notes, self.has_header = name, records.notes, records.has_header
        self.export = export
        self.columns = list(dict.fromkeys([*records.schema.names, *export.questions]))
        self.profiles = {c: profile(row.get(c) for row in sample) for c in self.columns}
        self.free = list(self.columns)

    def with_trained_columns(self, trained: Roles, options: ReadOptions) -> ReadOptions:
        texts = [*trained.text, *filter(None, [trained.pair])]
        if texts and not (options.text_column or options.pair_column):
            if all(map(self._find, texts)):
                options = replace(options, text_column=trained.text, pair_column=trained.pair)
            elif len(self.columns) > 1:
                self.notes.append(f"The model was trained on {listed(texts)}, not found here.")
        label = self._find(trained.label) if trained.label and not options.label_column else None
        if label and label in (self.export.questions or self.columns):
            options = replace(options, label_column=trained.label)
        return options

    def choose(self, options: ReadOptions, labels: Labels) -> Roles:
        self.free = [column for column in self.free if column != options.reserved]
        text = self._given_text(options.text_column)
        pair = self._given(options.pair_column, "--pair-column") if options.pair_column else None
        label = self._given_label(options.label_column, labels) if options.label_column else None
        questions = self.export.questions
        self.free = [c for c in self.free if c not in self.export.metadata and c not in questions]
        if questions and not options.label_column and labels != "ignored":
            if len(questions) > 1:
                raise self._ambiguous("label", questions)
            label = questions[0]
        if not text and not pair:
            text, pair = self._named_pair()
        text = text or self._named_text()
        if not label and not options.label_column:
            label = self._named_label(labels)
        guessed_text = not text
        text = text or self._guessed_text(has_label=bool(label))
        guessed_label = False
        if not label and not options.label_column and labels != "ignored":
            label = self._guessed_label(labels, trusted=guessed_text or not self.has_header)
            guessed_label = bool(label)

        roles = Roles(text, pair, None if labels == "ignored" else label)
        if (guessed_text and len(self.columns) > 1) or guessed_label:
            flags = "--text-column, --pair-column" if len(text) > 1 else "--text-column"
            self.notes.append(f"Guessed from the values: {roles}. See {flags} and --label-column.")
        elif not options.text_column and not pair:
            unused = [column for column in self.free if self.profiles[column].is_prose]
            if unused := [column for column in unused if column != "choose_from"]:
                self.notes.append(
                    f"Took the text from {listed(text)}, not {listed(unused)}. "
                    "--text-column A,B joins columns, and --pair-column makes pairs."
                )
        return roles

    def _take(self, column: str) -> str:
        self.free.remove(column)
        return column

    def _find(self, wanted: str) -> str | None:
        return find_column(wanted, self.columns)

    def _given(self, wanted: str, flag: str) -> str:
        column = self._find(wanted)
        if column is None:
            hint = suggest(wanted, self.columns)
            if wanted.isdecimal() or not self.has_header:
                hint = f"Positions run from 1 to {len(self.columns)}."
            raise JaxstError(f"{self.name} has no column {quoted(wanted)} for {flag}. {hint}")
        if column not in self.free:
            raise JaxstError(f"{self.name}: {quoted(column)} is named twice. Change {flag}.")
        return self._take(column)

    def _given_text(self, wanted: Sequence[str]) -> tuple[str, ...]:
        whole = ",".join(wanted)
        if len(wanted) > 1 and "," in (self._find(whole) or ""):  # one name with a comma in it
            wanted = [whole]
        return tuple(self._given(column, "--text-column") for column in wanted)

    def _given_label(self, wanted: str, labels: Labels) -> str | None:
        if labels == "required":
            return self._given(wanted, "--label-column")
        column = self._find(wanted)
        # With `--label-column 1`, column 1 of an unlabeled file may hold the text instead.
        if column and wanted.isdecimal() and self._could_only_be_text(column):
            column = None
        if column is not None and column in self.free:
            return self._take(column)
        if labels != "ignored":
            self.notes.append(f"Read without labels: --label-column {wanted} finds none here.")
        return None

    def _could_only_be_text(self, column: str) -> bool:
        return len(self.columns) == 1 or self.profiles[column].is_sentences

    def _could_be_text(self, column: str) -> bool:
        """False for a constant column, unless its name and the other columns speak for it."""
        seen, key = self.profiles[column], name_key(column)
        if not seen.is_constant or len(self.columns) == 1:
            return True
        is_alone = not any(self.profiles[other].is_prose for other in self.free)
        if seen.count < 10:
            return key in TEXT_RANKS[0] or (is_alone and key in TEXT_NAMES)
        return key in TEXT_RANKS[0] and is_alone and seen.distinct > 1

    def _named(self, keys: frozenset[str] | set[str]) -> list[str]:
        nested = [column for column in self.free if leaf_key(column) in keys]
        return [column for column in self.free if name_key(column) in keys] or nested

    def _named_pair(self) -> tuple[tuple[str, ...], str | None]:
        for first_key, second_key in PAIRS:
            first, second = self._named({first_key}), self._named({second_key})
            if first and second:
                rivals = self._named(TEXT_RANKS[0] - {first_key})
                if rivals or len(first + second) > 2:
                    raise self._ambiguous("text", [*rivals, *first, *second])
                return (self._take(first[0]),), self._take(second[0])
        return (), None

    def _named_text(self) -> tuple[str, ...]:
        prose = [column for column in self.free if self.profiles[column].is_prose]
        for rank, keys in enumerate(TEXT_RANKS):
            found = list(filter(self._could_be_text, self._named(keys)))
            if rank > 0 and prose:
                # Check the values too: 'subject' may hold labels, or a title beside a longer body.
                longest = max(self.profiles[column].length for column in prose)
                found = [c for c in found if c in prose or self.profiles[c].length > longest / 2]
                if found and 3 * max(self.profiles[c].length for c in found) < longest:
                    raise self._ambiguous("text", prose)
            if len(found) > 1:
                raise self._ambiguous("text", found)
            if found:
                return (self._take(found[0]),)
        return ()

    def _named_label(self, labels: Labels) -> str | None:
        for rank, keys in enumerate(LABEL_RANKS):
            found = self._named(keys)
            if rank > 0:  # a 'target' or a 'topic' may be a whole sentence
                found = [column for column in found if not self.profiles[column].is_sentences]
            if len(found) > 1 and labels != "ignored":
                raise self._ambiguous("label", found)
            if found:
                return self._take(found[0])
        return None

    def _guessed_text(self, has_label: bool) -> tuple[str, ...]:
        prose = [column for column in self.free if self.profiles[column].is_prose]
        if len(prose) > 1:
            has_label = has_label or bool(self._label_candidates())
            if self.has_header or not has_label:
                raise self._ambiguous("text", prose)
        if not prose:
            worded = [column for column in self.free if self.profiles[column].lettered > 0.5]
            worded = [column for column in worded if name_key(column) not in IDENTIFIERS]
            worded = [c for c in worded if not (_ID_NAME.search(c) or _ADDRESS_NAME.search(c))]
            worded = list(filter(self._could_be_text, worded))
            if not worded and len(self.columns) > 1:
                raise JaxstError(
                    f"{self.name}: found no column of text among {listed(self.columns)}: they hold "
                    "numbers, ids or the same few values. If one is the text, pass --text-column."
                )
            if not self.free:
                raise JaxstError(f"{self.name} has labels but no texts. Add a column 'text'.")
            prose = [max(worded or self.free, key=lambda column: self.profiles[column].length)]
        return tuple(map(self._take, prose))

    def _label_candidates(self) -> list[str]:
        free = [column for column in self.free if name_key(column) not in IDENTIFIERS]
        few = [column for column in free if self.profiles[column].has_few_values]
        # With one row per class no label repeats, so fall back on columns of single words.
        return few or [column for column in free if self.profiles[column].is_short_words]

    def _guessed_label(self, labels: Labels, trusted: bool) -> str | None:
        """Chooses the label column by its values.

        `trusted` is False if the text column has a well-known name. A label column would then have
        one too, so a column such as 'language' is used only when labels are required.
        """
        found = self._label_candidates()
        if len(found) == 1 and (trusted or labels == "required"):
            return self._take(found[0])
        if len(found) > 1 and (labels == "required" or not self.has_header):
            raise self._ambiguous("label", found)
        if labels == "required":
            raise JaxstError(
                f"{self.name}: found no label column among {listed(self.columns)}. "
                "Name it with --label-column."
            )
        if found:
            self.notes.append(
                f"No column is named like a label. To take labels from {listed(found)}, "
                "pass --label-column."
            )
        return None

    def _ambiguous(self, role: str, found: Sequence[str]) -> JaxstError:
        more = " (A,B joins two), and --pair-column for pairs" if role == "text" else ""
        return JaxstError(
            f"{self.name}: the {role} could be in any of {listed(found)}. Its columns are "
            f"{listed(self.columns)}. Choose by name or position with --{role}-column{more}."
        )
