"""Label a file of any size, keeping its rows, their order and their other columns."""

import argparse
import functools
from collections.abc import Sequence
from typing import Any

from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.data import tables
from jaxst.serving.writing import prediction_writer


def add_arguments(parser: Parser) -> None:
    parser.flag("out", metavar="FILE", help=".csv, .tsv, .jsonl or .parquet; else stdout")
    parser.flag("force", action="store_true", help="replace --out even if it is not predictions")
    parser.flag("explain", action="store_true", help="add the deciding words and similar examples")
    add_model_and_file(parser)


def add_model(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder, or a model's")
    parser.add_argument("file", metavar="FILE")
    parser.flag("dtype", default="float32", help="or bfloat16, which is faster on an accelerator")


def add_model_and_file(parser: Parser) -> None:
    add_model(parser)
    parser.flag("min_confidence", type=float, default=0.0, metavar="P", help="abstain below it")
    parser.reading_flags()


def run(args: argparse.Namespace) -> None:
    from jaxst.classifier import open_predictor
    from jaxst.evaluation.reference import Tally
    from jaxst.report.tables import explanation_columns
    from jaxst.runs.monitor import progress_bar
    from jaxst.serving.base import check_min_confidence, optional_floats
    from jaxst.serving.drift import unfamiliar_notes

    check_min_confidence(args.min_confidence)
    options, model, done = read_options(args), open_predictor(args.folder, args.dtype), 0
    classes, space, least = model.spec.classes, model.spec.space, args.min_confidence
    tally = Tally.empty(len(classes))
    with prediction_writer(
        args.out, classes, source=args.file, lists=space.multi_label, force=args.force
    ) as writer:
        for chunk in tables.stream(args.file, model.spec.reading(options), model.spec.columns):
            tell(chunk.notes)
            label = f"rows {done + 1} to {done + len(chunk.texts)}"
            logits, embeddings = model.outputs(
                chunk.texts, track=functools.partial(progress_bar, label=label)
            )
            found, unfamiliarity = space.probabilities(logits), model.unfamiliarity(embeddings)
            tally = tally.plus(Tally.of(space, found, unfamiliarity))
            extra: dict[str, Sequence[Any]] = {
                "reason": model.reasons(found, least),
                "unfamiliarity": optional_floats(unfamiliarity),
            }
            if args.explain:
                texts = progress_bar(chunk.texts, f"explaining {label}", unit="text")
                extra |= explanation_columns([model.explain([text])[0] for text in texts])
            writer.write(chunk, model.labels(found, least), found, extra)
            done += len(chunk.texts)
    tell(model.truncation_notes(model.truncated, done))
    tell(unfamiliar_notes(model.reference, tally))
