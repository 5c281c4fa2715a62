"""Self-train on example support messages, and show what it gained.

The messages are model-written and model-labelled.
"""

import argparse
import collections
import csv
import importlib.resources

import jaxst
from jaxst.cli.label import add_page_flags, serve
from jaxst.cli.parsing import Parser
from jaxst.errors import JaxstError

_TEST_ROWS_PER_CLASS = 30
_LABELS_PER_CLASS = 8
_NEW_MESSAGES = (
    "You took the money twice this month",
    "The courier left my box out in the rain",
    "the screen goes white whenever I open my basket",
    "Does the blue kettle switch off by itself?",
)

Row = tuple[str, str]


def example_split() -> tuple[list[Row], list[str], list[Row]]:
    """Returns the labeled, unlabeled and test rows, split by their order within each class."""
    file = importlib.resources.files("jaxst.cli") / "demo_messages.csv"
    labeled, unlabeled, test = [], [], []
    taken: collections.Counter[str] = collections.Counter()
    with file.open(encoding="utf-8") as lines:
        for row in csv.DictReader(lines):
            text, label = row["text"], row["label"]
            taken[label] += 1
            if taken[label] <= _TEST_ROWS_PER_CLASS:
                test.append((text, label))
            elif taken[label] <= _TEST_ROWS_PER_CLASS + _LABELS_PER_CLASS:
                labeled.append((text, label))
            else:
                unlabeled.append(text)
    return labeled, unlabeled, test


def add_arguments(parser: Parser) -> None:
    parser.flag("out", metavar="DIR", help="keep the run, or the labels, in this folder")
    parser.flag("label", action="store_true", help="label the messages yourself, in a page")
    add_page_flags(parser)


def run(args: argparse.Namespace) -> None:
    from jaxst.training import allocator

    labeled, unlabeled, test = example_split()
    if args.label:
        texts = [*unlabeled, *(text for text, _ in labeled + test)]
        return serve(args, unlabeled=texts, out=args.out or "jaxst-demo")
    if args.port or args.no_browser:
        raise JaxstError("--port and --no-browser are for the page. Add --label.")
    allocator.tune_process()
    trained = jaxst.train(labeled=labeled, unlabeled=unlabeled, test=test, out=args.out)
    lines = [
        f"{len(labeled)} labeled and {len(unlabeled)} unlabeled support messages "
        "(model-written and model-labelled).",
        f"Accuracy on {len(test)} other messages:",
        f"  before self-training (labels only)  {trained.metrics['start']['accuracy']:.1%}",
        f"  after self-training                 {trained.metrics['test']['accuracy']:.1%}",
        trained.metrics["verdict"]["headline"],
        "Predictions:",
    ]
    for text, row in zip(_NEW_MESSAGES, trained.model.predict_proba(_NEW_MESSAGES), strict=True):
        lines.append(f"  {trained.model.classes[row.argmax()]:<17}{row.max():>5.0%}  {text}")
    print(*lines, sep="\n")
