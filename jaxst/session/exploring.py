"""Finds what a pool is about: its groups, the texts that fit no class, and those like a query."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxst.errors import JaxstError
from jaxst.evaluation.groups import MOST_GROUPS, find_groups, telling_words
from jaxst.labeler import Geometry
from jaxst.session import learning
from jaxst.session.learning import Task

_EXAMPLES, _CENTRE_ROWS, _BLOCK_ROWS = 3, 2000, 8192


def check_count(count: int | None) -> None:
    if count is not None and not (isinstance(count, int) and 1 <= count <= MOST_GROUPS):
        raise JaxstError(f"Ask for 1 to {MOST_GROUPS} groups, not {count!r}.")


def describe_groups(
    texts: Sequence[str], embeddings: np.ndarray, rows: np.ndarray, count: int | None
) -> list[dict[str, Any]]:
    """Groups the `rows` of `texts` and `embeddings`."""
    check_count(count)
    groups = [rows[group].tolist() for group in find_groups(embeddings[rows], count)]
    members = [[texts[row] for row in group] for group in groups]
    return [
        {"size": len(group), "words": words, "examples": own[:_EXAMPLES], "rows": group}
        for group, own, words in zip(groups, members, telling_words(members), strict=True)
    ]


def with_none_class(task: Task) -> Task:
    """The task with a last class for the texts that fit no other, unless it has one."""
    if task.none_class is not None or task.multi_label:
        return task
    # The labeler measures how far a known class's rows lie only on those that it takes as a sample.
    return task._replace(
        names=np.vstack([task.names, task.names.mean(axis=0)]),
        masks=np.pad(task.masks, [(0, 0), (0, 1)]),
        is_random=np.ones_like(task.is_random),
        none_class=len(task.names),
    )


def is_unknown(task: Task, logits: np.ndarray) -> np.ndarray:
    """Which rows fit no class, in a task from `with_none_class`."""
    answers = task.decide(logits)
    return answers.sum(axis=1) == 0 if task.multi_label else answers[:, task.none_class]


def strays(geometry: Geometry, task: Task) -> np.ndarray:
    task = with_none_class(task)
    return is_unknown(task, learning.fit(geometry, task).logits)


def nearest(embeddings: np.ndarray, rows: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Orders `rows` by their cosine with `query`, seen from the pool's centre."""
    centre, cosines = embeddings[rows[:_CENTRE_ROWS]].mean(axis=0), []
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = embeddings[rows[start : start + _BLOCK_ROWS]] - centre
        cosines.append(block @ (query - centre) / (np.linalg.norm(block, axis=1) + 1e-9))
    return np.argsort(-np.concatenate(cosines), kind="stable")
