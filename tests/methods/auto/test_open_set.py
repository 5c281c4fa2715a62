"""Pool rows of no known class, on made-up embeddings."""

import numpy as np
import pytest

from jaxst.training.probe import fit_head, head_logits
from tests.methods.auto.worlds import PROBE_C, WIDTH, accuracy, points, probed, review, task_of

KNOWN, NONE = 6, 6
CENTRES = 6 * np.eye(WIDTH)[:14]


def open_world(strangers, none_examples=0, named=False, seed=0):
    """Six known classes, and eight others that hold the share `strangers` of the rows."""
    rng = np.random.default_rng(seed)

    def drawn(count):
        kinds = np.where(
            rng.random(count) < strangers,
            rng.integers(KNOWN, 14, count),
            rng.integers(KNOWN, size=count),
        )
        return points(kinds, rng, CENTRES), np.minimum(kinds, NONE)

    kinds = np.concatenate([np.repeat(range(KNOWN), 10), KNOWN + np.arange(none_examples)])
    known, labels, (pool, truth) = points(kinds, rng, CENTRES), np.minimum(kinds, NONE), drawn(900)
    evidence = probed(known, labels, pool)
    if named:
        head = fit_head(known, labels, PROBE_C, classes=KNOWN + 1)
        anchors = evidence.anchors._replace(logits=head_logits(head, known))
        evidence = evidence._replace(
            measures={"logits": head_logits(head, pool), "embeddings": pool}, anchors=anchors
        )
    return evidence, truth, drawn(2000)


def test_far_rows_are_kept_out_of_training_without_a_none_class():
    evidence, truth, _ = open_world(0.4)
    state = review(evidence)
    assert np.mean(state.is_far == (truth == NONE)) > 0.9
    assert not state.targets[state.is_far].any()
    assert state.findings().figures["far_rows"] == state.is_far.sum()
    assert state.findings().figures["repeats"] == 0


def test_a_closed_pool_loses_next_to_no_rows():
    assert np.mean([review(open_world(0.0, seed=s)[0]).is_far.mean() for s in range(4)]) < 0.01


@pytest.mark.parametrize("examples", [0, 3])
def test_the_none_class_gets_its_share_and_new_texts_of_many_unknown_classes(examples):
    evidence, _, (new, truth) = open_world(0.4, examples, named=True)
    state = review(evidence, task_of(evidence, none_class=NONE))
    assert 0.35 < state.prior[NONE] < 0.55  # Rows on the boundary count in part.
    assert accuracy(head_logits(state.kept["head"], new), truth) > 0.9


def test_a_none_class_that_the_pool_lacks_costs_little_and_still_takes_strangers():
    evidence, _, (new, truth) = open_world(0.0, named=True)
    head = review(evidence, task_of(evidence, none_class=NONE)).kept["head"]
    assert accuracy(head_logits(head, new), truth) > 0.975
    strangers = points(np.arange(KNOWN, 14).repeat(50), np.random.default_rng(1), CENTRES)
    assert accuracy(head_logits(head, strangers), NONE) > 0.45


def test_a_none_class_needs_no_labels():
    evidence, truth, _ = open_world(0.15, named=True)
    taught = evidence._replace(anchors=None)
    state = review(taught, task_of(taught, none_class=NONE, probe_c=None))
    says_none = state.targets.argmax(axis=1) == NONE
    assert says_none[truth == NONE].mean() > 0.6 > 0.1 > says_none[truth != NONE].mean()
