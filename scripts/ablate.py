"""Takes the default recipe's parts out one at a time, on frozen embeddings, and prints a table.

    python scripts/ablate.py DATA runs/compare agnews cr sst5

A figure is the accuracy on the pool's true labels, of a head on the frozen embeddings. It takes
seconds once `compare.py --reuse` has stored those in the same folder.
"""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path

import jax
import numpy as np
from compare import CASES, WEAK, prepare
from frozen import Frozen, frozen

from jaxst import kernels
from jaxst.methods import Auto
from jaxst.methods.auto.method import odds_by_class
from jaxst.methods.auto.state import AutoState
from jaxst.training.probe import fit_head, head_logits

COSTS = ("none", "gm", "sgm")
PARTS = {
    "no class names": {"descriptions": False},
    "no word features": {"words": False},
    "no neighbours": {"smoothing": 0.0},
    "no discriminant": {"refinements": 0},
    "no guard or blending": {"guard": False},
}


def of_parts(found: Frozen, seed: int) -> dict[str, float]:
    state, classes = found.reviewed(Auto()), found.task.classes
    heads = {"labels alone": found.evidence.measures["logits"], "the recipe": state.pool.logits}
    heads |= {name: found.reviewed(Auto(**part)).pool.logits for name, part in PARTS.items()}
    shares = np.bincount(found.truth, minlength=classes) + 1
    for name, prior in {"equal shares": np.ones(classes), "true shares": shares}.items():
        task = found.task._replace(prior=tuple(prior / prior.sum()))
        heads[f"{name}, given"] = found._replace(task=task).reviewed(Auto()).pool.logits
    heads |= students(found, state, seed)
    return {name: found.accuracy(logits) for name, logits in heads.items()}


def students(found: Frozen, state: AutoState, seed: int) -> dict[str, np.ndarray]:
    """Stands in for a round: a head is fitted to the drawn rows alone, under their weights."""
    rows, anchors, auto = state.in_use, found.evidence.anchors, Auto()
    assert anchors
    embeddings, targets = found.evidence.measures["embeddings"], state.targets[rows]
    losses, centre = -np.log(targets.max(axis=1)), embeddings.mean(axis=0)
    classes = targets.argmax(axis=1)
    nearest = kernels.knn(embeddings[rows], anchors.embeddings, 5)[1]
    divergences = kernels.knn_divergence(targets, anchors.labels[nearest])
    odds = {
        "confidence": odds_by_class(losses, classes),
        "kNN divergence": odds_by_class(np.asarray(divergences), classes),
        "chance": np.ones(len(rows)),
    }
    heads, count = {}, min(auto.drawn_rows, len(rows))
    for score, cost in [
        *itertools.product(["confidence"], COSTS),
        *zip(odds, ["gm"] * 3, strict=True),
    ]:
        drawn = np.asarray(
            kernels.sample_without_replacement(jax.random.key(seed), odds[score], count)
        )
        weights = np.asarray(Auto(robust_cost=cost)._weights(losses, drawn))[drawn]
        inputs, labels = embeddings[rows[drawn]] - centre, classes[drawn]
        head = fit_head(inputs, labels, 3.0, weights / weights.mean(), True, found.task.classes)
        heads[f"drawn by {score}, weights `{cost}`"] = head_logits(head, embeddings - centre)
    return heads


def of_weights(found: Frozen) -> dict[str, float]:
    states = {cost: found.reviewed(Auto(robust_cost=cost)) for cost in COSTS}
    return {f"weights `{c}`": found.accuracy(state.pool.logits) for c, state in states.items()}


def figures(name: str, seed: int, args: argparse.Namespace) -> dict[str, float]:
    case = CASES[name]
    weak = {"weak_labels": WEAK[1]} if case.flags == WEAK else {}
    with tempfile.TemporaryDirectory() as split:
        prepare(case, args.data, Path(split), seed)
        found = frozen(Path(split), "pool_gold", args.out / "embeddings" / case.source, **weak)
    return of_weights(found) if weak else of_parts(found, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="compare.py's folder")
    parser.add_argument("cases", nargs="+", help="all with weak labels, or all without")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    columns = [[figures(name, seed, args) for seed in args.seeds] for name in args.cases]
    print("| |", *(f"`{name}` |" for name in args.cases), "mean |")
    print("| --- " * (len(columns) + 2) + "|")
    for variant in columns[0][0]:
        means = [statistics.mean(run[variant] for run in runs) for runs in columns]
        print(f"| {variant} |", *(f"{100 * x:.1f} |" for x in [*means, statistics.mean(means)]))


if __name__ == "__main__":
    main()
