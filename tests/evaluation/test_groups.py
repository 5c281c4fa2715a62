import numpy as np
import pytest

from jaxst.evaluation import groups
from jaxst.evaluation.groups import find_groups, largest_groups, telling_words


def blobs(*sizes):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return np.eye(16)[truth] + np.random.default_rng(0).normal(0, 0.1, (len(truth), 16)), truth


@pytest.mark.parametrize("sample", [5000, 60])
def test_each_row_joins_its_own_kind_and_the_largest_group_is_first(sample, monkeypatch):
    monkeypatch.setattr(groups, "_SAMPLE_ROWS", sample)
    points, truth = blobs(30, 60, 45)
    found = find_groups(points, 3)
    assert [truth[group].tolist() for group in found] == [[1] * 60, [2] * 45, [0] * 30]


def test_without_a_count_no_group_is_mixed():
    points, truth = blobs(30, 60, 45, 40)
    assert all(len(set(truth[group])) == 1 for group in find_groups(points))


def test_the_least_typical_row_is_last():
    points, _ = blobs(30, 20)
    points[7, 9] = 1
    assert find_groups(points, 2)[0][-1] == 7


@pytest.mark.parametrize(("rows", "count"), [(0, 3), (1, None), (2, 5), (7, 3), (12, 2), (9, 1)])
def test_a_tiny_pool_is_shared_out(rows, count):
    found = find_groups(blobs(rows)[0], count)
    assert sorted(row for group in found for row in group) == list(range(rows))


def test_copies_stay_together():
    found = find_groups(np.tile(blobs(10, 10)[0], (30, 1)), 2)
    assert {frozenset(group % 20 // 10) for group in found} == {frozenset({0}), frozenset({1})}
    assert len(find_groups(np.ones((40, 4)), 3)) == 1


def test_the_summary_names_rows_and_leaves_out_small_groups():
    (group,) = largest_groups(blobs(6, 2)[0], np.arange(100, 108))
    assert group.rows == 6
    assert set(group.examples) < set(range(100, 106))


def test_telling_words_leave_out_what_every_group_says():
    texts = [
        ["my Card is lost", "my card broke"],
        ["my refund is late", "my refund"],
        ["退款了", "要退款"],
    ]
    assert telling_words(texts) == [["card"], ["refund"], ["退款"]]
