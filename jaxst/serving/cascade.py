"""Sends the rows that a model is unsure of to an LLM."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import yaml
from etils import epath

from jaxst.data.answers import ClassFinder
from jaxst.data.messages import counted
from jaxst.errors import JaxstError
from jaxst.serving.base import Served, Track
from jaxst.store.folder import open_folder
from jaxst.store.interface import Interface
from jaxst.teachers.journal import Journal
from jaxst.teachers.llm import LLM
from jaxst.teachers.options import LLMConfig
from jaxst.teachers.prompt import Question, choose_examples


@dataclasses.dataclass
class Cascade:
    """`counts` says what became of the unsure rows so far."""

    llm: LLM
    spec: Interface
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def answer(
        self, texts: Sequence[Any], probabilities: np.ndarray, labels: Sequence[Any]
    ) -> tuple[list[Any], dict[str, Sequence[Any]]]:
        """Fills in the missing `labels`, and returns the columns that say who answered.

        If the budget runs out, it goes to the least confident of these rows.
        """
        confidence = self.spec.space.confidence(probabilities)  # A blank text's is NaN.
        order = np.argsort(confidence, kind="stable").tolist()
        rows = [row for row in order if labels[row] is None and not np.isnan(confidence[row])]
        answers, found = self.llm.ask([texts[row] for row in rows]), dict[int, Any]()
        for at, row in enumerate(rows):
            if (classes := answers.get(at)) is not None:
                names = self.llm.question.names(classes)
                found[row] = names if self.spec.space.multi_label else names[0]
        self.counts.update(unsure=len(rows), sent=len(answers), answered=len(found))
        by_model = [None if label is None else "model" for label in labels]
        return [found.get(row, label) for row, label in enumerate(labels)], {
            "answered_by": ["llm" if row in found else who for row, who in enumerate(by_model)],
            "llm_label": [found.get(row) for row in range(len(labels))],
        }

    def notes(self) -> list[str]:
        counts, config, figures = self.counts, self.llm.config, self.llm.journal.figures()
        notes = [
            f"{config.model} answered {counts['answered']:,} of "
            f"{counted(counts['unsure'], 'unsure row')}. The journal holds "
            f"{counted(figures['calls'], 'call')}, with {figures['input_tokens']:,} tokens in and "
            f"{figures['output_tokens']:,} out."
        ]
        if failed := counts["sent"] - counts["answered"]:
            notes.append(f"It gave no class for {counted(failed, 'row')}.")
        if left := counts["unsure"] - counts["sent"]:
            notes.append(
                f"The budget of {counted(config.budget, 'call')} left {counted(left, 'row')} "
                "without a label. To ask only those, repeat the command with a higher --llm.budget."
            )
        return notes


@contextlib.contextmanager
def open_cascade(
    config: LLMConfig,
    model: Served,
    folder: str,
    journal: Path,
    announce: Callable[[str], None],
    track: Track,
) -> Iterator[Cascade]:
    """Locks the `journal`, so that two commands cannot both spend its budget."""
    journal.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(f"{journal}.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise JaxstError(f"Another command is using {journal}. Wait for it, or stop it.") from None
    with lock:
        question = _question(config, model, folder)
        llm = LLM(config, question, Journal(epath.Path(journal)), announce, track)
        with contextlib.closing(llm):
            yield Cascade(llm, model.spec)


def _question(config: LLMConfig, model: Served, folder: str) -> Question:
    """A run's folder also has the descriptions, instructions and examples that it trained with."""
    spec, file = model.spec, open_folder(folder) / "config.yaml"
    trained = yaml.safe_load(file.read_bytes()) if file.exists() else {}
    classes = {name: (trained.get("classes") or {}).get(name) for name in spec.classes}
    instructions = config.instructions or trained.get("llm", {}).get("instructions")
    find = ClassFinder(spec.classes)
    named = ([label] if isinstance(label, str) else label for _, label in model.examples)
    labels = [tuple(sorted(n for n in map(find, names) if n is not None)) for names in named]
    examples = [(model.examples[at][0], labels[at]) for at in choose_examples(labels)]
    return Question(classes, spec.none_class, spec.space.multi_label, examples, instructions)
