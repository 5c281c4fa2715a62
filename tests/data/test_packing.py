import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxst.data import packing


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(2, 128), min_size=1, max_size=200), st.booleans())
def test_every_text_is_placed_once_and_no_row_overflows(lengths, packed):
    lengths = np.array(lengths)
    shape = packing.row_shape(lengths, packed)
    layout = packing.pack(np.arange(len(lengths)), lengths, shape)
    present = layout != packing.EMPTY
    assert sorted(layout[present]) == list(range(len(lengths)))
    assert np.where(present, lengths[layout], 0).sum(axis=1).max() <= shape.length
    assert present[:, 0].all()
    assert (present[:, :-1] >= present[:, 1:]).all(), "empty slots come last"


@pytest.mark.parametrize("mean", [12, 30, 50])
def test_rows_are_nearly_full(mean):
    lengths = np.random.default_rng(0).gamma(6, mean / 6, 4000).clip(3, 128).astype(int)
    shape = packing.row_shape(lengths)
    layout = packing.pack(np.arange(4000), lengths, shape)
    assert lengths.sum() / (len(layout) * shape.length) > 0.95


def test_without_packing_a_step_has_exactly_the_batch_size():
    lengths = np.arange(5, 69)
    shape = packing.row_shape(lengths, packed=False)
    rows = packing.rows_for(16, lengths, shape)
    epoch = packing.epoch(np.arange(64), lengths, shape, rows, (0,))
    assert [step.shape for step in epoch] == [(16, 1)] * 4


def test_epochs_cover_the_chosen_texts_in_new_orders_and_repeat_by_seed():
    lengths = np.random.default_rng(0).integers(4, 30, 500)
    chosen, shape = np.arange(0, 500, 2), packing.row_shape(lengths)
    rows = packing.rows_for(16, lengths, shape)

    def orders(seed):
        epochs = [packing.epoch(chosen, lengths, shape, rows, (*seed, n)) for n in range(2)]
        return [[[t for t in step.ravel() if t >= 0] for step in epoch] for epoch in epochs]

    first, second = orders((0,))
    assert sorted(itertools.chain(*first)) == sorted(itertools.chain(*second)) == list(chosen)
    assert np.mean([len(step) for step in first]) == pytest.approx(16, abs=2)
    assert first != second
    assert orders((0,)) == [first, second] != orders((1,))


def test_short_texts_get_rows_of_their_own_if_that_pays_for_compiling_them():
    lengths = np.append(np.random.default_rng(0).integers(8, 25, 5000), [120] * 20)
    short, long = packing.buckets(lengths, 6000)
    assert short.length <= 48 < 120 <= long.length
    assert packing.bucket_of(np.array([short.length, 49]), (short, long)).tolist() == [0, 1]
    assert packing.buckets(lengths, 10**6) == (packing.row_shape(lengths),)
