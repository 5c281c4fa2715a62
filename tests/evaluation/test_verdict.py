import numpy as np
import pytest

from jaxst.evaluation.label_spaces import OneLabel
from jaxst.evaluation.verdict import Scored, judge


def scored(kind, rows, won, lost):
    """Rows on which self-training turns `won` misses into hits, and `lost` hits into misses."""
    place = np.arange(rows)
    wrong = (place >= won) & (place < won + lost)
    return Scored(kind, np.zeros(rows, int), place >= won, np.eye(2)[wrong.astype(int)])


@pytest.mark.parametrize(
    ("rows", "answer", "words"),
    [
        (scored("test", 1000, 60, 20), "helped", "labels only 94.0%, self-trained 98.0%"),
        (scored("test", 1000, 20, 60), "hurt", "-4.0 points"),
        (scored("test", 739, 50, 45), "unclear", "no clear difference"),
        (scored("held_out", 5000, 140, 170), "unclear", "no clear difference"),
        (scored("test", 100, 10, 8), "unclear", "too few test rows"),
        (scored("test", 5000, 5, 4), "unchanged", "less than a point"),
        (scored("held_out", 120, 9, 4), "unclear", "too few labels"),
        (scored("held_out", 12, 11, 0), "unclear", "too few labels"),
        (None, "unknown", "--test"),
    ],
)
def test_the_verdict_claims_only_what_the_rows_show(rows, answer, words):
    verdict = judge(rows, "labels only", self_trained=True, stopped=None)
    assert verdict.answer == answer
    assert words in f"{verdict.headline} {verdict.detail}"


def test_a_run_without_self_training_is_not_compared_with_itself():
    verdict = judge(scored("test", 100, 10, 0), "zero-shot", self_trained=False, stopped=None)
    assert (verdict.answer, verdict.gain_low) == ("no_self_training", None)
    assert "(zero-shot). It is right on 90.0% of 100 test rows" in verdict.detail


def test_calibration_error_is_the_mean_gap_within_bins():
    probabilities = np.array([[1.0, 0.0]] * 4 + [[0.6, 0.4]] * 6)
    truth = np.array([0, 0, 0, 1] + [0] * 6)
    assert OneLabel().reliability(truth, probabilities).error == pytest.approx(
        0.4 * 0.25 + 0.6 * 0.4
    )
