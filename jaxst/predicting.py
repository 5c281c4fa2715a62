"""Applying a saved model to a file."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jaxst.classifier import check_min_confidence, load
from jaxst.data import tables
from jaxst.runs.monitor import progress_bar

Tell = Callable[[Sequence[str]], None]


def predict_file(
    folder: str,
    source: str,
    out: str | None,
    options: tables.ReadOptions,
    tell: Tell,
    min_confidence: float,
) -> None:
    """Streams `source` through the model, to `out` or to stdout."""
    check_min_confidence(min_confidence)
    model = load(folder)
    with tables.prediction_writer(out, model.classes, source=source) as writer:
        done = 0
        for chunk in tables.stream(source, options, model._spec.columns):
            tell(chunk.notes)
            label = f"rows {done + 1} to {done + len(chunk.texts)}"
            track = functools.partial(progress_bar, label=label)
            probabilities = model._probabilities(chunk.texts, track)
            writer.write(chunk, model._labels(probabilities, min_confidence), probabilities)
            done += len(chunk.texts)


def evaluate_file(
    folder: str, source: str, options: tables.ReadOptions, tell: Tell, min_confidence: float
) -> dict[str, Any]:
    check_min_confidence(min_confidence)
    track = functools.partial(progress_bar, label="scoring")
    return load(folder)._scores(source, options, tell, min_confidence, track)
