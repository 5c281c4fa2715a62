"""Label a file of any size, keeping its rows, their order and their other columns."""

import argparse
import functools
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxst.cli.llm import add_llm_flags, cascade_of
from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.data import tables
from jaxst.data.templates import Text
from jaxst.serving.writing import prediction_writer

if TYPE_CHECKING:
    from jaxst.serving.base import Served, Track

_PASSES_TO_EXPLAIN = 32  # It takes one for each distinct word.


def add_arguments(parser: Parser) -> None:
    parser.flag("out", metavar="FILE", help=".csv, .tsv, .jsonl or .parquet; else stdout")
    parser.flag("force", action="store_true", help="replace --out even if it is not predictions")
    parser.flag("explain", action="store_true", help="add the deciding words and similar examples")
    add_model_and_file(parser)
    parser.section("asking an LLM")
    add_llm_flags(parser, "an LLM that answers the rows below --min-confidence")
    parser.flag("journal", metavar="FILE", help="keeps its answers; by default OUT.llm.jsonl")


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
    from jaxst.serving.base import check_min_confidence, optional_floats
    from jaxst.serving.drift import unfamiliar_notes
    from jaxst.serving.progress import Progress
    from jaxst.serving.resuming import journal, pieces

    check_min_confidence(args.min_confidence)
    options, model = read_options(args), open_predictor(args.folder, args.dtype)
    classes, space, least = model.spec.classes, model.spec.space, args.min_confidence
    tally, done, cut = Tally.empty(len(classes)), 0, 0
    passes = _PASSES_TO_EXPLAIN if args.explain else 1
    with (
        journal(args.out, args.folder, [args.dtype, args.explain]) as kept,
        prediction_writer(
            args.out, classes, source=args.file, lists=space.multi_label, force=args.force
        ) as writer,
        cascade_of(args, model) as cascade,
        Progress("predicting") as progress,
    ):
        for chunk in tables.stream(args.file, model.spec.reading(options), model.spec.columns):
            tell(chunk.notes)
            parts = []
            for texts in pieces(chunk.texts, model.most_tokens, passes):
                with progress.over(len(texts)) as track:
                    compute = functools.partial(_results, model, texts, args.explain, track)
                    parts.append(kept.results(texts, compute))
            results = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            found, unfamiliarity = results["probabilities"], results["unfamiliarity"]
            extra: dict[str, Sequence[Any]] = {
                "reason": model.reasons(found, least),
                "unfamiliarity": optional_floats(unfamiliarity),
                **_joined(results["explanations"]),
            }
            labels = model.labels(found, least)
            if cascade:
                labels, columns = cascade.answer(chunk.texts, found, labels)
                extra |= columns
            writer.write(chunk, labels, found, extra)
            tally = tally.plus(Tally.of(space, found, unfamiliarity))
            done, cut = done + len(chunk.texts), cut + int(results["cut"].sum())
    if kept.reused:
        tell([f"{kept.reused:,} rows were taken from an earlier, unfinished attempt."])
    tell(model.truncation_notes(cut, done))
    tell(cascade.notes() if cascade else [])
    tell(unfamiliar_notes(model.reference, tally))


def _results(
    model: "Served", texts: Sequence[Text], explain: bool, track: "Track"
) -> dict[str, Any]:
    """The work on some texts that is worth keeping for a second attempt."""
    cut_before, explanations = model.truncated, {}
    logits, embeddings = model.outputs(texts, track=iter if explain else track)
    if explain:
        from jaxst.report.tables import explanation_columns

        explained = [model.explain([texts[row]])[0] for row in track(range(len(texts)))]
        explanations = explanation_columns(explained)
    return {
        "probabilities": model.spec.space.probabilities(logits),
        "unfamiliarity": model.unfamiliarity(embeddings),
        "cut": np.array([model.truncated - cut_before]),
        "explanations": np.array([json.dumps(explanations)], np.bytes_),
    }


def _joined(explanations: np.ndarray) -> dict[str, list[Any]]:
    """Joins the pieces' columns, which are kept as JSON."""
    parts = list(map(json.loads, explanations))
    return {name: [cell for part in parts for cell in part[name]] for name in parts[0]}
