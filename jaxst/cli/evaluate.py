"""Print accuracy, macro-F1 and calibration error on a labeled file."""

import argparse

from jaxst.cli.parsing import read_options, show, tell
from jaxst.cli.predict import add_model_and_file

add_arguments = add_model_and_file


def run(args: argparse.Namespace) -> None:
    from jaxst.classifier import open_predictor
    from jaxst.serving.base import check_min_confidence
    from jaxst.serving.progress import batch_bar

    check_min_confidence(args.min_confidence)
    options, model = read_options(args), open_predictor(args.folder, args.dtype)
    show(model.scores(args.file, options, tell, args.min_confidence, batch_bar))
