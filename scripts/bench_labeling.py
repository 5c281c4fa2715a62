"""Measures suggested rows against random ones, and the estimate's interval.

    python scripts/bench_labeling.py CACHE

CACHE comes from scripts/labeler/embed.py, and its true labels stand in for the person. A score is
the mean of accuracy and macro-F1, on up to 500 rows that are not in the pool. The rules were chosen
on seed 10.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np

from jaxst.evaluation.groups import find_groups
from jaxst.evaluation.suggesting import suggest_rows
from jaxst.session import learning

sys.path.append(str(Path(__file__).with_name("labeler")))
from episodes import MAIN_SETS, _stored, scores

BATCH, EARLY, LATE, POOL_ROWS, SCORED_ROWS = 20, 180, 300, 1024, 500


def label(cache: Path, name: str, seed: int) -> tuple[list[float], list[float], list[tuple]]:
    """Returns the scores after each batch, those of random rows, and (interval, accuracy) pairs."""
    rows, stored = _stored(cache, name)
    order = np.random.default_rng(seed).permutation(len(rows.labels))
    scored, pool = map(rows.take, np.split(order, [min(SCORED_ROWS, len(order) // 3)]))
    pool = pool.take(np.arange(len(pool.labels))[:POOL_ROWS])
    geometry, groups = learning.prepare(pool.embeddings, pool.tokens), find_groups(pool.embeddings)
    masks = pool.labels[:, None] == np.arange(len(stored["names"]))

    def fitted(labeled: list[int]) -> tuple[learning.Task, learning.Fit, tuple[float, float]]:
        # The pool is in a random order, so the sample is its start, as far as that is labeled.
        sampled = next(row for row in itertools.count() if row not in labeled)
        rows = np.array(labeled, int)
        task = learning.Task(stored["names"], rows, masks[rows], rows < sampled)
        fit = learning.fit(geometry, task)
        answers = task.decide(learning.logits_of_new(geometry, task, fit, scored.embeddings))
        return task, fit, scores(scored.labels, answers)

    labeled, curve, intervals = [], [], []
    for count in range(0, LATE + 1, BATCH):
        task, fit, found = fitted(labeled)
        curve.append(50 * sum(found))
        if count in (60, EARLY, LATE):
            assessment = learning.finished(learning.assess(geometry, task, fit))
            intervals.append((assessment.estimate, found[0]))
        ranked = learning.rank_rows(task, fit.logits, groups)
        asked = suggest_rows(ranked, range(len(masks)), known=labeled)
        labeled += [row for row, _ in itertools.islice(asked, BATCH)]
    return curve, [50 * sum(fitted(list(range(n)))[2]) for n in (EARLY, LATE)], intervals


def suggestions(cache: Path, seeds: list[int]) -> None:
    print(f"| set | random, {EARLY} | suggested, {EARLY} | random, {LATE} | suggested, {LATE} |")
    curves, randoms, intervals = [], [], []

    def show(name: str, curve: np.ndarray, random: np.ndarray) -> None:
        cells = random[0], curve[EARLY // BATCH], random[1], curve[-1]
        print(f"| {name} |", *(f"{cell:.1f} |" for cell in cells), flush=True)

    for name in MAIN_SETS:
        curve, random, found = zip(*(label(cache, name, seed) for seed in seeds), strict=True)
        curves.append(np.mean(curve, axis=0))
        randoms.append(np.mean(random, axis=0))
        intervals += itertools.chain(*found)
        show(name, curves[-1], randoms[-1])
    show("mean", curve := np.mean(curves, axis=0), random := np.mean(randoms, axis=0))
    reached = next((BATCH * at for at, score in enumerate(curve) if score >= random[1]), None)
    print(f"The mean score of {LATE} random rows is reached with {reached} suggested ones.")
    held = [e.low <= truth <= e.high for e, truth in intervals]
    print(f"The interval holds the accuracy in {sum(held)} of {len(held)} cases.")
    error = 100 * np.mean([e.value - truth for e, truth in intervals])
    print(f"The estimate's mean error is {error:+.1f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    suggestions(args.cache, args.seeds)


if __name__ == "__main__":
    main()
