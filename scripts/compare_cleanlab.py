"""Finds wrong weak labels with jaxst and with cleanlab, on the same embeddings, and prints a table.

    python scripts/compare_cleanlab.py DATA runs/compare agnews_crowd agnews_rules mr_llm

It reuses the embeddings that `compare.py --reuse` stored in that folder. cleanlab gets the trusted
rows too, and the logistic penalty that cross-validates best on the weak labels. Needs the `bench`
extra.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from cleanlab.classification import CleanLearning
from cleanlab.rank import get_label_quality_scores
from compare import CASES, WEAK, prepare
from frozen import frozen
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from jaxst.methods import Auto
from jaxst.methods.auto import sources
from jaxst.training.probe import head_logits

PENALTIES = (1, 3, 10, 30, 100)


def detection(quality: np.ndarray, is_wrong: np.ndarray) -> tuple[float, float]:
    """The AUROC, and the precision at the true number of wrong labels."""
    worst = np.argsort(quality, kind="stable")[: is_wrong.sum()]
    return roc_auc_score(is_wrong, -quality), is_wrong[worst].mean()


def figures(name: str, seed: int, args: argparse.Namespace) -> list[list[float]]:
    case = CASES[name]
    stored = args.out / "embeddings" / case.source
    with tempfile.TemporaryDirectory() as split:
        prepare(case, args.data, Path(split), seed)
        pool = frozen(Path(split), "pool_gold", stored, weak_labels=WEAK[1])
        test = frozen(Path(split), "test", stored)
    anchors, votes, state = pool.evidence.anchors, pool.evidence.votes, pool.reviewed(Auto())

    voted, tested = (
        sources.majority(votes[pool.task.labeled :]),
        test.evidence.measures["embeddings"],
    )
    rows = np.intersect1d(np.flatnonzero(voted >= 0), state.in_use)
    is_wrong = voted[rows] != pool.truth[rows]
    ours = detection(state.votes.posteriors[rows, voted[rows]], is_wrong)

    inputs = np.vstack([pool.evidence.measures["embeddings"][rows], anchors.embeddings])
    labels = np.concatenate([voted[rows], anchors.labels])
    heads = [LogisticRegression(C=c, max_iter=1000) for c in PENALTIES]
    held_out = [cross_val_predict(head, inputs, labels, method="predict_proba") for head in heads]
    best = np.argmax([np.log(found[np.arange(len(labels)), labels]).mean() for found in held_out])
    theirs = detection(get_label_quality_scores(labels, held_out[best])[: len(rows)], is_wrong)
    cleaning = CleanLearning(heads[best], seed=seed, find_label_issues_kwargs={"n_jobs": 1})
    cleaning.fit(inputs, labels, pred_probs=held_out[best])
    return [
        [test.accuracy(head_logits(state.kept["head"], tested)), *ours],
        [test.accuracy(cleaning.predict_proba(tested)), *theirs],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="compare.py's folder")
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    print("| case | system | test accuracy | AUROC | precision |\n" + "| --- " * 5 + "|")
    for name in args.cases:
        means = np.mean([figures(name, seed, args) for seed in args.seeds], axis=0)
        for system, row in zip(("jaxst", "cleanlab"), means, strict=True):
            print(f"| `{name}` | {system} |", *(f"{100 * x:.1f} |" for x in row), flush=True)


if __name__ == "__main__":
    main()
