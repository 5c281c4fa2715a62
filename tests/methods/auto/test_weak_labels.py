"""Untrusted votes on made-up embeddings, where the true classes are known."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from jaxst import JaxstError
from jaxst.methods.auto import sources, weak_labels
from jaxst.methods.auto.guard import Alarm
from jaxst.methods.auto.space import build_space
from jaxst.training.ridge import fit_ridge
from tests.methods.auto.worlds import CLASSES, accuracy, review, task_of, world


def voter(truth, right, coverage=1.0, seed=0):
    """A source's votes [rows, classes], whose mistakes are random."""
    rng = np.random.default_rng(seed)
    wrong = (truth + rng.integers(1, CLASSES, len(truth))) % CLASSES
    voted = np.where(rng.random(len(truth)) < right, truth, wrong)
    return np.eye(CLASSES, dtype=np.uint8)[voted] * (rng.random(len(truth)) < coverage)[:, None]


def voted_world(*makers, trusted=True, per_class=3):
    evidence, truth = world(counts=(per_class,) * CLASSES)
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
    assert accuracy(found, truth) > max(0.8, accuracy(state.votes.beliefs, truth)) + 0.02
    assert roc_auc_score(voted != truth, -found[np.arange(len(truth)), voted]) > 0.9
    assert not state.calibrated


def test_a_good_source_outvotes_two_poor_ones():
    rights = {0.95: 1, 0.55: 2, 0.56: 3}
    makers = [lambda y, r=right, s=seed: voter(y, r, seed=s) for right, seed in rights.items()]
    evidence, truth, votes = voted_world(*makers)
    assert (
        accuracy(reviewed(evidence).targets, truth)
        > np.mean(sources.majority(votes) == truth) + 0.1
    )


def test_trusted_rows_show_that_a_source_is_better_than_the_model():
    evidence, truth, _ = voted_world(lambda y: voter(y, 1.0), per_class=30)
    state = reviewed(evidence)
    assert accuracy(state.votes.beliefs, truth) < 0.92
    assert accuracy(state.votes.posteriors, truth) > 0.99


@pytest.mark.parametrize(
    ("rows", "right", "low", "high"),
    [(200, 0.99, 1.5, 10), (200, 0.55, 0.1, 0.7), (12, 0.99, 1, 1)],
)
def test_the_votes_power_follows_their_accuracy_on_enough_trusted_rows(rows, right, low, high):
    labels = np.arange(rows) % CLASSES
    beliefs = 0.1 + 0.7 * voter(labels, 0.8, seed=1)
    rates = (0.1 + 0.7 * np.eye(CLASSES))[:, None]
    power = sources.fitted_power(beliefs, voter(labels, right)[:, None], rates, labels, 1.0)
    assert low <= power <= high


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
    rng = np.random.default_rng(0)
    space = build_space(rng.normal(size=(140, 16)).astype("f"), np.zeros((CLASSES, 16), "f"), 5)
    truth = rng.integers(CLASSES, size=140)
    votes = np.stack([voter(truth, 0.95), voter(truth, 1 / CLASSES, seed=1)], axis=1)
    assert weak_labels._useful_sources(space, votes, truth[:40], None).tolist() == [True, False]


def test_useless_votes_without_trusted_rows_are_refused():
    with pytest.raises(JaxstError, match="better than chance"):
        reviewed(voted_world(USELESS["random"], trusted=False)[0])


@pytest.mark.parametrize("cost", ["gm", "sgm"])
def test_gnc_lowers_the_weights_of_wrong_votes_and_never_of_trusted_rows(cost, monkeypatch):
    evidence, truth, votes = voted_world(lambda y: voter(y, 0.7))
    fits, fit = [], weak_labels.fit_ridge
    monkeypatch.setattr(weak_labels, "fit_ridge", lambda *args: fits.append(args[2]) or fit(*args))
    reviewed(evidence, robust_cost=cost)
    trusted, weights, right = fits[-1][:9], fits[-1][9:], votes[:, 0].argmax(axis=1) == truth
    assert np.all(trusted == 3)
    assert weights[~right].mean() < weights[right].mean() - 0.15
    reviewed(evidence, robust_cost="none")
    assert np.all(fits[-1][9:] == 1)


@pytest.mark.parametrize("rows", [8, 40], ids=["wide", "tall"])
def test_leave_one_out_in_closed_form_equals_refitting(rows):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(rows, 12)).astype("f"), rng.normal(size=(rows, 2))
    weights = rng.random(rows) * (np.arange(rows) > 0)
    found = fit_ridge(features, targets, weights, 2.0).held_out
    for row in range(4):
        others = np.arange(rows) != row
        refit = Ridge(2.0).fit(features[others], targets[others], weights[others])
        np.testing.assert_allclose(found[row], refit.predict(features[[row]])[0], atol=1e-3)


def test_ties_favour_no_class():
    tied = np.ones((300, 1, CLASSES), np.uint8)
    assert np.bincount(sources.majority(tied)).tolist() == [100] * CLASSES
    assert sources.majority(0 * tied[:1]) == -1
