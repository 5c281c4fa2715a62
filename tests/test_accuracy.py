"""The estimate of a model's accuracy on its pool."""

import numpy as np
import pytest

from jaxst.common.accuracy import estimate

LABELS = np.arange(60) % 3


def test_the_interval_holds_the_accuracy_of_a_skewed_pool():
    rng, shares, recalls = (
        np.random.default_rng(0),
        np.array([0.7, 0.2, 0.1]),
        np.array([0.9, 0.6, 0.3]),
    )
    found = [estimate(rng.random(60) < recalls[LABELS], LABELS, shares) for _ in range(500)]
    assert np.mean([one.value for one in found]) == pytest.approx(shares @ recalls, abs=0.01)
    assert 0.94 < np.mean([one.low <= shares @ recalls <= one.high for one in found]) < 1


def test_strays_count_as_wrong():
    found = estimate(np.ones(60), LABELS, np.full(3, 0.25))
    assert found.low < found.value == 0.75 < found.high < 0.95


def test_a_class_without_rows_widens_the_interval_by_its_share():
    assert estimate(np.ones(60), LABELS, np.array([0.3, 0.3, 0.2, 0.2])).low < 0.8


def test_a_none_class_without_examples_is_not_taken_to_be_found_in_full():
    found = estimate(np.ones(60), LABELS, np.array([0.2, 0.2, 0.2, 0.4]), none_class=3)
    assert found.low < 0.75 < found.value < 0.9


@pytest.mark.parametrize(
    "labels",
    [LABELS[:5], np.full(60, 2), np.array([0, 0, *[1, 2] * 29])],
    ids=["few", "one class", "thin"],
)
def test_rows_that_miss_most_of_the_pool_give_no_estimate(labels):
    assert estimate(np.ones(len(labels)), labels, np.array([0.8, 0.1, 0.1])) is None
