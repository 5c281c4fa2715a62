import pytest
from scipy import stats

from jaxst.experiments.summaries import Score, SeedComparison, compare, spread, summarize

BASELINE = {0: 0.5, 1: 0.6, 2: 0.7}


def test_spread_uses_the_sample_deviation():
    assert spread([0.5, 0.7, 0.6]) == pytest.approx((3, 0.6, 0.1, 0.5, 0.7))
    assert spread([0.5]).std is None


def test_the_interval_pairs_runs_by_seed():
    result = compare({2: 0.74, 0: 0.51, 1: 0.62, 9: 0.0}, BASELINE | {7: 1.0})
    expected = stats.ttest_rel([0.51, 0.62, 0.74], [0.5, 0.6, 0.7]).confidence_interval()
    assert result[:4] == pytest.approx((3, 0.07 / 3, expected.low, expected.high))
    assert compare({0: 0.75}, BASELINE) == SeedComparison(1, 0.25)
    assert compare({5: 0.75}, BASELINE) == SeedComparison()


@pytest.mark.parametrize(
    ("scores", "strictly", "softly", "less_risky"),
    [
        ([0.70, 0.71, 0.72], True, True, True),
        ([0.67, 0.68, 0.69], False, True, True),
        ([0.55, 0.70, 0.95], False, True, False),
        ([0.55, 0.56, 0.57], False, False, True),
        ([0.45, 0.90, 0.95], False, False, False),
        ([0.70, 0.50, 0.60], False, False, False),
        ([0.60, 0.70, 0.80 - 1e-15], False, True, False),
    ],
)
def test_stability_verdicts(scores, strictly, softly, less_risky):
    assert compare(dict(enumerate(scores)), BASELINE)[4:7] == (strictly, softly, less_risky)
    assert compare(BASELINE, dict(enumerate(scores)))[7:] == (strictly, softly, less_risky)


def test_time_is_the_median_of_the_runs_that_know_theirs():
    times = [90.0, 2.0, None, 1.0]
    scores = [Score("t", "dev", "st", seed, 0.5, 0.25, 8, 0, 4, s) for seed, s in enumerate(times)]
    found = [(s.metric, s.spread.mean, s.seconds) for s in summarize(scores, lambda _: "st")]
    assert found == [("accuracy", 0.5, 2.0), ("macro_f1", 0.25, 2.0)]
