"""Plots an experiment's results as in the GNC and NeST papers. Needs matplotlib."""

import io
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxst.experiments.design import Design
from jaxst.experiments.results import ExperimentResults, RoundError, RowWeight
from jaxst.experiments.summaries import Score, spread

K = TypeVar("K")
T = TypeVar("T")

_COLUMNS, _WIDTH, _HEIGHT = 4, 3.0, 2.5
_MARKERS = "os^Dv"
# The legend entry, colour and marker of a pseudo-label, by whether it is right.
_POINTS = {True: ("right", "C0", "o"), False: ("wrong", "C3", "x"), None: ("unknown", "C7", ".")}
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxst",
    "pdf.fonttype": 42,
}
# The date is left out of the metadata, so that the same results give identical files.
_FORMATS = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def files(results: ExperimentResults, design: Design) -> dict[str, bytes]:
    """Maps file names to contents: an SVG and a PDF of each plot for which there is data."""
    drawn = {}
    with mpl.rc_context(_STYLE):
        for name, figure in figures(results, design).items():
            for suffix, metadata in _FORMATS.items():
                figure.savefig(file := io.BytesIO(), format=suffix, metadata=metadata)
                drawn[f"plots/{name}.{suffix}"] = file.getvalue()
    return drawn


def figures(results: ExperimentResults, design: Design) -> dict[str, Figure]:
    """Draws the plots that have data. Swept methods go only in `sweeps`, to avoid clutter."""
    swept = {name for name, variant in design.methods.items() if variant.point}
    scores = [score for score in results.scores if score.method not in swept]
    rounds = [r for r in results.rounds if r.method not in swept and r.error is not None]
    weights = [weight for weight in results.weights if weight.method not in swept]
    made = {
        "spread": _spread(scores, design),
        "pseudo_label_accuracy": _against_pseudo_labels(scores, rounds, design),
        "first_weights": _first_weights(weights),
        "errors_by_round": _errors_by_round(rounds, design),
        "sweeps": _sweeps([score for score in results.scores if score.method in swept], design),
    }
    return {name: figure for name, figure in made.items() if figure is not None}


def _spread(scores: Sequence[Score], design: Design) -> Figure | None:
    """Each method's mean, standard deviation and range over seeds, as in GNC's Figure 2."""

    def draw(axes: Axes, runs: list[Score]) -> None:
        methods = _grouped(runs, lambda run: run.method)
        for place, group in enumerate(methods.values()):
            found = spread([_percent(run, design) for run in group])
            low, high = (found.mean + sign * (found.std or 0) for sign in (-1, 1))
            axes.plot([low, high], [place] * 2, "C0", lw=7, alpha=0.4, solid_capstyle="butt")
            axes.plot([found.min, found.max], [place] * 2, "|-", color="0.4", lw=1)
            axes.plot(found.mean, place, "ko", ms=3.5)
        axes.set_yticks(range(len(methods)), list(methods))
        axes.set(ylim=(len(methods) - 0.5, -0.5), xlabel=_metric(runs[0], design))

    height = 1.0 + 0.2 * len({score.method for score in scores})
    title = "Over seeds: the mean (dot), ± one standard deviation (bar), and the range (line)"
    return _panels(_grouped(scores, _test_set), draw, title, height)


def _against_pseudo_labels(
    scores: Sequence[Score], rounds: Sequence[RoundError], design: Design
) -> Figure | None:
    """Each run's score against the accuracy of its first pseudo-labels (GNC's Figure 4, top)."""
    first = {r[:3]: 100 * (1 - (r.error or 0)) for r in rounds if r.round == 1}

    def draw(axes: Axes, runs: list[Score]) -> None:
        for method, group in _grouped(runs, lambda run: run.method).items():
            x = [first[run.task, method, run.seed] for run in group]
            y, style = [_percent(run, design) for run in group], _style(method, design)
            axes.plot(x, y, ls="", alpha=0.8, **style)
            _trend(axes, x, y, style["color"])
        axes.set(xlabel="first pseudo-labels that are right, %", ylabel=_metric(runs[0], design))

    checked = [score for score in scores if (score.task, score.method, score.seed) in first]
    return _panels(_grouped(checked, _test_set), draw, "A point for each run, and a linear fit")


def _first_weights(weights: Sequence[RowWeight]) -> Figure | None:
    """Each row's first weight against its confidence and class share (GNC's Figure 4, bottom)."""
    factors = {"confidence": "confidence when first chosen", "class_share": "its class's share"}

    def draw(axes: Axes, panel: tuple[str, list[RowWeight]]) -> None:
        factor, rows = panel
        for right, group in _grouped(rows, lambda row: row.right).items():
            label, color, marker = _POINTS[right]
            points = [getattr(row, factor) for row in group], [row.weight for row in group]
            axes.plot(*points, marker, color=color, ms=3, alpha=0.5, label=f"{label} pseudo-label")
        _trend(axes, [getattr(row, factor) for row in rows], [row.weight for row in rows], "k")
        axes.set(xlabel=factors[factor], ylabel=f"weight in round {min(r.round for r in rows)}")

    panels = {
        (name, factor): (factor, known)
        for name, rows in _grouped(weights, lambda row: f"{row.task}: {row.method}").items()
        for factor in factors
        if (known := [row for row in rows if getattr(row, factor) is not None])
    }
    return _panels(panels, draw, "The first weights: a point for each row, and a linear fit")


