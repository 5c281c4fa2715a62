"""Records the peers' scores on the episodes: a plain logistic head, and the labeler of 20276f5.

PYTHONPATH=CHECKOUT_OF_20276f5 python scripts/labeler/record_peers.py CACHE > peers.csv
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
from episodes import SETS, Episode, episodes, scores
from reviews import first_review, plain_head
from scipy.special import expit

from jaxst import JaxstError
from jaxst.training.probe import head_logits


def score(episode: Episode, head: dict, thresholds: np.ndarray | None) -> list[str]:
    logits = np.asarray(head_logits(head, episode.scored.embeddings))
    if thresholds is None:
        answers = logits == logits.max(axis=1, keepdims=True)
    else:
        answers = expit(logits) >= thresholds
    return [f"{100 * figure:.1f}" for figure in scores(episode.scored.labels, answers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sets", nargs="+", default=SETS)
    args, out = parser.parse_args(), csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(
        ["set", "kind", "seed", "plain_accuracy", "plain_f1", "released_accuracy", "released_f1"]
    )
    for episode in episodes(args.cache, args.seeds, args.sets):
        start, thresholds = plain_head(episode)
        try:
            state = first_review(episode, start)
            head, own = state.kept["head"], state.thresholds if state.changed else None
        except JaxstError:  # It refuses votes that it cannot tell from chance.
            head, own = start, None
        found = score(episode, head, thresholds if own is None else own)
        out.writerow([*episode[:3], *score(episode, start, thresholds), *found])
        sys.stdout.flush()


if __name__ == "__main__":
    main()
