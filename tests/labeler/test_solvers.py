"""The labeler's parts, against scikit-learn and against known answers."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge

from jaxst import labeler
from jaxst.labeler.discriminant import discriminant
from jaxst.labeler.logistic import fit_logistic


def blobs(rows, width=12, classes=3, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(rows) % classes
    points = 1.5 * np.eye(width)[labels] + rng.normal(size=(rows, width)) * np.linspace(1, 3, width)
    return labeler.prepare(points.astype("f"), np.zeros((rows, 0)), np.ones(rows, "f"), 0), labels


@pytest.mark.parametrize("rows", [8, 40], ids=["wide", "tall"])
def test_leave_one_out_in_closed_form_equals_refitting(rows):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(rows, 12)).astype("f"), rng.normal(size=(rows, 2))
    weights = rng.random(rows) * (np.arange(rows) > 0)
    found = labeler.fit_ridge(features, targets, weights, 2.0).held_out
    for row in range(4):
        others = np.arange(rows) != row
        refit = Ridge(2.0).fit(features[others], targets[others], weights[others])
        np.testing.assert_allclose(found[row], refit.predict(features[[row]])[0], atol=1e-3)


def test_the_logistic_regression_is_scikit_learns():
    (geometry, labels), weights = blobs(300), np.random.default_rng(0).random(300)
    features = np.asarray(geometry.features)
    kernel, bias = fit_logistic(features, geometry.variances, np.eye(4)[labels], weights, 0.1)
    expected = LogisticRegression(C=10, tol=1e-8).fit(features, labels, weights)
    found = softmax(features @ kernel + bias, axis=1)
    np.testing.assert_allclose(found[:, :3], expected.predict_proba(features), atol=2e-3)
    assert found[:, 3].max() == 0


def test_the_discriminant_answers_as_scikit_learns_on_many_rows():
    geometry, labels = blobs(3000)
    found = discriminant(geometry, np.eye(3, dtype="f")[labels], 1e-6)
    expected = (
        LinearDiscriminantAnalysis().fit(geometry.features, labels).predict(geometry.features)
    )
    assert np.mean(np.argmax(found, axis=1) == expected) > 0.98


def test_the_discriminant_does_not_confirm_random_memberships():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(300, 200)).astype("f"), rng.integers(3, size=300)
    geometry = labeler.prepare(points, np.zeros((300, 0)), np.ones(300, "f"), 0)
    found = discriminant(geometry, np.eye(3, dtype="f")[labels], 1.0)
    assert LinearDiscriminantAnalysis().fit(points, labels).score(points, labels) > 0.8
    assert np.mean(np.argmax(found, axis=1) == labels) < 0.45


@pytest.mark.parametrize("separation", [0.8, 2.5], ids=["weak model", "strong model"])
@pytest.mark.parametrize("right", [1.0, 0.7])
def test_votes_are_overruled_only_where_that_helps(separation, right):
    rng, truth = np.random.default_rng(0), np.arange(900) % 3
    logits = 5 * (separation * np.eye(3)[truth] + rng.normal(size=(900, 3)))
    voted = np.where(rng.random(900) < right, truth, (truth + rng.integers(1, 3, 900)) % 3)
    beliefs, found = labeler.weigh_votes(np.eye(3)[voted][:, None], logits, np.zeros((900, 3)))
    gain = np.mean(found.argmax(axis=1) == truth) - np.mean(voted == truth)
    assert gain > 0.15 if (separation, right) == (2.5, 0.7) else gain >= 0
    if separation == 2.5:
        accuracy = np.mean(logits.argmax(axis=1) == truth)
        assert beliefs.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)
