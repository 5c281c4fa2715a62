"""Show how a file is read: columns, classes, duplicates, conflicts and lengths."""

import argparse
import json
import sys

from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.data import tables


def add_arguments(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.flag("rows", action="store_true", help="print the rows as read, as JSON Lines")
    parser.reading_flags()


def run(args: argparse.Namespace) -> None:
    rows = tables.read(args.file, read_options(args), labels="sought", lists=True)
    rows = rows if rows.is_multi_label else rows.with_one_label()
    summary = tables.summarize(rows)
    if not args.rows:
        print(summary.render())
        return
    tell([*rows.notes, *summary.suspects])
    escape = (sys.stdout.encoding or "utf-8").lower() != "utf-8"
    for batch in rows.batches():
        for row in batch.to_pylist():
            labels = row.pop("labels", None)
            print(json.dumps(row | {"label": row["label"] or labels}, ensure_ascii=escape))
