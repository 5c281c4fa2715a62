"""Scores the default method at `--effort quick` on the episodes, beside the recorded peers.

    python scripts/labeler/bench.py CACHE

Each set is scored with the constants that `tune.py` found without its group. A score is the mean of
accuracy and macro-F1, or with several labels of micro- and macro-F1. `record_peers.py` wrote
peers.csv.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from episodes import GROUPS, MAIN_SETS, SETS, Episode, episodes, scores
from reviews import first_review, plain_head

from jaxst import JaxstError
from jaxst.common.accuracy import estimate
from jaxst.evaluation.label_spaces import label_space
from jaxst.labeler import Constants
from jaxst.methods import Auto
from jaxst.methods.auto.state import AutoState
from jaxst.training.probe import head_logits

HERE = Path(__file__).parent
# A class counts as erased if it has this many scored rows, and is never answered.
FEWEST_ROWS = 10


def measure(episode: Episode, head: dict, state: AutoState | None) -> dict[str, float]:
    space = label_space(episode.none_class, state and state.thresholds)
    truth = episode.scored.labels
    predicted = space.probabilities(np.asarray(head_logits(head, episode.scored.embeddings)))
    answers = space.decide(predicted)
    accuracy, f1 = scores(truth, answers)
    found = {"accuracy": 100 * accuracy, "f1": 100 * f1}
    if space.multi_label or state is None:
        return found
    is_common = (
        np.bincount(truth, minlength=len(episode.names))[: len(episode.names)] >= FEWEST_ROWS
    )
    found["erased"] = np.any(is_common & ~answers.any(axis=0))
    found["fell_back"] = bool(state.alarm)
    if state.calibrated:
        found["calibration"] = space.reliability(truth, predicted).error
    rows, labels = state.held_out[1].any(axis=1), episode.labeled.labels
    hits = state.held_out[1, rows].argmax(axis=1) == labels[rows]
    if interval := estimate(hits, labels[rows], state.prior, episode.none_class):
        found["covered"] = interval.low <= accuracy <= interval.high
    return found


def run(episode: Episode, constants: Constants) -> dict[str, float]:
    Auto.constants, start = constants, plain_head(episode)[0]
    try:
        state = first_review(episode, start)
    except JaxstError:  # It refuses votes that it cannot tell from chance.
        return measure(episode, start, None) | {"refused": True}
    return measure(episode, state.kept["head"], state)


def report(table: pd.DataFrame) -> None:
    table = table.merge(pd.read_csv(HERE / "peers.csv"))
    table["score"] = (table["accuracy"] + table["f1"]) / 2
    for peer in ("plain", "released"):
        table[peer] = (table[f"{peer}_accuracy"] + table[f"{peer}_f1"]) / 2
    table["5 behind plain"] = table["score"] < table["plain"] - 5
    shares = ["5 behind plain", "erased", "fell_back", "covered", "calibration"]
    figures = table[["score", "plain", "released", *shares]].astype(float)
    for by in (table["kind"], table["set"], np.full(len(table), "all")):
        print(figures.groupby(by, sort=False).mean().round(3).to_string(), end="\n\n")
    main = table[table["set"].isin(MAIN_SETS)]
    print(main.pivot_table(["score", "plain"], "set", "kind").round(1).to_csv())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--out", type=Path, help="a CSV file for each episode's figures")
    args, tuned = parser.parse_args(), json.loads((HERE / "constants.json").read_text())
    without = {name: Constants(**tuned[str(i)]) for i, sets in enumerate(GROUPS) for name in sets}
    table = pd.DataFrame(
        {"set": e.name, "kind": e.kind, "seed": e.seed} | run(e, without[e.name])
        for e in episodes(args.cache, args.seeds, args.sets)
    )
    if args.out:
        table.to_csv(args.out, index=False)
    report(table)


if __name__ == "__main__":
    main()
