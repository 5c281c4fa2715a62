"""Pseudo-labels checked against the pool's own, sweeps, and what the plots draw."""

import numpy as np
import pytest
import yaml

from jaxst import JaxstError
from jaxst.data.tables import csv_lines
from jaxst.experiments import plots
from jaxst.experiments.design import read_design
from jaxst.experiments.pseudo_labels import check_run
from jaxst.experiments.results import ExperimentResults, RoundError, RowWeight
from jaxst.experiments.summaries import Score
from jaxst.methods import Plan
from jaxst.report.rounds import round_file, round_table

ACCURACIES = {"st": [0.7, 0.8, 0.9], "nest-k-10": [0.5, 0.5, 0.8], "nest-k-2": [0.4, 0.4, 0.4]}
RESULTS = ExperimentResults(
    [
        Score("toy", "test", method, seed, accuracy, 0.1, 9, 9, 9, 1.0)
        for method, runs in ACCURACIES.items()
        for seed, accuracy in enumerate(runs)
    ],
    [
        RoundError("toy", method, seed, round, 9, 0.4 - 0.1 * seed - 0.05 * round, 0.1)
        for method in ("st", "nest-k-2")
        for seed in range(3)
        for round in (1, 2, 3)[: 2 + seed]
    ],
    [
        RowWeight("toy", "st", 0, 2, 0.9, 0.8, 0.75, True),
        RowWeight("toy", "st", 0, 2, 0.2, 0.6, 0.25, False),
    ],
)


def design_of(folder, methods):
    tasks = {"toy": {"train": "train.csv", "test": "test.csv"}}
    text = yaml.safe_dump({"tasks": tasks, "methods": methods}, sort_keys=False)
    (folder / "design.yaml").write_text(text)
    return read_design(folder / "design.yaml")


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    methods = {"st": None, "nest-k": {"method": "nest", "sweep": {"nest.k": [10, 2]}}}
    return design_of(tmp_path_factory.mktemp("design"), methods)


@pytest.fixture(scope="module")
def drawn(design):
    """The points of each line, for each panel of each plot."""
    return {
        name: [[line.get_xydata() for line in axes.lines] for axes in figure.axes]
        for name, figure in plots.figures(RESULTS, design).items()
    }


def checked(folder, truth, *rounds):
    (folder / "rounds").mkdir(exist_ok=True)
    for number, (chosen, weights, confidence) in enumerate(rounds, 1):
        plan = Plan(np.array(chosen, bool), np.array([0, 0, 1, 0]), np.array(weights))
        table = round_table(plan, {"confidence": confidence}, np.arange(1, 5), ["+ok", "No"])
        (folder / round_file(number)).write_text("".join(csv_lines(table)))
    summaries = [{"round": 1}, {"round": 2, "passed": 0.4}, {"round": 3}]
    return check_run(folder, summaries[: len(rounds)], truth)


def test_errors_count_the_chosen_rows_that_have_a_label(tmp_path):
    first, second = ([1, 1, 1, 1], [1] * 4, [0.9] * 4), ([0, 1, 1, 0], [9, 0.25, 0.75, 9], [1] * 4)
    assert checked(tmp_path, ["+ok", "no", "no", None], first, second)["rounds"] == [
        {"round": 1, "chosen": 4, "error": 1 / 3, "weighted_error": 1 / 3, "passed": None},
        {"round": 2, "chosen": 2, "error": 0.5, "weighted_error": 0.25, "passed": 0.4},
    ]
    [unknown] = checked(tmp_path, [None] * 4, first)["rounds"]
    assert (unknown["error"], unknown["weighted_error"]) == (None, None)


def test_the_first_weights_come_with_the_teachers_confidence(tmp_path):
    every, truth = [1] * 4, ["+ok", "No", "No", None]
    rounds = (
        (every, every, [0.6, 0.7, 0.8, 0.9]),
        (every, [1, 0.5, 1e-7, 0.999999], every),
        (every, [0] * 4, every),
    )
    assert [tuple(row.values()) for row in checked(tmp_path, truth, *rounds)["weights"]] == [
        (2, 1, 0.6, 0.75, True),
        (2, 0.5, 0.7, 0.75, False),
        (2, 1e-7, 0.8, 0.25, True),
        (2, 0.999999, 0.9, 0.75, None),
    ]
    assert checked(tmp_path, truth, rounds[0])["weights"] == []


def test_a_sweep_is_a_method_for_each_value(design):
    assert list(design.methods) == ["st", "nest-k-10", "nest-k-2"]
    assert [design.config("toy", name).nest.k for name in design.methods] == [5, 10, 2]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ([1, 2], "one setting and a list"),
        ({"nest.k": []}, "one setting and a list"),
        ({"nest.k": [1], "nest.c": [1]}, "one setting and a list"),
        ({"nest.k": [True]}, "one setting and a list"),
        ({"nest.k": [3, 3]}, "second method named nest-3"),
        ({"nest.k": [1, 0.5]}, "methods.nest-0.5: nest.k is 0.5"),
        ({"nest.kk": [1]}, "Did you mean 'nest.k'"),
        ({"seed": [1]}, "sets seed"),
    ],
)
def test_a_bad_sweep_is_explained(tmp_path, sweep, message):
    with pytest.raises(JaxstError, match=message):
        design_of(tmp_path, {"nest": {"sweep": sweep}})


def test_the_spread_has_the_deviation_the_range_and_the_mean(design):
    uneven = [s._replace(accuracy=a) for s, a in zip(RESULTS.scores, [0.6, 0.6, 0.9], strict=False)]
    [axes] = plots.figures(ExperimentResults(uneven, [], []), design)["spread"].axes
    bar, line, dot = (line.get_xdata() for line in axes.lines)
    np.testing.assert_allclose([*bar, *line, *dot], [52.68, 87.32, 60, 90, 70], atol=0.01)


def test_accuracy_is_set_against_the_first_rounds_pseudo_labels(drawn):
    [[points, trend]] = drawn["pseudo_label_accuracy"]
    np.testing.assert_allclose(points, [[65, 70], [75, 80], [85, 90]])
    np.testing.assert_allclose(trend, points[::2])


def test_weights_are_set_against_confidence_and_class_share(drawn):
    by_confidence, by_share = drawn["first_weights"]
    np.testing.assert_allclose(by_confidence, [[[0.8, 0.9]], [[0.6, 0.2]]])
    np.testing.assert_allclose(by_share, [[[0.75, 0.9]], [[0.25, 0.2]]])


def test_curves_are_means_where_every_seed_has_a_value_and_a_sweep_is_in_order(drawn):
    [[by_row, by_weight]] = drawn["errors_by_round"]
    np.testing.assert_allclose([by_row, by_weight], [[[1, 25], [2, 20]], [[1, 10], [2, 10]]])
    np.testing.assert_allclose(drawn["sweeps"], [[[[0, 40], [1, 60]]]])


def test_a_plot_without_results_is_left_out_and_files_are_repeatable(design):
    teacher_only = ExperimentResults(RESULTS.scores[:1], [], [])
    files = plots.files(teacher_only, design)
    assert list(files) == ["plots/spread.svg", "plots/spread.pdf"]
    assert files == plots.files(teacher_only, design)
    assert plots.files(ExperimentResults([], [], []), design) == {}
