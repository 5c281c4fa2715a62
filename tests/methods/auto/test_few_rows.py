"""Fewer labels than can be validated."""

import numpy as np

from tests.methods.auto.worlds import CENTRES, accuracy, review, world


def test_six_labels_never_tip_the_pool_into_one_class():
    gains = []
    for seed in range(12):
        evidence, truth = world((0.5, 0.5), (3, 3), seed, 0.8 * CENTRES[:2])
        state = review(evidence)
        assert 0.1 < state.targets.argmax(axis=1).mean() < 0.9
        gains.append(accuracy(state.targets, truth) - accuracy(evidence.measures["logits"], truth))
    assert np.mean(gains) > 0.03
