import numpy as np
import pytest

from jaxst.data import batches, packing
from jaxst.data.tokenizing import Corpus


@pytest.mark.parametrize("views", [1, 3])
def test_each_row_holds_its_texts_one_after_another(views):
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(1, 12, 40 * views)])
    ids, types = rng.integers(1, 99, offsets[-1]), rng.integers(0, 2, offsets[-1])
    corpus, shape = Corpus(ids, types, offsets, views, 0), packing.RowShape(32, 4)
    layout = packing.pack(np.arange(40), corpus.lengths, shape)
    rows = np.array([3, len(layout), 0, 1])
    batch = batches.build_batch(batches.Source(corpus), layout, rows, shape.length)

    assert not batch.segments[1].any(), "a row past the layout's end is empty"
    for place, view in np.ndindex(len(rows), views):
        expected = [
            (ids[token], types[token], token - offsets[text * views + view], slot + 1)
            for slot, text in enumerate(batch.index[place])
            if text != packing.EMPTY
            for token in range(*offsets[text * views + view :][:2])
        ]
        expected += [(0, 0, 0, 0)] * (shape.length - len(expected))
        np.testing.assert_array_equal(np.stack(batch[:4], axis=-1)[place, view], expected)

    blank = batches.blank_batch(len(rows), views, shape)
    assert [(a.shape, a.dtype) for a in blank] == [(a.shape, a.dtype) for a in batch]
