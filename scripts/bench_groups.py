"""Compares the groups with those of k-means, given the number of classes.

    python scripts/bench_groups.py CACHE

CACHE comes from scripts/labeler/embed.py. Groups are matched to classes, and scored by accuracy.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans

from jaxst.evaluation.groups import find_groups

sys.path.append(str(Path(__file__).with_name("labeler")))
from episodes import _stored


def groups(cache: Path, seeds: list[int]) -> None:
    def matched(truth: np.ndarray, found: list[np.ndarray]) -> float:
        counts = np.array([np.bincount(truth[group], minlength=truth.max() + 1) for group in found])
        return 100 * counts[linear_sum_assignment(-counts)].sum() / len(truth)

    print("| set | k-means | groups |")
    for name in ("banking77", "hwu64", "stackoverflow", "agnews"):
        (points, _, truth), results = _stored(cache, name)[0], []
        for seed, count in itertools.product(seeds, [truth.max() + 1]):
            means = KMeans(count, n_init=3, random_state=seed).fit(points - points.mean(axis=0))
            theirs = [np.flatnonzero(means.labels_ == group) for group in range(count)]
            results.append([matched(truth, g) for g in (theirs, find_groups(points, count, seed))])
        print(f"| {name} |", *(f"{mean:.1f} |" for mean in np.mean(results, axis=0)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    groups(args.cache, args.seeds)
