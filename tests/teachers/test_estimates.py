"""A teacher's estimated accuracy, and the table of thresholds."""

import numpy as np
import pytest
from scipy.special import softmax

from jaxst.teachers import estimates


def world(accuracy, rows=1500):
    """A labeler that is three times too confident, the truth, and a teacher's answers."""
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(rows, 4))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    said = (truth + (rng.random(rows) > accuracy) * rng.integers(1, 4, rows)) % 4
    return 3 * logits, truth, said


@pytest.mark.parametrize("accuracy", [0.6, 0.9])
def test_the_teacher_and_the_cascade_are_estimated_without_labels(accuracy):
    logits, truth, said = world(accuracy)
    found = estimates.estimate(logits, truth[:0], {r: (vote,) for r, vote in enumerate(said)})
    assert found.low < accuracy < found.high < found.low + 0.12
    confidence, hits = softmax(logits / 2, axis=1).max(axis=1), logits.argmax(axis=1) == truth
    chances = estimates.matched_chances(confidence, found.chances)
    table = estimates.cascade_table(confidence, chances, found.accuracy)
    assert [row.share for row in table] == pytest.approx([0, 0.05, 0.1, 0.2, 0.3, 0.5], abs=0.01)
    for row in table:
        routed = np.where(confidence < row.min_confidence, said == truth, hits)
        assert row.accuracy == pytest.approx(routed.mean(), abs=0.03)


def test_trusted_rows_show_a_mistake_that_the_labeler_shares():
    logits, truth, _ = world(1, rows=200)
    answers = {row: (guess,) for row, guess in enumerate(logits.argmax(axis=1))}
    truth = np.where(truth == 0, 1, truth)
    blind, checked = (estimates.estimate(logits, truth[:n], answers) for n in (0, 180))
    assert checked.high < 0.8 < 0.95 < blind.low


def test_an_answer_on_a_trusted_row_must_match_all_its_labels():
    labels = np.array([[1, 1, 0], [0, 0, 0], [1, 0, 0], [0, 1, 0]])
    answers = {0: (0,), 1: (), 2: (0,), 3: None, 4: (1,)}
    assert estimates.on_trusted_rows(labels, answers) == (2, 3)
