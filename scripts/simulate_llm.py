"""Measures which rows are worth an LLM's calls, with a simulated teacher and with recorded answers.

    python scripts/simulate_llm.py CACHE [--seeds 0 1 2] [--accuracy 0.9]

CACHE is the folder that `labeler/embed.py` fills. A third of each set's stored training rows, and
500 at most, are scored. Every figure is that of the labeler's linear head on the frozen encoder.
"""

import argparse
import json
import sys
import zlib
from pathlib import Path

import numpy as np
from scipy.special import softmax

from jaxst import labeler
from jaxst.features import word_features
from jaxst.teachers import estimates, rounds

sys.path.append(str(Path(__file__).with_name("labeler")))
from episodes import MAIN_SETS

BUDGET, RANDOM_BUDGET, MOST_SCORED, MOST_POOL = 300, 500, 500, 2000


def teacher(truth: np.ndarray, accuracy: float, rng: np.random.Generator) -> np.ndarray:
    """Half of its mistakes go to one class for each true class, and half to any other."""
    count, classes = len(truth), truth.max() + 1
    usual, any_other = rng.integers(1, classes, classes), rng.integers(1, classes, count)
    steps = np.where(rng.random(count) < 0.5, usual[truth], any_other)
    return (truth + (rng.random(count) > accuracy) * steps) % classes


def simulate(cache: Path, name: str, seed: int, accuracy: float) -> dict[str, float]:
    stored = dict(np.load(cache / f"{name}.npz"))
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    truth, embeddings, names = stored["labels"], stored["embeddings"], stored["names"]
    if "votes" in stored:
        votes = stored["votes"].sum(axis=1)
        said = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    else:
        said = teacher(truth, accuracy, rng)
    scored, pool = np.split(rng.permutation(len(truth)), [min(MOST_SCORED, len(truth) // 3)])
    pool, tokens = pool[:MOST_POOL], np.split(stored["ids"], stored["offsets"][1:-1])
    no_labels, no_votes = np.zeros(0, int), np.zeros((len(pool), 1, len(names)))
    evidence = labeler.gather_evidence(len(pool), names, no_labels, votes=no_votes)
    parts = embeddings[pool], word_features([tokens[row] for row in pool])
    geometry = labeler.prepare(*map(labeler.pad_rows, parts), evidence.is_row)
    problem = rounds.Problem(geometry, evidence, np.arange(len(pool)))

    def ask(rows: list[int]) -> rounds.Answers:
        return {row: (said[pool[row]],) if said[pool[row]] >= 0 else None for row in rows}

    def predicted(round: rounds.Round, rows: np.ndarray = scored) -> np.ndarray:
        head = labeler.fit_head(labeler.Constants(), geometry, *round.posterior)
        logits = embeddings[rows] @ np.asarray(head["kernel"]) + np.asarray(head["bias"])
        return softmax(logits[:, : len(names)], axis=1)

    def score(round: rounds.Round) -> float:
        return np.mean(predicted(round).argmax(axis=1) == truth[scored])

    def at_random(calls: int) -> float:
        return score(rounds.fit_round(problem, ask(list(range(calls))), calls))

    # Without an LLM, a run on class names has the zero-shot head and the entailment teacher.
    taught = (stored["zero_shot"] + stored["entailment"])[pool] if "zero_shot" in stored else None
    alone = labeler.gather_evidence(len(pool), names, no_labels, votes=no_votes, logits=taught)
    for last in rounds.ask_in_rounds(problem, ask, {}, BUDGET, rng):
        if last.is_settled:
            break
    found = {
        "names": score(rounds.fit_round(problem._replace(evidence=alone), {}, BUDGET)),
        f"random {BUDGET}": at_random(BUDGET),
        f"random {RANDOM_BUDGET}": at_random(RANDOM_BUDGET),
        "chosen": score(last),
        "calls": len(last.answers) / 100,
    }
    confidence, in_pool = predicted(last).max(axis=1), predicted(last, pool).max(axis=1)
    hits, is_right = predicted(last).argmax(axis=1) == truth[scored], said == truth

    def table_errors(table: list[estimates.Threshold]) -> np.ndarray:
        routed = (np.where(confidence < t.min_confidence, is_right[scored], hits) for t in table)
        return np.abs([t.accuracy - right.mean() for t, right in zip(table, routed, strict=True)])

    guess = estimates.estimate(last.logits, no_labels, last.answers)
    chances = estimates.matched_chances(in_pool, guess.chances)
    is_unsure = confidence < np.quantile(confidence, 0.1)
    found["a tenth routed"] = np.where(is_unsure, is_right[scored], hits).mean()
    found["teacher's error"] = abs(guess.accuracy - is_right.mean())
    found["interval holds"] = guess.low <= is_right.mean() <= guess.high
    for kind, rows in {"with test rows": (confidence, hits), "without": (in_pool, chances)}.items():
        errors = table_errors(estimates.cascade_table(*rows, guess.accuracy))
        found[f"table's mean error, {kind}"] = errors.mean()
        found[f"table's largest error, {kind}"] = errors.max()
    return {key: round(100 * float(value), 1) for key, value in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sets", nargs="+", default=[*MAIN_SETS, "mr_llm"])
    parser.add_argument("--accuracy", type=float, default=0.9)
    args = parser.parse_args()

    def show(name: str, runs: list[dict[str, float]]) -> None:
        means = {key: round(np.mean([run[key] for run in runs]), 1) for key in runs[0]}
        print(json.dumps({"set": name} | means), flush=True)

    simulated = []
    for name in args.sets:
        show(name, runs := [simulate(args.cache, name, s, args.accuracy) for s in args.seeds])
        simulated += runs if name in MAIN_SETS else []
    if simulated:
        show("mean of the simulated", simulated)


if __name__ == "__main__":
    main()
