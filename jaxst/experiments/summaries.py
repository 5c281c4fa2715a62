"""Statistics over seeds, and comparisons with a baseline on the seeds that both have."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from scipy import stats

METRICS = ("accuracy", "macro_f1")
_CONFIDENCE = 0.95
# Scores closer than this count as equal, so that a rounding error cannot decide a verdict.
_TIE = 1e-12


class Score(NamedTuple):
    """One run's scores on one test set. `same_as` names the cell whose result it reused, if any."""

    task: str
    test: str
    method: str
    seed: int
    accuracy: float
    macro_f1: float
    test_rows: int
    labeled_rows: int
    unlabeled_rows: int
    seconds: float | None
    same_as: str | None = None


class SeedSpread(NamedTuple):
    """A score's statistics over seeds. `std` is the sample standard deviation: None for one run."""

    runs: int
    mean: float
    std: float | None
    min: float
    max: float


class SeedComparison(NamedTuple):
    """A method against its baseline, on the `pairs` seeds that both have finished.

    `difference` is the mean gain, and `low` and `high` bound its 95% confidence interval. The other
    fields are the GNC paper's stability verdicts. The interval and the verdicts need two seeds.
    """

    pairs: int = 0
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    strictly_more_stable: bool | None = None
    softly_more_stable: bool | None = None
    less_risky: bool | None = None
    strictly_less_stable: bool | None = None
    softly_less_stable: bool | None = None
    more_risky: bool | None = None


class MethodSummary(NamedTuple):
    """One metric of one method on one test set, over seeds. `seconds` is the median run time."""

    task: str
    test: str
    metric: str
    method: str
    labeled_rows: int
    unlabeled_rows: int
    spread: SeedSpread
    baseline: str
    comparison: SeedComparison
    seconds: float | None


def spread(values: Sequence[float]) -> SeedSpread:
    std = statistics.stdev(values) if len(values) > 1 else None
    return SeedSpread(len(values), statistics.mean(values), std, min(values), max(values))


def compare(method: Mapping[int, float], baseline: Mapping[int, float]) -> SeedComparison:
    """Pairs scores by seed, for a t interval and the verdicts of the GNC paper's section 6."""
    seeds = sorted(method.keys() & baseline.keys())
    if not seeds:
        return SeedComparison()
    gain = spread([method[seed] - baseline[seed] for seed in seeds])
    ours, theirs = (spread([scores[seed] for seed in seeds]) for scores in (method, baseline))
    if gain.std is None:
        return SeedComparison(gain.runs, gain.mean)

    quantile = float(stats.t.ppf((1 + _CONFIDENCE) / 2, gain.runs - 1))
    margin = quantile * gain.std / math.sqrt(gain.runs)
    interval = gain.mean - margin, gain.mean + margin
    verdicts = *_verdicts(ours, theirs), *_verdicts(theirs, ours)
    return SeedComparison(gain.runs, gain.mean, *interval, *verdicts)


def _verdicts(a: SeedSpread, b: SeedSpread) -> tuple[bool, bool, bool]:
    """Whether `a` is strictly more stable than `b`, softly more stable, and less risky."""
    softly = a.mean > b.mean + _TIE and a.min > b.min + _TIE
    less_risky = a.min > b.min + _TIE and (a.std or 0) < (b.std or 0) - _TIE
    return softly and less_risky and a.max > b.max + _TIE, softly, less_risky


def summarize(scores: Sequence[Score], baseline_of: Callable[[str], str]) -> list[MethodSummary]:
    """Summarises each metric for each task, test set and method that has scores."""
    groups: dict[tuple[str, str, str], list[Score]] = defaultdict(list)
    for score in scores:
        groups[score.task, score.test, score.method].append(score)

    def summary(task: str, test: str, method: str, metric: str) -> MethodSummary:
        runs, baseline = groups[task, test, method], baseline_of(method)
        rivals = [] if method == baseline else groups.get((task, test, baseline), [])
        ours, base = ({s.seed: getattr(s, metric) for s in group} for group in (runs, rivals))
        times = [run.seconds for run in runs if run.seconds is not None]
        seconds = statistics.median(times) if times else None
        name = task, test, metric, method, runs[0].labeled_rows, runs[0].unlabeled_rows
        return MethodSummary(
            *name, spread([*ours.values()]), baseline, compare(ours, base), seconds
        )

    return [summary(*group, metric) for group in groups for metric in METRICS]
