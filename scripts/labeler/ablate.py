"""Prints what each term of the labeler gains, on the episodes that the constants are tuned on.

    python scripts/labeler/ablate.py CACHE

Each set has the constants that were tuned without it. They are not tuned again for an ablation.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from episodes import GROUPS, Episode, episodes, scores
from tune import arrays, is_tuned_on

from jaxst import labeler
from jaxst.labeler import Constants, Evidence, Geometry

# The constants that switch each term off.
WITHOUT = {
    "words": {"word_weight": 1e-9},
    "logistic regression": {"logistic_classes": 1e9},
    "discriminant": {"anchoring": 1e9},
    "shares from the pool": {"even_share": 1e9},
    "shares from the labels": {"sample_odds": 1e-30, "even_sample_odds": 1e-30},
    "balancing": {"balancing": 0.0},
    "counted confusions": {"confusion_rows": 1e9},
    "weight of a lacking class": {"least_class_weight": 0.0},
}


def score(episode: Episode, constants: Constants, geometry: Geometry, evidence: Evidence) -> float:
    head = labeler.fit_head(constants, geometry, *labeler.fit(constants, geometry, evidence)[0])
    logits = episode.scored.embeddings @ np.asarray(head["kernel"]) + np.asarray(head["bias"])
    answers = logits.argmax(axis=1)[:, None] == np.arange(len(episode.names))
    return 50 * sum(scores(episode.scored.labels, answers))


def gains(episode: Episode, constants: Constants) -> dict[str, float]:
    geometry, evidence = arrays(episode)[:2]
    variants = {
        name: (constants._replace(**off), geometry, evidence) for name, off in WITHOUT.items()
    }
    variants["neighbours"] = constants, geometry._replace(smoothed=geometry.features), evidence
    variants["class names"] = constants, geometry, evidence._replace(names=0 * evidence.names)
    whole = score(episode, constants, geometry, evidence)
    return {name: whole - score(episode, *variant) for name, variant in variants.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10])
    args = parser.parse_args()
    tuned = json.loads(Path(__file__).with_name("constants.json").read_text())
    without = {name: Constants(**tuned[str(i)]) for i, sets in enumerate(GROUPS) for name in sets}
    chosen = filter(is_tuned_on, episodes(args.cache, args.seeds))
    table = pd.DataFrame({"kind": e.kind} | gains(e, without[e.name]) for e in chosen)
    by_kind = table.groupby("kind", sort=False).mean()
    print(
        pd.concat([by_kind, table.drop(columns="kind").mean().to_frame("all").T])
        .round(2)
        .to_string()
    )


if __name__ == "__main__":
    main()
