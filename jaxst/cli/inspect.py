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
    rows = tables.read(args.file, read_options(args), lists=True)
    summary = tables.summarize(rows)
    if not args.rows:
        print(summary.render())
        return
    tell([*rows.notes, *summary.suspects])
    escape = (sys.stdout.encoding or "utf-8").lower() != "utf-8"
    is_multi_label = any(labels and labels[1:] for labels in rows.label_lists())
    for batch in rows.batches():
        for row in batch.to_pylist():
            labels = row.pop("labels")
            if is_multi_label and row["label"] is None:
                row["label"] = labels
            print(json.dumps(row, ensure_ascii=escape))
