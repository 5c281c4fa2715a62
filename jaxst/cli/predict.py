"""Label a file of any size, keeping its rows, their order and their other columns."""

import argparse
import functools

from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.data import tables


def add_arguments(parser: Parser) -> None:
    parser.flag("out", metavar="FILE", help=".csv, .tsv, .jsonl or .parquet; else stdout")
    add_model_and_file(parser)


def add_model_and_file(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder, or its model folder")
    parser.add_argument("file", metavar="FILE")
    parser.flag("min_confidence", type=float, default=0.0, metavar="P", help="abstain below it")
    parser.reading_flags()


def run(args: argparse.Namespace) -> None:
    from jaxst.runs.monitor import progress_bar
    from jaxst.runs.predictor import Predictor, check_min_confidence, open_model

    check_min_confidence(args.min_confidence)
    options, model, done = read_options(args), Predictor(open_model(args.folder)), 0
    with tables.prediction_writer(args.out, model.spec.classes, source=args.file) as writer:
        for chunk in tables.stream(args.file, options, model.spec.columns):
            tell(chunk.notes)
            label = f"rows {done + 1} to {done + len(chunk.texts)}"
            found = model.probabilities(chunk.texts, functools.partial(progress_bar, label=label))
            writer.write(chunk, model.labels(found, args.min_confidence), found)
            done += len(chunk.texts)
    if model.truncated:
        length = model.spec.wording.max_length
        tell([f"{model.truncated} of {done} rows are truncated to {length} tokens (max_length)."])
