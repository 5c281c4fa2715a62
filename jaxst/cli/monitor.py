"""Compare a file's texts with the training pool: class shares and drift. Exits 1 on drift."""

import argparse
import dataclasses
from pathlib import PurePath
from typing import Any

from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.cli.predict import add_model
from jaxst.data import tables
from jaxst.errors import JaxstError


def add_arguments(parser: Parser) -> None:
    add_model(parser)
    parser.flag("labeled", metavar="FILE", help="a random sample of FILE's texts, with labels")
    parser.flag("out", metavar="FOLDER", help="for the JSON, the page and the rows to label")
    parser.flag("date_column", metavar="COLUMN", help="for shares over time; else found by name")
    parser.flag("date_format", metavar="FORMAT", help="such as %%d/%%m/%%Y; else ISO dates")
    parser.reading_flags()


def run(args: argparse.Namespace) -> int:
    from jaxst.classifier import open_predictor
    from jaxst.serving import counting, findings
    from jaxst.serving.monitoring import survey
    from jaxst.serving.periods import Calendar
    from jaxst.serving.student import Student

    if isinstance(args.labeled, list):
        raise JaxstError("--labeled is given twice. Put the sample's rows into one file.")
    folder = args.out and findings.check_folder(args.out)
    options, model = read_options(args), open_predictor(args.folder, args.dtype)
    counting.check_countable(model, bool(args.labeled))
    # The sample may be one that jaxst wrote, so it shares only its columns with the file.
    layout: dict[str, Any] = dict.fromkeys(("part", "header", "delimiter", "quoting", "encoding"))
    own = dataclasses.replace(options, **layout)
    sample = counting.read_sample(model, args.labeled, own, tell) if args.labeled else None
    chunks = tables.stream(args.file, model.spec.reading(options), model.spec.columns)
    found = survey(model, chunks, sample, Calendar(args.date_column, args.date_format), tell)
    record = findings.as_record(model, found, PurePath(args.file).name)
    if folder:
        tell(findings.write_folder(folder, model.spec, options, found, record))
        tell([f"The page is {folder / 'monitor.html'}"])
    else:
        tell(["For every class, the plots and the rows to label, add --out FOLDER."])
    if isinstance(model, Student) and not record["drift"]:
        tell(["A student misses many texts of new classes. To be sure, monitor with its teacher."])
    print(*findings.sentences(record), sep="\n")
    return 1 if record["drift"] else 0
