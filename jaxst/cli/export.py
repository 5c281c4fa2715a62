"""Export a model to ONNX, to run with onnxruntime and tokenizers alone."""

import argparse

from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.data import tables
from jaxst.errors import JaxstError


def add_arguments(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder, a model's or a student's")
    parser.flag("out", metavar="FOLDER", required=True, help="a new or empty folder")
    parser.flag("int8", action="store_true", help="quantise it: smaller, faster and less exact")
    parser.flag("check", metavar="FILE", help="compare with the JAX model on this file's texts")
    parser.reading_flags()


def run(args: argparse.Namespace) -> None:
    from jaxst.classifier import open_predictor
    from jaxst.serving.predictor import Predictor
    from jaxst.serving.student import Student

    try:
        from jaxst.export.folder import export_onnx
    except ModuleNotFoundError as error:
        raise JaxstError(
            f"Exporting needs {error.name}. Install it with: pip install onnx onnxruntime"
        ) from error

    model, texts = open_predictor(args.folder), None
    if not isinstance(model, Predictor | Student):
        raise JaxstError(f"{args.folder} is an ONNX model already. Give a run's folder.")
    saved = model.saved if isinstance(model, Predictor) else model
    if args.check:
        options, columns = saved.spec.reading(read_options(args)), saved.spec.columns
        rows = tables.read(args.check, options, labels="ignored", trained=columns)
        tell(rows.notes)
        texts = rows.texts()
    agreement = export_onnx(saved, args.out, int8=args.int8, texts=texts)
    print(f"Wrote the ONNX model to {args.out}. Its README.md shows how to run it.\n{agreement}")
    if args.int8 and not args.check:
        tell(["To see what int8 changes on your own texts, export with --check FILE."])
