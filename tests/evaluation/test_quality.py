import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

from jaxst.evaluation import quality
from jaxst.evaluation.audit import Suspect, find_suspects
from jaxst.evaluation.label_spaces import OneLabel, SeveralLabels
from jaxst.evaluation.results import Results
from jaxst.evaluation.verdict import Scored
from jaxst.report.summary import summarize


def scored(counts, weights=None):
    """`counts[t][p]` rows of class `t` are predicted as `p`, each a little surer than the last."""
    truth, predicted = (
        np.repeat(i.ravel(), np.ravel(counts)) for i in np.indices(np.shape(counts))
    )
    probabilities = np.eye(len(counts))[predicted] * np.linspace(0.6, 1, len(truth))[:, None]
    return Scored("test", truth, truth == predicted, probabilities, weights)


def test_accuracy_has_wilsons_interval_and_the_commonest_class():
    found = quality.accuracy(scored([[20, 10], [5, 65]]))
    expected = binomtest(85, 100).proportion_ci(method="wilson")
    assert found == pytest.approx((0.85, *expected, 1, 0.7), abs=1e-4)


def test_weights_change_the_commonest_class_and_widen_the_interval():
    plain = quality.accuracy(scored([[27, 3], [7, 63]]))
    weighted = quality.accuracy(scored([[27, 3], [7, 63]], np.repeat([7.0, 1.0], [30, 70])))
    assert (weighted.value, weighted.commonest) == (pytest.approx(0.9), 0)
    assert weighted.commonest_accuracy == 0.75
    assert weighted.high - weighted.low > 1.3 * (plain.high - plain.low)


def test_a_threshold_is_the_lowest_that_enough_rows_support():
    confidence = np.repeat([0.55, 0.75, 0.99], [50, 40, 10])
    hits = np.concatenate([np.arange(50) < 25, np.arange(40) < 36, np.ones(10, bool)])
    # The ten surest rows are all right, but they are too few to promise 95%.
    assert quality.thresholds(confidence, hits) == [(0.9, 0.56, 0.5), (0.95, None, 0.0)]


def test_class_scores_and_confusions():
    rows = scored([[5, 1, 0], [4, 7, 0], [0, 2, 0]])
    precision, recall, _, support = precision_recall_fscore_support(
        rows.truth, rows.probabilities.argmax(axis=1), zero_division=0
    )
    expected = [(support[c], precision[c] or None, recall[c]) for c in range(3)]
    assert quality.class_scores(rows) == [pytest.approx(row) for row in expected]
    assert quality.confusions(rows)[:2] == [(1, 0, 4, 4 / 11, [9, 8]), (2, 1, 2, 1.0, [18, 17])]


GOOD = [[90, 5, 5], [5, 90, 5], [5, 5, 90]]


@pytest.mark.parametrize(
    ("counts", "suspects", "truncated", "step"),
    [
        (None, 0, 0.0, "Label about 200 random rows"),
        (GOOD, 2, 0.1, "Label more rows, and train again"),
        (GOOD, 4, 0.5, "Check the 4 labels"),
        (GOOD, 0, 0.5, "Raise --max-length or --windows, because 50%"),
        ([[75, 3, 2], [9, 1, 0], [5, 0, 5]], 0, 0.0, "does not yet clearly beat"),
        ([[95, 3, 2], [0, 80, 20], [0, 25, 75]], 0, 0.0, "'b' and 'c', or merge the two"),
    ],
)
def test_the_next_step_follows_the_evidence(counts, suspects, truncated, step):
    rows = counts and scored(counts)
    results = Results._make([None] * len(Results._fields))._replace(
        scored=rows,
        accuracy=rows and quality.accuracy(rows),
        confusions=quality.confusions(rows) if rows else [],
        thresholds=[],
        by_class=quality.class_scores(rows) if rows else [],
        suspects=[Suspect(0, 0.1, 1, 0.9)] * suspects,
        class_counts={"your labels": [10, 10, 10]},
    )
    assert step in summarize(results, ["a", "b", "c"], truncated).next_step


def test_the_answer_no_class_casts_no_doubt_on_a_label():
    probabilities, truth = np.array([[0.05, 0.05, 0.9], [0.1, 0.8, 0.1]]), np.array([0, 0])
    rows = Scored("held_out", truth, np.zeros(2), probabilities)
    for space, doubted in (OneLabel(), [0, 1]), (OneLabel(none_class=2), [1]):
        assert [s.row for s in find_suspects(rows._replace(space=space), np.arange(2))] == doubted


def test_a_missing_label_is_doubted_only_if_its_class_reaches_its_threshold():
    probabilities = np.array(
        [[0.1, 0.95, 0.1], [0.1, 0.85, 0.1], [0.9, 0.85, 0.1], [0.1, 0.1, 0.85]]
    )
    truth, space = np.tile([1, 0, 0], (4, 1)), SeveralLabels((0.5, 0.9, 0.5))
    rows = Scored("held_out", truth, np.zeros(4), probabilities)._replace(space=space)
    assert [(s.row, s.suggested) for s in find_suspects(rows, np.arange(4))] == [(0, 1), (3, 2)]


def test_a_likelier_class_below_its_threshold_does_not_hide_a_suspect():
    rows = Scored("held_out", np.array([[1, 0, 0]]), np.zeros(1), np.array([[0.1, 0.93, 0.9]]))
    rows = rows._replace(space=SeveralLabels((0.5, 0.95, 0.5)))
    assert [s.suggested for s in find_suspects(rows, np.arange(1))] == [2]


def test_expected_hits_promise_no_more_than_the_measured_accuracy():
    confidence = np.array([0.9, 0.95, 1.0])
    assert quality.expected_hits(confidence, 0.85) == pytest.approx([0.7, 0.85, 1])
    assert quality.expected_hits(confidence, 0.99) == pytest.approx(confidence)


def test_with_skewed_classes_the_rare_one_leads_the_summary():
    rows = scored([[4, 6], [1, 89]])
    results = Results._make([None] * len(Results._fields))._replace(
        scored=rows, accuracy=quality.accuracy(rows), by_class=quality.class_scores(rows)
    )
    results = results._replace(confusions=[], thresholds=[], class_counts={})
    headline = summarize(results, ["spam", "ham"], 0).headline
    assert headline.startswith("The model finds 40% of the 'spam' texts, and 80% of those")
