"""Measures the shares' intervals, and monitor's alarms, on the sets that `labeler/embed.py` stored.

    python scripts/bench_shares.py CACHE --seeds 2

The constants in `serving/shares.py` and `serving/drift.py` were chosen on seeds 10 and 11.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from labeler.episodes import MAIN_SETS, Episode, draw

from jaxst import labeler
from jaxst.evaluation.familiarity import Familiarity, fit_familiarity
from jaxst.evaluation.label_spaces import OneLabel
from jaxst.evaluation.reference import Reference, Tally, confusions, describe_pool
from jaxst.features import word_features
from jaxst.serving import shares
from jaxst.serving.drift import find_drift

SPACE, FOLDS, SHIFTS, TEXTS, LABELS = OneLabel(), 4, 5, 2000, 100


class Model(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray
    familiarity: Familiarity
    reference: Reference

    def outputs(self, embeddings):
        found = SPACE.probabilities(embeddings @ self.kernel + self.bias)
        return found, self.familiarity.unfamiliarity(embeddings)


def trained(episode: Episode) -> Model:
    """The labeler's head on frozen embeddings, with the reference that a run would store."""
    labeled, pool, classes = episode.labeled, episode.pool, len(episode.names)
    count, embeddings = len(labeled.labels), np.vstack([labeled.embeddings, pool.embeddings])
    evidence = labeler.gather_evidence(
        len(embeddings), episode.names, labeled.labels, has_strays=True
    )
    words, constants = word_features(labeled.tokens + pool.tokens), labeler.Constants()
    geometry = labeler.prepare(*map(labeler.pad_rows, (embeddings, words)), evidence.is_row)

    def head(evidence):
        posterior, info = labeler.fit(constants, geometry, evidence)
        found = labeler.fit_head(constants, geometry, *posterior)
        kernel, bias = (np.asarray(found[name])[..., :classes] for name in ("kernel", "bias"))
        return kernel, bias, np.asarray(info.is_stray)[count : len(embeddings)] > 0.5

    held_out, rows = np.zeros((count, classes)), np.arange(len(evidence.is_row))
    for fold in range(FOLDS):
        is_hidden = (rows < count) & (rows % FOLDS == fold)
        kernel, bias, _ = head(evidence.without(is_hidden.astype(np.float32)))
        held_out[fold::FOLDS] = labeled.embeddings[fold::FOLDS] @ kernel + bias
    kernel, bias, is_stray = head(evidence)
    found = SPACE.probabilities(pool.embeddings @ kernel + bias)
    truth = np.eye(classes, dtype=bool)[labeled.labels]
    known = fit_familiarity(
        np.vstack([labeled.embeddings, pool.embeddings[~is_stray]]),
        np.vstack([truth, SPACE.decide(found[~is_stray])]),
    )
    unfamiliarity = known.as_if_new(pool.embeddings, len(embeddings))
    observed = confusions(SPACE, truth, held_out)
    return Model(
        kernel, bias, known, describe_pool(SPACE, found, unfamiliarity, is_stray, observed)
    )


def episode_of(cache: Path, name: str, seed: int) -> Episode:
    """Even labels and a random sample take turns."""
    return draw(cache, name, ("8 a class", "random")[(seed + MAIN_SETS.index(name)) % 2], seed)


def shifted(model: Model, episode: Episode, rng: np.random.Generator) -> dict[str, float]:
    """Draws texts from the unseen rows, with each class's weight between a third and three."""
    labels, classes = episode.scored.labels, len(model.bias)
    weights = (3 ** rng.uniform(-1, 1, classes))[labels]
    rows = rng.choice(len(labels), TEXTS, p=weights / weights.sum())
    found, unfamiliarity = (values[rows] for values in model.outputs(episode.scored.embeddings))
    truth, tally = np.eye(classes)[labels[rows]], Tally.of(SPACE, found, unfamiliarity)
    true = truth.mean(axis=0)
    figures = {"counting, error": abs(tally.answers / TEXTS - true).sum() / 2}
    for name, (estimate, low, high) in {
        "no labels": shares.corrected(SPACE, model.reference, tally).classes,
        "labels": shares.prediction_powered(SPACE, tally, truth[:LABELS], found[:LABELS]).classes,
        "labels alone": shares.wilson(truth[:LABELS].mean(axis=0), LABELS),
    }.items():
        figures[f"{name}, error"] = abs(estimate - true).sum() / 2
        figures[f"{name}, held"] = np.mean((low <= true) & (true <= high))
        figures[f"{name}, width"] = np.mean(high - low)
    return figures


def alarms(model: Model, episode: Episode, others: np.ndarray) -> dict[str, float]:
    """On each half of the unseen rows as it is, and with a quarter of texts from other sets."""

    def is_alarm(*rows):
        tally = Tally.of(SPACE, *model.outputs(np.vstack(rows)))
        return find_drift(model.reference.pool, tally).found

    halves = np.array_split(episode.scored.embeddings, 2)
    return {
        "false alarms": np.mean([is_alarm(half) for half in halves]),
        "alarms": np.mean([is_alarm(half, others[: len(half) // 3]) for half in halves]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2])
    args, results = parser.parse_args(), []
    for name in MAIN_SETS:
        own = []
        for seed in args.seeds:
            episode, rng = episode_of(args.cache, name, seed), np.random.default_rng(seed)
            model, others = (
                trained(episode),
                rng.choice([s for s in MAIN_SETS if s != name], 2, False),
            )
            strays = np.vstack([episode_of(args.cache, s, seed).scored.embeddings for s in others])
            found = alarms(model, episode, rng.permutation(strays))
            own += [shifted(model, episode, rng) | found for _ in range(SHIFTS)]
        results += own
        print(name, *(f"{np.mean([row[key] for row in own]):.1%}" for key in own[0]), flush=True)
    for key in results[0]:
        print(f"{key}: {np.mean([row[key] for row in results]):.1%}")


if __name__ == "__main__":
    main()
