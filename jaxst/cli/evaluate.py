"""Print accuracy, macro-F1 and calibration error on a labeled file."""

import argparse
import functools

from jaxst.cli.parsing import read_options, show, tell
from jaxst.cli.predict import add_model_and_file

add_arguments = add_model_and_file


def run(args: argparse.Namespace) -> None:
    from jaxst.runs.monitor import progress_bar
    from jaxst.serving.base import check_min_confidence
    from jaxst.serving.predictor import Predictor, open_model

    check_min_confidence(args.min_confidence)
    options, model = read_options(args), Predictor(open_model(args.folder), args.dtype)
    track = functools.partial(progress_bar, label="scoring")
    show(model.scores(args.file, options, tell, args.min_confidence, track))
