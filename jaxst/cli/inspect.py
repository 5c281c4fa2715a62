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
    rows = tables.read(args.file, read_options(args))
    if not args.rows:
        print(tables.summarize(rows).render())
        return
    tell(rows.notes)
    escape = (sys.stdout.encoding or "utf-8").lower() != "utf-8"
    for batch in rows.batches():
        for row in batch.to_pylist():
            print(json.dumps(row, ensure_ascii=escape))
