"""Tests whether new texts get other answers than the training pool, or are less familiar."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from jaxst.evaluation.reference import Reference, Tally

# The chance of a false alarm, over all the classes together.
_FALSE_ALARMS = 0.005
# Cohen's h. It is 0.1 from 50% to 55%, and from 2% to 3.6%. Among a million rows, far smaller
# changes would be significant.
_LEAST_CHANGE = 0.1
_FEWEST_ROWS = 5


class Drift(NamedTuple):
    """`unfamiliar` says that unfamiliar texts rose, and `classes` masks the answers that moved."""

    unfamiliar: bool
    classes: np.ndarray

    @property
    def found(self) -> bool:
        return self.unfamiliar or bool(self.classes.any())


def find_drift(pool: Tally, new: Tally) -> Drift:
    noise = np.sqrt(1 / pool.rows + 1 / max(new.rows, 1))

    def needed(tests: int) -> float:
        return max(NormalDist().inv_cdf(1 - _FALSE_ALARMS / tests) * noise, _LEAST_CHANGE)

    rise = _angle(new.unfamiliar.sum(), new.rows) - _angle(pool.unfamiliar.sum(), pool.rows)
    # The counts of a few texts are far from normal, so each must also be off by some rows.
    extra = np.abs(new.answers - new.rows * pool.answers / pool.rows)
    change = np.abs(_angle(new.answers, new.rows) - _angle(pool.answers, pool.rows))
    return Drift(
        bool(rise > needed(2) and new.unfamiliar.sum() >= _FEWEST_ROWS),
        (change > needed(2 * len(change))) & (extra >= _FEWEST_ROWS),
    )


def unfamiliar_notes(reference: Reference | None, new: Tally) -> list[str]:
    """One line, if far more texts are unfamiliar than in the pool."""
    if not reference or not find_drift(reference.pool, new).unfamiliar:
        return []
    now, usual = (tally.unfamiliar.sum() / tally.rows for tally in (new, reference.pool))
    return [
        f"{now:.0%} of the texts are unfamiliar, against {usual:.0%} of the training pool, and may "
        "be of new classes. `jaxst monitor` shows their groups."
    ]


def _angle(count: np.ndarray, rows: int) -> np.ndarray:
    """Anscombe's transform of a share, whose variance is 1 / rows whatever the share."""
    return 2 * np.arcsin(np.sqrt((count + 3 / 8) / (rows + 3 / 4)))
