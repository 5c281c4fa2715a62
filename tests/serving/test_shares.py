"""Class shares with intervals, on simulated models and through `model.shares`."""

import pickle
import shutil

import numpy as np
import pytest

import jaxst
from jaxst.evaluation.familiarity import fit_familiarity
from jaxst.evaluation.label_spaces import OneLabel, SeveralLabels
from jaxst.evaluation.reference import UNFAMILIAR, Tally, confusions, describe_pool
from jaxst.serving import shares
from jaxst.serving.drift import find_drift
from tests import toy

SPACE, EVEN, SHIFTED = OneLabel(), np.full(3, 1 / 3), np.array([0.8, 0.15, 0.05])


def simulated(rng, rows, true_shares):
    """Masks of true classes, a model's probabilities (75% right), and unfamiliarities."""
    truth = np.eye(3, dtype=bool)[rng.choice(3, rows, p=true_shares)]
    logits = 1.45 * (1.45 * truth + rng.normal(size=(rows, 3)))
    return truth, SPACE.probabilities(logits), rng.random(rows)


def trained(rng, space=SPACE):
    truth, held_out, _ = simulated(rng, 150, EVEN)
    pool = simulated(rng, 2000, EVEN)[1:]
    return describe_pool(space, *pool, None, confusions(space, truth, held_out))


def holds(interval, truth):
    return (interval.low <= truth) & (truth <= interval.high)


def test_shifted_shares_are_nearer_than_the_counts_and_inside_the_intervals():
    rng, errors, held = np.random.default_rng(0), [], []
    for _ in range(20):
        tally = Tally.of(SPACE, *simulated(rng, 3000, SHIFTED)[1:])
        found = shares.corrected(SPACE, trained(rng), tally)
        errors.append(abs([found.classes.estimate, tally.answers / tally.rows] - SHIFTED).sum(1))
        held.append(holds(found.classes, SHIFTED))
        assert found.classes.estimate.sum() + found.no_class.estimate == pytest.approx(1)
        assert np.max(found.classes.high - found.classes.low) < 0.5
    corrected, counted = np.mean(errors, axis=0)
    assert corrected < counted / 2
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("none_class", [None, 2])
def test_texts_of_no_class_are_taken_out_of_the_class_that_they_were_given(none_class):
    rng, space = np.random.default_rng(0), OneLabel(none_class)
    strays = np.tile([0.8, 0.1, 0.1], (1000, 1)), np.where(rng.random(1000) < 0.7, 0.99, 0.5)
    tally = Tally.of(space, *simulated(rng, 3000, EVEN)[1:]).plus(Tally.of(space, *strays))
    found = shares.corrected(space, trained(rng, space), tally)
    expected = [0.25, 0.25, 0.5 if none_class else 0.25]
    np.testing.assert_allclose(found.classes.estimate, expected, atol=0.08)
    assert found.no_class is None if none_class else holds(found.no_class, 0.25)


@pytest.mark.parametrize("is_broken", [False, True])
def test_with_new_labels_the_intervals_hold_even_if_the_model_has_become_useless(is_broken):
    rng, held, widths = np.random.default_rng(0), [], []
    for _ in range(300):
        truth, probabilities, unfamiliarity = simulated(rng, 1000, SHIFTED)
        probabilities = rng.permutation(probabilities[:, ::-1]) if is_broken else probabilities
        tally = Tally.of(SPACE, probabilities, unfamiliarity)
        found = shares.prediction_powered(SPACE, tally, truth[:100], probabilities[:100]).classes
        alone = shares.wilson(truth[:100].mean(axis=0), 100)
        held.append(holds(found, SHIFTED))
        widths.append(np.sum(found.high - found.low) / np.sum(alone.high - alone.low))
    assert np.mean(held) >= 0.93
    assert np.mean(widths) < (1.02 if is_broken else 0.92)


