"""`jaxst demo`: a run on example support messages, which are model-written and model-labelled."""

import collections
import csv
import importlib.resources

import jaxst

_TEST_ROWS_A_CLASS = 30
_LABELS_A_CLASS = 8
_NEW_MESSAGES = (
    "You took the money twice this month",
    "The courier left my box out in the rain",
    "the screen goes white whenever I open my basket",
    "Does the blue kettle switch off by itself?",
)

Row = tuple[str, str]


def example_split() -> tuple[list[Row], list[str], list[Row]]:
    """(labeled, unlabeled, test). Each class's first rows are the test's; its next are labeled."""
    file = importlib.resources.files(__name__) / "messages.csv"
    labeled, unlabeled, test = [], [], []
    taken: collections.Counter[str] = collections.Counter()
    with file.open(encoding="utf-8") as lines:
        for row in csv.DictReader(lines):
            text, label = row["text"], row["label"]
            taken[label] += 1
            if taken[label] <= _TEST_ROWS_A_CLASS:
                test.append((text, label))
            elif taken[label] <= _TEST_ROWS_A_CLASS + _LABELS_A_CLASS:
                labeled.append((text, label))
            else:
                unlabeled.append(text)
    return labeled, unlabeled, test


def run_demo(out: str | None = None) -> str:
    """Trains, and returns the text that the command prints."""
    labeled, unlabeled, test = example_split()
    run = jaxst.train(labeled=labeled, unlabeled=unlabeled, test=test, out=out)
    lines = [
        f"{len(labeled)} labeled and {len(unlabeled)} unlabeled support messages "
        "(model-written and model-labelled).",
        f"Accuracy on {len(test)} other messages:",
        f"  before self-training (labels only)  {run.metrics['start']['accuracy']:.1%}",
        f"  after self-training                 {run.metrics['test']['accuracy']:.1%}",
        run.metrics["verdict"]["headline"],
        "Predictions:",
    ]
    for text, row in zip(_NEW_MESSAGES, run.model.predict_proba(_NEW_MESSAGES), strict=True):
        lines.append(f"  {run.model.classes[row.argmax()]:<17}{row.max():>5.0%}  {text}")
    return "\n".join(lines)