def _errors_by_round(rounds: Sequence[RoundError], design: Design) -> Figure | None:
    """The share of wrong pseudo-labels in each round, by count and by weight."""

    def draw(axes: Axes, found: list[RoundError]) -> None:
        for method, group in _grouped(found, lambda r: r.method).items():
            # Stop at the shortest run: a mean over fewer and fewer seeds would show a false trend.
            last = min(runs[-1].round for runs in _grouped(group, lambda r: r.seed).values())
            shared, style = [r for r in group if r.round <= last], _style(method, design)
            _curve(axes, [(r.round, 100 * (r.error or 0)) for r in shared], style)
            if any(r.weighted_error != r.error for r in shared):
                known = (r for r in shared if r.weighted_error is not None)
                weighted = [(r.round, 100 * (r.weighted_error or 0)) for r in known]
                _curve(axes, weighted, style | {"label": f"{method}, by weight", "ls": ":"})
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set(xlabel="round", ylabel="wrong pseudo-labels, %")

    return _panels(_grouped(rounds, lambda r: r.task), draw, "The mean and the range over seeds")


def _sweeps(scores: Sequence[Score], design: Design) -> Figure | None:
    """The score against the value of each swept setting."""
    points = {name: variant.point for name, variant in design.methods.items() if variant.point}

    def draw(axes: Axes, runs: list[Score]) -> None:
        values = sorted({points[run.method].value for run in runs})
        places = [(values.index(points[r.method].value), _percent(r, design)) for r in runs]
        _curve(axes, places, {"color": "C0", "marker": "o", "ms": 4})
        axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
        axes.set(xlabel=points[runs[0].method].setting, ylabel=_metric(runs[0], design))

    panels = _grouped(scores, lambda run: f"{_test_set(run)}: {points[run.method].sweep}")
    return _panels(panels, draw, "The mean and the range over seeds")


def _panels(
    panels: Mapping[Any, T], draw: Callable[[Axes, T], None], title: str, height: float = _HEIGHT
) -> Figure | None:
    """Calls `draw` on each value of `panels`, in a grid of axes with one shared legend.

    A key of `panels` is the panel's title, or a tuple that starts with the title.
    """
    if not panels:
        return None
    columns = min(len(panels), _COLUMNS)
    rows = -(-len(panels) // columns)
    size = _WIDTH * max(columns, 2), height * rows + 0.6
    figure = Figure(size, layout="constrained")
    legend: dict[str, Artist] = {}
    for number, (key, contents) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(key if isinstance(key, str) else key[0])
        axes.locator_params("x", nbins=5)
        draw(axes, contents)
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    figure.suptitle(title)
    if legend:
        n = 2 * max(columns, 2) + 1
        figure.legend(legend.values(), legend, frameon=False, loc="outside lower center", ncols=n)
    return figure


def _curve(axes: Axes, points: Iterable[tuple[float, float]], style: dict[str, Any]) -> None:
    """Draws a line through the mean y at each x, and a band from the lowest y to the highest."""
    at = _grouped(sorted(points), lambda point: point[0])
    found = [spread([y for _, y in group]) for group in at.values()]
    lows, highs = [one.min for one in found], [one.max for one in found]
    axes.fill_between(list(at), lows, highs, color=style["color"], alpha=0.12, lw=0)
    axes.plot(list(at), [one.mean for one in found], **style)


def _trend(axes: Axes, x: Sequence[float], y: Sequence[float], color: str) -> None:
    if len(x) > 2 and min(x) < max(x):
        slope, intercept = statistics.linear_regression(x, y)
        ends = np.array([min(x), max(x)])
        axes.plot(ends, slope * ends + intercept, color=color, lw=1)


def _style(method: str, design: Design) -> dict[str, Any]:
    """A method's colour and marker, which are the same in every plot.

    Markers tell the methods apart in greyscale, and when the ten colours repeat.
    """
    number = list(design.methods).index(method)
    marker = _MARKERS[(number + number // 10) % len(_MARKERS)]
    return {"label": method, "color": f"C{number % 10}", "marker": marker, "ms": 4}


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _test_set(score: Score) -> str:
    return f"{score.task}/{score.test}"


def _percent(score: Score, design: Design) -> float:
    return 100 * getattr(score, design.tasks[score.task].metric)


def _metric(score: Score, design: Design) -> str:
    return {"accuracy": "accuracy, %", "macro_f1": "macro-F1, %"}[design.tasks[score.task].metric]
