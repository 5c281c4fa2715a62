"""Finds the labeler's constants by gradient descent on the episodes of seeds 10 and up.

    python scripts/labeler/tune.py CACHE > scripts/labeler/constants.json

It tunes once without each group of sets, for `bench.py` to score that group with, and then once on
all the sets, for `jaxst/labeler/constants.py`. Every tuning starts from the round numbers below.
"""

import argparse
import functools
import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from episodes import GROUPS, Episode, episodes

from jaxst import labeler
from jaxst.features import word_features
from jaxst.labeler import Constants, Evidence, Geometry

START = Constants(
    penalty=0.5,
    word_weight=1.0,
    vote_weight=0.3,
    ridge_slope=0.3,
    name_slope=1.0,
    name_spread=2.0,
    logit_slope=2.0,
    logistic_classes=10.0,
    gain=3.0,
    anchoring=0.2,
    anchoring_rows=20.0,
    sharpness=3.0,
    shrinkage=1.5,
    vote_power=0.1,
    confusion_rows=10.0,
    even_share=0.15,
    share_power=0.8,
    sample_odds=10.0,
    even_sample_odds=0.3,
    sample_slope=2.0,
    count_smoothing=5.0,
    balancing=0.5,
    stray_distance=3.0,
    stray_errors=1.0,
    least_none_share=0.02,
    head_penalty=0.1,
    least_class_weight=0.2,
)
BATCH, RATE, LONGEST_GRADIENT, SCORED = 4, 0.07, 0.1, 512
# Rows, classes, and rows with a label or a vote.
SHAPES = (1280, 4, 128), (1280, 12, 128), (1792, 24, 256), (2560, 96, 512), (3072, 192, 1024)
# The commonest cases count most. Other kinds have a weight of 1.
WEIGHTS = {"8 a class": 2, "random": 2, "real votes": 2, "real votes, trusted": 2, "no flag": 0.5}


def arrays(episode: Episode) -> tuple[Geometry, Evidence, np.ndarray, np.ndarray]:
    """The labeler's inputs, and the scored rows' embeddings and masks of true classes."""
    labeled, pool, scored = episode.labeled, episode.pool, episode.scored
    embeddings = np.vstack([labeled.embeddings, pool.embeddings])
    evidence = labeler.gather_evidence(
        len(embeddings),
        episode.names,
        labeled.labels,
        votes=episode.votes,
        logits=episode.teacher and sum(episode.teacher),
        none_class=episode.none_class,
        has_strays=episode.votes is None,
    )
    evidence = enlarged(evidence)
    parts = embeddings, word_features(labeled.tokens + pool.tokens)
    padding = [(0, len(evidence.is_row) - len(embeddings)), (0, 0)]
    geometry = labeler.prepare(*(np.pad(part, padding) for part in parts), evidence.is_row)
    truth = scored.labels[:, None] == np.flatnonzero(evidence.is_class)
    spare = SCORED - len(truth)
    truth = np.pad(truth, [(0, spare), (0, len(evidence.is_class) - truth.shape[1])])
    return geometry, evidence, np.pad(scored.embeddings, [(0, spare), (0, 0)]), truth


def enlarged(evidence: Evidence) -> Evidence:
    """Pads `evidence` to one of very few shapes, since each shape's gradient compiles slowly."""
    rows, classes, support = next(s for s in SHAPES if s[1] >= evidence.is_class.sum())
    names, votes = np.zeros((classes, evidence.names.shape[1])), None
    if evidence.votes is not None:
        votes = np.zeros((rows, 3, classes))
        support = max(support, 512)
        support = support if np.sum(evidence.support >= 0) <= support else rows
    like = labeler.gather_evidence(rows, names, np.zeros(support, int), votes=votes)

    def padded(array: np.ndarray, large: np.ndarray) -> np.ndarray:
        large = np.full_like(large, -1 if array.dtype == np.int32 else 0)
        common = tuple(map(slice, np.minimum(array.shape, large.shape)))
        large[common] = array[common]
        return large

    return jax.tree.map(padded, evidence, like)


@jax.jit
@jax.grad
def gradient(
    logs: Constants, geometry: Geometry, evidence: Evidence, scored: jax.Array, truth: jax.Array
) -> jax.Array:
    """Of a smooth loss: minus the mean of accuracy and macro-F1, with a softmax for the argmax."""
    constants = jax.tree.map(jnp.exp, logs)
    posterior, _ = labeler.fit(constants, geometry, evidence)
    head = labeler.fit_head(constants, geometry, *posterior)
    logits, is_row = scored @ head["kernel"] + head["bias"], truth.any(axis=1)
    # Dividing by the mean margin keeps the tuning from gaining by mere confidence.
    margin = -jnp.mean(jnp.diff(jax.lax.top_k(logits, 2)[0])[:, 0], where=is_row)
    answers = jax.nn.softmax(5 * logits / (margin + 1e-6)) * is_row[:, None]
    hits, sizes = jnp.sum(answers * truth, axis=0), jnp.sum(answers + truth, axis=0)
    macro_f1 = jnp.mean(2 * hits / (sizes + 1e-6), where=truth.any(axis=0))
    return -(hits.sum() / is_row.sum() + macro_f1) / 2


def tune(tasks: list[tuple[Episode, functools.partial]], steps: int) -> dict[str, float]:
    weights = np.array([WEIGHTS.get(episode.kind, 1) for episode, _ in tasks])
    weights = weights / [1 + (len(episode.names) > 32) for episode, _ in tasks]  # Those are slow.
    rate = optax.linear_schedule(RATE, 0, steps // 2, transition_begin=steps // 2)
    # Each episode's gradient is clipped, so that no single episode decides a step.
    batched = optax.MultiSteps(optax.adam(rate, b2=0.99), BATCH).gradient_transformation()
    optimizer = optax.chain(optax.zero_nans(), optax.clip_by_global_norm(LONGEST_GRADIENT), batched)
    logs = jax.tree.map(lambda value: np.log(np.float32(value)), START)
    state, update = optimizer.init(logs), jax.jit(optimizer.update)
    for task in np.random.default_rng(0).choice(
        len(tasks), steps * BATCH, p=weights / weights.sum()
    ):
        updates, state = update(gradient(logs, *tasks[task][1]()), state)
        logs = jax.tree.map(np.add, logs, updates)
    return {name: float(f"{np.exp(value):.3g}") for name, value in logs._asdict().items()}


def is_tuned_on(episode: Episode) -> bool:
    """Leaves out several labels, which use few constants, and the slowest episodes."""
    classes, voted = len(episode.names), 0
    if episode.votes is not None:
        voted = episode.votes.any(axis=(1, 2)).sum()
    is_slow = episode.name == "clinc150" or (classes > 4 and voted > 512)
    return episode.kind != "several" and not is_slow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--steps", type=int, default=160)
    args = parser.parse_args()
    tasks = [
        (episode, functools.cache(functools.partial(arrays, episode)))
        for episode in episodes(args.cache, args.seeds)
        if is_tuned_on(episode)
    ]
    found = {}
    for name, held_out in [*enumerate(GROUPS), ("all", [])]:
        found[name] = tune([task for task in tasks if task[0].name not in held_out], args.steps)
        print(name, found[name], file=sys.stderr)
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
