"""Untrusted votes on made-up embeddings, where the true classes are known."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from jaxst import JaxstError
from jaxst.data.votes import majority
from jaxst.methods.auto.guard import Alarm
from tests.methods.auto.worlds import CENTRES, CLASSES, accuracy, review, task_of, world


def voter(truth, right, coverage=1.0, seed=0):
    """A source's votes [rows, classes], whose mistakes are random."""
    rng = np.random.default_rng(seed)
    wrong = (truth + rng.integers(1, CLASSES, len(truth))) % CLASSES
    voted = np.where(rng.random(len(truth)) < right, truth, wrong)
    return np.eye(CLASSES, dtype=np.uint8)[voted] * (rng.random(len(truth)) < coverage)[:, None]


def voted_world(*makers, trusted=True, per_class=3, centres=CENTRES):
    evidence, truth = world(counts=(per_class,) * CLASSES, centres=centres)
    everyone = np.concatenate([evidence.anchors.labels, truth]) if trusted else truth
    votes = np.stack([make(everyone) for make in makers], axis=1)
    evidence = evidence._replace(votes=votes, anchors=evidence.anchors if trusted else None)
    return evidence, truth, votes[-len(truth) :]


def reviewed(evidence, **options):
    return review(evidence, task_of(evidence, sources=evidence.votes.shape[1]), **options)


@pytest.mark.parametrize("trusted", [True, False])
def test_votes_and_texts_together_beat_either(trusted):
    evidence, truth, votes = voted_world(lambda y: voter(y, 0.8), trusted=trusted)
    state = reviewed(evidence)
    found, voted = state.votes.posteriors, votes[:, 0].argmax(axis=1)
    assert accuracy(found, truth) > np.mean(voted == truth) + 0.02
    assert accuracy(state.targets, truth) > accuracy(state.votes.beliefs, truth) + 0.01
    assert roc_auc_score(voted != truth, -found[np.arange(len(truth)), voted]) > 0.9
    assert not state.calibrated


def test_a_good_source_outvotes_two_poor_ones():
    rights = {0.95: 1, 0.55: 2, 0.56: 3}
    makers = [lambda y, r=right, s=seed: voter(y, r, seed=s) for right, seed in rights.items()]
    evidence, truth, votes = voted_world(*makers)
    assert accuracy(reviewed(evidence).targets, truth) > np.mean(majority(votes) == truth) + 0.1


@pytest.mark.parametrize("trusted", [True, False])
def test_a_source_that_is_better_than_the_model_is_not_overruled(trusted):
    evidence, truth, _ = voted_world(lambda y: voter(y, 1.0), trusted=trusted)
    state = reviewed(evidence)
    assert accuracy(state.votes.beliefs, truth) < 0.92
    assert accuracy(state.votes.posteriors, truth) == 1


def test_rules_that_each_vote_for_one_class_are_used_and_other_rows_are_self_trained():
    makers = [
        lambda y, c=c: voter(y, 0.9, 0.4, seed=c) * (np.arange(CLASSES) == c)
        for c in range(CLASSES)
    ]
    evidence, truth, votes = voted_world(*makers, trusted=False)
    state, covered = reviewed(evidence), votes.any(axis=(1, 2))
    assert state.votes.is_used.all()
    assert accuracy(state.targets[covered], truth[covered]) > 0.88
    assert accuracy(state.targets[~covered], truth[~covered]) > 0.8


USELESS = {
    "blank": lambda y: voter(y, 1.0, coverage=0.0),
    "constant": lambda y: voter(0 * y, 1.0),
    "random": lambda y: voter(y, 1 / CLASSES, seed=5),
    "always wrong": lambda y: voter((y + 1) % CLASSES, 1.0),
}


@pytest.mark.parametrize("kind", USELESS)
def test_a_useless_source_changes_nothing(kind):
    def good(y):
        return voter(y, 0.8)

    both, alone = reviewed(voted_world(good, USELESS[kind])[0]), reviewed(voted_world(good)[0])
    assert both.votes.is_used.tolist() == [True, False]
    np.testing.assert_allclose(both.targets, alone.targets, atol=1e-4)

    evidence = voted_world(USELESS[kind])[0]
    only, ignored = reviewed(evidence), review(evidence._replace(votes=None), guard=False)
    assert only.alarm == Alarm.NONE
    np.testing.assert_allclose(only.targets, ignored.targets, atol=1e-4)


def test_a_source_that_the_trusted_rows_confirm_is_used_though_the_texts_do_not_predict_it():
    makers = (lambda y: voter(y, 0.95)), USELESS["random"]
    evidence = voted_world(*makers, per_class=14, centres=0 * CENTRES)[0]
    assert reviewed(evidence).votes.is_used.tolist() == [True, False]


def test_a_rare_class_with_a_few_votes_is_answered():
    evidence, truth = world((0.6, 0.37, 0.03), centres=2 * CENTRES)
    state = reviewed(evidence._replace(anchors=None, votes=voter(truth, 0.9, 0.4)[:, None]))
    assert accuracy(state.pool.logits[truth == 2], 2) > 0.8


def test_useless_votes_without_trusted_rows_are_refused():
    with pytest.raises(JaxstError, match="better than chance"):
        reviewed(voted_world(USELESS["random"], trusted=False)[0])


def test_ties_favour_no_class():
    tied = np.ones((300, 1, CLASSES), np.uint8)
    assert np.bincount(majority(tied)).tolist() == [100] * CLASSES
    assert majority(0 * tied[:1]) == -1
