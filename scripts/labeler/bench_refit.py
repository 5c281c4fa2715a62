"""Times the labeling of 6,000 made-up rows, with 5 labels a class, on a quiet machine.

    python scripts/labeler/bench_refit.py
    PYTHONPATH=CHECKOUT_OF_20276f5 python scripts/labeler/bench_refit.py

The whole review includes the neighbours, the folds, the guard and the head. A refit is what a new
label costs: the labeler and the head, on a prepared pool. Compilation is timed apart.
"""

import importlib.util
import time
from collections.abc import Callable

import jax
import numpy as np
from episodes import Episode, Rows
from reviews import first_review, plain_head

POOL, WIDTH, PER_CLASS = 6000, 384, 5


def made_up(classes: int) -> Episode:
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 0.2, (classes, WIDTH)).astype("f")

    def rows(count: int) -> Rows:
        labels = np.arange(count) % classes
        embeddings = centres[labels] + rng.normal(size=(count, WIDTH)).astype("f")
        return Rows(embeddings, list(rng.zipf(1.2, (count, 20)) % 30_000), labels)

    return Episode("made up", "", 0, rows(PER_CLASS * classes), rows(POOL), rows(1), centres)


def timed(work: Callable[[], object]) -> str:
    seconds = []
    for _ in range(4):
        began = time.perf_counter()
        jax.block_until_ready(work())
        seconds.append(time.perf_counter() - began)
    return f"{min(seconds[1:]):.2f} s ({seconds[0]:.1f} s the first time)"


def refit(episode: Episode) -> Callable[[], object]:
    from jaxst import features, labeler

    labeled, pool, constants = episode.labeled, episode.pool, labeler.Constants()
    embeddings = np.vstack([labeled.embeddings, pool.embeddings])
    parts = embeddings, features.word_features(labeled.tokens + pool.tokens)
    geometry = labeler.prepare(*map(labeler.pad_rows, (*parts, np.ones(len(embeddings)))))

    def work() -> object:
        known = labeler.gather_evidence(
            len(embeddings), episode.names, labeled.labels, has_strays=True
        )
        return labeler.fit_head(
            constants, geometry, *labeler.fit(constants, geometry, known, 4, False)[0]
        )

    return work


def main() -> None:
    for classes in (20, 77):
        episode = made_up(classes)
        start = plain_head(episode)[0]
        print(
            classes, "classes, whole review:", timed(lambda e=episode, s=start: first_review(e, s))
        )
        if importlib.util.find_spec("jaxst.labeler"):
            print(classes, "classes, refit:", timed(refit(episode)))


if __name__ == "__main__":
    main()
