"""Runs the warm start and the default method's first review on an episode, without an encoder."""

import numpy as np
from episodes import Episode

from jaxst.data.tokenizing import Corpus
from jaxst.methods import Anchors, Auto, Evidence, Task
from jaxst.methods.auto.state import AutoState
from jaxst.training.probe import fit_head, head_logits
from jaxst.training.sigmoid_probe import best_thresholds, fit_sigmoid_head

PROBE_C = Auto.needs.defaults.probe_c


def plain_head(episode: Episode) -> tuple[dict, np.ndarray | None]:
    """The warm start's head and thresholds. It takes each row's commonest vote for its label."""
    embeddings, labels = episode.labeled.embeddings, episode.labeled.labels
    if episode.teacher:
        inputs = np.pad(episode.pool.embeddings, [(0, 0), (0, 1)], constant_values=1)
        head = np.linalg.lstsq(inputs, episode.teacher[0])[0]
        return {"kernel": head[:-1], "bias": head[-1]}, None
    if labels.ndim == 2:
        head, held_out = fit_sigmoid_head(embeddings, labels.astype(np.int8))
        return head, best_thresholds(held_out)
    if episode.votes is not None:
        # Ties go to the classes in turn.
        totals, classes = episode.votes.sum(axis=1), len(episode.names)
        turns = (np.arange(classes) + np.arange(len(totals))[:, None]) % classes / classes
        voted = np.where(totals.any(axis=1), np.argmax(totals + 1e-3 * turns, axis=1), -1)
        labels = np.append(labels, voted[len(labels) :])
        embeddings = np.vstack([embeddings, episode.pool.embeddings])[labels >= 0]
        labels = labels[labels >= 0]
    rough = episode.votes is not None
    return fit_head(embeddings, labels, PROBE_C, rough=rough, classes=len(episode.names)), None


def first_review(episode: Episode, start: dict) -> AutoState:
    """The default method's last state at `--effort quick`, from the warm start's head `start`."""

    def corpus(tokens: list[np.ndarray]) -> Corpus:
        ids = np.concatenate(tokens)
        return Corpus(ids, 0 * ids, np.cumsum([0, *map(len, tokens)]), 1, 0)

    labeled, pool, votes = episode.labeled, episode.pool, episode.votes
    is_multi = labeled.labels.ndim == 2
    task = Task(
        *(len(episode.names), len(labeled.labels), len(pool.labels)),
        probe_c=None if episode.teacher else PROBE_C,
        sources=0 if votes is None else votes.shape[1],
        none_class=episode.none_class,
        multi_label=is_multi,
    )
    labels = labeled.labels.astype(np.int8 if is_multi else np.int32)
    anchors = Anchors(labeled.embeddings, labels, head_logits(start, labeled.embeddings))
    evidence = Evidence(
        {"embeddings": pool.embeddings, "logits": head_logits(start, pool.embeddings)},
        anchors if task.labeled else None,
        episode.names,
        hints=episode.teacher and episode.teacher[1],
        labeled=corpus(labeled.tokens) if task.labeled else None,
        pool=corpus(pool.tokens),
        votes=votes,
    )
    method, params = Auto(rounds=0), {"head": start}
    return method.review(method.init(task, params, None), task, 1, evidence, params)[0]
