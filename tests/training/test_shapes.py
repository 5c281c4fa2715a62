import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxst.training import serving


@settings(deadline=None)
@given(
    platform=st.sampled_from(["cpu", "gpu"]),
    devices=st.sampled_from([1, 3]),
    views=st.sampled_from([1, 3, 77]),
    longest=st.sampled_from([6, 100, 128, 500]),
    data=st.data(),
)
def test_every_text_is_served_once_in_a_known_shape(platform, devices, views, longest, data):
    lengths = np.array(data.draw(st.lists(st.integers(2, longest), min_size=1, max_size=80)))
    shapes = serving.shapes_for(platform, devices, longest, views)
    served = []
    for layout, rows, length in serving.batches(lengths, shapes):
        assert (rows, length) in shapes.all()
        assert (rows % devices, layout.shape[1]) == (0, length // 8)
        assert len(layout) <= rows
        assert all(lengths[row[row >= 0]].sum() <= length for row in layout)
        served += layout[layout >= 0].tolist()
    assert sorted(served) == list(range(len(lengths)))


def test_a_small_request_gets_a_small_batch():
    def tokens(platform):
        found = serving.batches(np.array([20, 9]), serving.shapes_for(platform, 1, 128, 1))
        return sum(rows * length for _, rows, length in found)

    assert (tokens("cpu"), tokens("tpu")) == (32, 128)
