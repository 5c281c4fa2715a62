"""Show how a file is read: columns, classes, votes, duplicates, conflicts and lengths."""

import argparse
import collections
import functools
import itertools
import json
import sys
from collections.abc import Iterator, Sequence

from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.data import tables, votes
from jaxst.data.answers import ClassFinder
from jaxst.data.messages import listed, tallied
from jaxst.errors import JaxstError
from jaxst.task.classes import check_class_names
from jaxst.task.voted_classes import check_weak_columns, voted_classes


def add_arguments(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.flag("rows", action="store_true", help="print the rows as read, as JSON Lines")
    parser.setting("weak_labels", "COLUMNS", "columns of untrusted labels, to show as votes")
    parser.setting("classes", "A,B", "the classes, as for jaxst train")
    parser.reading_flags()


def run(args: argparse.Namespace) -> None:
    weak, classes = _task(args)
    options = read_options(args)
    rows = tables.read(args.file, options, labels="sought", lists=True, extra=weak, classes=classes)
    rows = rows if rows.is_multi_label else rows.with_one_label()
    check_weak_columns([rows], weak)
    summary, known = tables.summarize(rows), tables.label_keys(classes)
    strays = [label for label in summary.classes if known and tables.label_key(label) not in known]
    notes = [f"Training would stop: --classes lacks {listed(strays)}."] if strays else []
    sources: list[str] = []
    found = summary.classes or ({} if classes else voted_classes(rows, weak))
    try:
        check_class_names(found, classes, "Training would stop")
    except JaxstError as error:
        notes.append(str(error))
    if weak:
        classes = classes or list(found)
        notes += ["Training would stop: the votes name no two classes."] * (len(classes) < 2)
        counted = votes.count_votes(None, rows, weak, classes)
        sources, notes = list(_source_lines(counted, classes)), notes + counted.notes
    if not args.rows:
        print(summary.render(), *(f"Warning: {note}" for note in notes), *sources, sep="\n")
        return
    tell([*rows.notes, *notes])
    escape = (sys.stdout.encoding or "utf-8").lower() != "utf-8"
    columns = [_votes_by_row(rows, column, classes) for column in weak]
    for row in itertools.chain.from_iterable(batch.to_pylist() for batch in rows.batches()):
        shown = {name: row[name] for name in rows.text_columns}
        shown["label"] = row["label"] or row.get("labels")
        if columns:
            shown["weak"] = [vote for column in columns for vote in next(column)]
        print(json.dumps(shown, ensure_ascii=escape))


def _task(args: argparse.Namespace) -> tuple[Sequence[str], Sequence[str]]:
    """The columns of weak labels, and the classes."""
    given = {key: args.settings[key] for key in args.settings.keys() & {"weak_labels", "classes"}}
    if not given:
        return (), ()
    from jaxst import config  # It imports JAX, which takes seconds.

    parsed = config.parse(given)
    return parsed.weak_labels, parsed.named_classes


def _source_lines(counted: votes.Votes, classes: Sequence[str]) -> Iterator[str]:
    for name, counts in zip(counted.sources, counted.pool.swapaxes(0, 1), strict=True):
        totals = dict(zip(classes, counts.sum(axis=0).tolist(), strict=True))
        yield f"Votes of {name!r} on {counts.any(axis=1).sum():,} rows: {tallied(totals)}"


def _votes_by_row(
    rows: tables.Rows, column: str, classes: Sequence[str]
) -> Iterator[list[str | None]]:
    """Each row's votes in the order of their sources, with None where a source gave none."""
    cells, find = rows.extra(column), functools.cache(ClassFinder(classes))
    workers = votes.workers(cells)
    width = 0 if workers else votes.list_width(cells, rows.numbers, column, [])
    for cell in cells:
        found = collections.defaultdict(list)
        for _, place, value in votes.each_vote([cell]):
            found[place].append(None if (number := find(value)) is None else classes[number])
        places = workers or range(max(width, len(cell or ())))
        yield [vote for place in places for vote in found.get(place, [None])]
