import numpy as np
import pytest

from jaxst.common.paired import as_in_pool, compare
from jaxst.methods.auto import guard
from jaxst.methods.auto.guard import Alarm


def classes(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


@pytest.mark.parametrize(
    ("before", "after", "alarm"),
    [
        (classes(50, 30, 20), classes(55, 30, 15), Alarm.NONE),
        (classes(90, 10, 0), classes(100, 0, 0), Alarm.VANISHED),
        (classes(49, 49, 2), classes(50, 50, 0), Alarm.NONE),
        (classes(40, 30, 30), classes(65, 20, 15), Alarm.DRIFT),
        (classes(34, 33, 33), classes(34, 33, 33)[::-1], Alarm.DISAGREEMENT),
        (classes(5, 5, 0), classes(10, 0, 0), Alarm.NONE),
    ],
)
def test_a_round_is_judged_by_what_it_did_to_the_pool(before, after, alarm):
    assert guard.check_round(before, after, 3, np.nan) == guard.check_round(before, after, 3, 0.95)
    assert guard.check_round(before, after, 3, np.nan) == alarm


def test_a_round_may_change_as_many_rows_as_were_wrong_but_not_merge_the_classes():
    before, after = classes(80, 10, 10), classes(90, 10, 0)
    assert guard.check_round(before, after, 3, 0.95) == Alarm.VANISHED
    assert guard.check_round(before, after, 3, 0.75) == Alarm.NONE
    assert guard.check_round(before, classes(100), 3, 0.75) == Alarm.ONE_CLASS


def test_pseudo_labels_may_not_merge_the_classes_that_the_model_saw():
    assert guard.check_pseudo_labels(classes(30, 20), classes(50)) == Alarm.ONE_CLASS
    assert guard.check_pseudo_labels(classes(50), classes(50)) == Alarm.NONE
    assert guard.check_pseudo_labels(classes(30, 20), classes(48, 2)) == Alarm.NONE


def test_a_few_more_mistakes_are_put_down_to_chance():
    before = np.arange(100) >= 10
    assert not guard.is_worse(before, np.arange(100) >= 12)
    assert guard.is_worse(before, np.arange(100) >= 20)


@pytest.mark.parametrize("prior", [None, np.array([0.7, 0.3])], ids=["plain", "weighted"])
def test_the_interval_covers_the_true_gain_95_times_in_100(prior):
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    # For each class: only the first is right, only the second, both, neither.
    odds = np.array([[0.04, 0.12, 0.74, 0.1], [0.08, 0.06, 0.66, 0.2]])
    gain = np.average(odds[:, 1] - odds[:, 0], weights=prior)
    covered = []
    for _ in range(1000):
        case = (rng.random((120, 1)) > odds.cumsum(axis=1)[labels]).sum(axis=1)
        result = compare(np.isin(case, [0, 2]), np.isin(case, [1, 2]), as_in_pool(labels, prior))
        covered.append(result.low <= gain <= result.high)
    assert 0.93 < np.mean(covered) < 0.975
