"""What the default method sees before its first round, for experiments on frozen embeddings."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from make_split import read

import jaxst
from jaxst.methods import Auto, Evidence, Task, options
from jaxst.methods.auto.state import AutoState
from jaxst.training.model import Params


class Frozen(NamedTuple):
    """The arguments of `Auto.review` in round 1, and the true class of each pool row."""

    state: AutoState
    task: Task
    evidence: Evidence
    params: Params
    truth: np.ndarray

    def reviewed(self, method: Auto) -> AutoState:
        return method.review(self.state, self.task, 1, self.evidence, self.params)[0]

    def accuracy(self, scores: np.ndarray) -> float:
        return float(np.mean(np.asarray(scores).argmax(axis=1) == self.truth))


class _Captured(Exception):
    """Ends a run as soon as its rows are embedded."""


@options
class _Capturing(Auto):
    def review(
        self, state: AutoState, task: Task, round: int, evidence: Evidence, params: Params
    ) -> tuple[AutoState, Params]:
        raise _Captured(state, task, evidence, params)


def frozen(split: Path, pool: str, embeddings: Path, **settings: Any) -> Frozen:
    """Takes the file `pool` of `split` as the pool, and embeds the rows that `embeddings` lacks."""
    labeled, (rows, _) = read(split / "labeled.jsonl")[0], read(split / f"{pool}.jsonl")
    classes = sorted({row["label"] for row in labeled})
    truth = np.array([classes.index(row.pop("label")) for row in rows])
    settings |= {"classes": classes, "embeddings_from": str(embeddings), "log.progress": False}
    try:
        jaxst.train(settings, labeled=labeled, unlabeled=rows, method=_Capturing(rounds=0))
    except _Captured as captured:
        return Frozen(*captured.args, truth)
    raise AssertionError("The run did not review its pool.")