def test_with_several_labels_each_class_has_its_own_share():
    rng, space = np.random.default_rng(0), SeveralLabels((0.5, 0.5))

    def rows(count, true_shares):
        truth = rng.random((count, 2)) < true_shares
        logits = 2 * (2 * truth - 1 + rng.normal(size=truth.shape))
        return truth, space.probabilities(logits), rng.random(count)

    observed = confusions(space, *rows(400, [0.5, 0.5])[:2])
    reference = describe_pool(space, *rows(2000, [0.5, 0.5])[1:], None, observed)
    truth, *new = rows(4000, [0.9, 0.2])
    tally = Tally.of(space, *new)
    for found in (
        shares.corrected(space, reference, tally),
        shares.prediction_powered(space, tally, truth[:400], new[0][:400]),
    ):
        np.testing.assert_allclose(found.classes.estimate, [0.9, 0.2], atol=0.05)


def test_drift_needs_a_change_that_is_both_significant_and_large():
    def tally(rows, first, unfamiliar):
        answers = np.array([first, 1 - first]) * rows
        return Tally(rows, answers, answers, answers, answers * unfamiliar)

    assert not find_drift(tally(10**6, 0.5, 0.1), tally(10**6, 0.52, 0.11)).found
    assert not find_drift(tally(1000, 0.5, 0.1), tally(20, 0.7, 0.2)).found
    assert not find_drift(tally(1000, 0.5, 0.2), tally(1000, 0.5, 0.05)).found
    assert find_drift(tally(1000, 0.5, 0.1), tally(1000, 0.5, 0.2)).unfamiliar
    assert find_drift(tally(1000, 0.5, 0.1), tally(1000, 0.6, 0.1)).classes.all()


def test_a_broad_class_hides_no_stranger_and_training_rows_are_as_familiar_as_new_ones():
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(9, 64))

    def rows(count, numbers):
        chosen = rng.choice(numbers, count)
        return topics[chosen] + rng.normal(size=(count, 64)), chosen

    pool, topic = rows(900, range(8))
    known = fit_familiarity(pool, np.stack([topic > 0, topic == 0], axis=1))
    assert np.mean(known.unfamiliarity(rows(200, [8])[0]) >= UNFAMILIAR) > 0.9
    fresh = known.unfamiliarity(rows(4000, range(8))[0]).mean()
    left_out, as_seen = known.as_if_new(pool, 900).mean(), known.unfamiliarity(pool).mean()
    assert abs(left_out - fresh) < abs(as_seen - fresh) / 2


NEW = [row for at, row in enumerate(toy.rows(450, 7)) if row[1] == "fruit" or at % 4 == 0]


def test_a_model_says_what_it_assumes_and_keeps_its_reference_in_a_pickle(finished):
    model = jaxst.load(finished[0])
    with pytest.warns(UserWarning, match="assume that each class"):
        found = model.shares([*toy.texts(NEW), *[""] * 500])
    assert list(found) == model.classes
    _, low, high = found["fruit"]
    assert 1 / 3 < low < 2 / 3 < high < 1  # A third of the pool was fruit.
    with pytest.warns(UserWarning, match="assume"):
        again = pickle.loads(pickle.dumps(model)).shares(toy.texts(NEW))
    assert again["fruit"] == pytest.approx(found["fruit"])


def test_a_model_from_an_earlier_release_asks_for_labels_and_uses_them(finished, tmp_path):
    shutil.copytree(finished[0] / "model", tmp_path, dirs_exist_ok=True)
    (tmp_path / "reference.npz").unlink()
    model, texts = jaxst.load(tmp_path), toy.texts(NEW)
    with pytest.raises(jaxst.JaxstError, match=r"earlier release.*labeled"):
        model.shares(texts)
    labeled = [(text, label.replace("sport", "cars")) for text, label in NEW[:90]]
    with pytest.warns(UserWarning, match="15 labels of no class of the model: 'cars'"):
        found = model.shares(texts, labeled)
    estimates = [estimate for estimate, _, _ in found.values()]
    np.testing.assert_allclose(estimates, [2 / 3, 0, 1 / 6], atol=0.03)
    with pytest.warns(UserWarning, match="no random sample"):
        model.shares(texts, toy.rows(90, 8))
    with pytest.raises(jaxst.JaxstError, match=r"No label in .* is one of the model's classes"):
        model.shares(texts, [("rain", "0"), ("golf", "1")])
    with pytest.raises(jaxst.JaxstError, match="no texts to count"):
        model.shares([""], NEW)
