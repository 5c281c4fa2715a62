"""`jaxst experiment`, on a tiny entailment teacher. Every run here has the same shapes."""

import contextlib
import csv
import dataclasses
import functools
import io
import json
import shutil
import signal
import statistics
import sys
import types

import filelock
import pytest
import yaml

import jaxst
from jaxst import JaxstError, api, cli, config
from jaxst.data import paraphrases
from jaxst.experiments import rendering, running
from jaxst.experiments.cells import task_cells
from jaxst.experiments.design import read_design
from jaxst.experiments.folder import ExperimentFolder
from jaxst.experiments.task_data import read_task
from jaxst.runs import pipeline
from jaxst.task.inputs import read_inputs
from jaxst.training.step import train_step
from tests import toy


def command(folder, design, *flags):
    (folder / "design.yaml").write_text(yaml.safe_dump(design, sort_keys=False))
    words = ["experiment", folder / "design.yaml", "--out", folder / "out", *flags]
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        return cli.main(list(map(str, words))), out.getvalue(), err.getvalue()


def table(folder, name):
    return list(csv.DictReader((folder / "out" / name).read_text().splitlines()))


def results(folder):
    cells = folder / "out" / "cells"
    return {
        file.parent.relative_to(cells).as_posix(): json.loads(file.read_text())["result"]
        for file in sorted(cells.rglob("cell.json"))
    }


def with_task(design, **changes):
    return design | {"tasks": {"toy": design["tasks"]["toy"] | changes}}


@pytest.fixture(scope="module")
def design(tmp_path_factory, checkpoint):
    folder = tmp_path_factory.mktemp("rows")

    def write(name, count, seed):
        rows = [(" ".join(text.split()[:4]), label) for text, label in toy.rows(count, seed)]
        return toy.write_csv(folder / f"{name}.csv", rows, ["words", "kind"])

    task = {
        "train": write("train", 60, 0),
        "test": {"dev": write("dev", 30, 1), "hard_set": write("hard", 17, 2)},
        "pool": 8,
        "test_rows": 20,
        "settings": {"data": {"text_column": "words", "label_column": "kind"}, "st.epochs": 2},
    }
    settings = {
        "model": checkpoint("bert-nli"),
        "optimizer.learning_rate": 0.01,
        "compute.packing": False,
        "st": {"epochs": 9, "rounds": 9},
        "log.progress": False,
    }
    methods = {"zero-shot": None, "twice": {"method": "st", "st.rounds": 2}}
    return {"seeds": 2, "settings": settings, "tasks": {"toy": task}, "methods": methods}


@pytest.fixture(scope="module")
def first(tmp_path_factory, design):
    """The folder, and what each of two workers printed and left. The second keeps its models."""
    folder = tmp_path_factory.mktemp("experiment")
    steps = []
    for flags in (["--worker", "0/2"], ["--worker", "1/2", "--keep-models"]):
        status, out, err = command(folder, design, *flags)
        assert status == 0, err
        steps.append(
            {"out": out, "cells": [*results(folder)], "compiled": train_step._cache_size()}
        )
    return folder, steps


@pytest.fixture
def copy(first, tmp_path):
    shutil.copytree(first[0] / "out", tmp_path / "out")
    return tmp_path


@pytest.fixture
def no_models(monkeypatch):
    monkeypatch.setattr(pipeline, "load_pretrained", lambda *_: pytest.fail("A model was loaded."))


def test_workers_share_the_cells_and_later_seeds_reuse_the_compiled_step(first):
    one, two = first[1]
    assert one["cells"] == ["toy/twice/seed-0", "toy/zero-shot/seed-0"]
    assert "2 of 4 runs" in one["out"]
    assert "4 of 4 runs" in two["out"]
    assert two["compiled"] == one["compiled"] > 0


def test_test_rows_are_scored_in_the_precision_of_the_settings(first, design, tmp_path):
    settings = design["settings"] | {"compute.dtype": "bfloat16"}
    changes = {"seeds": 1, "settings": settings, "methods": {"zero-shot": None}}
    assert command(tmp_path, design | changes)[0] == 0
    rough, exact = (
        results(folder)["toy/zero-shot/seed-0"]["tests"]["dev"]["calibration_error"]
        for folder in (tmp_path, first[0])
    )
    assert 1e-6 < abs(rough - exact) < 0.1


def test_only_the_models_asked_for_are_kept_and_they_score_as_reported(first, design):
    cells = first[0] / "out" / "cells"
    assert [path.parts[-3] for path in cells.rglob("model")] == ["seed-1", "seed-1"]
    assert not list(cells.rglob("checkpoints"))
    run = cells / "toy/twice/seed-1/run"
    used = config.parse(run / "config.yaml")
    assert (used.seed, used.st.rounds, used.st.epochs) == (1, 2, 2)
    reported = results(first[0])["toy/twice/seed-1"]
    assert reported["rows"] == {"labeled": 0, "unlabeled": 8}
    assert reported["tests"]["dev"]["rows"] == 20
    hard = design["tasks"]["toy"]["test"]["hard_set"]
    assert reported["tests"]["hard_set"] == jaxst.load(run).evaluate(hard)


def test_a_run_warns_only_of_settings_that_were_not_meant_for_another_method(design, tmp_path):
    methods = design["methods"] | {"misplaced": {"method": "gnc", "st.rounds": 4}}
    design = design | {"settings": design["settings"] | {"nest.k": 3}, "methods": methods}
    (tmp_path / "design.yaml").write_text(yaml.safe_dump(design))
    read = read_design(tmp_path / "design.yaml")
    data = read_task(read.tasks["toy"], read.read_options("toy"), print)
    idle = {c.method: {*config.idle_sections(c.config)} for c in task_cells(read, "toy", data)}
    assert idle == {"zero-shot": {"nest"}, "twice": {"nest"}, "misplaced": {"nest", "st"}}


def test_pseudo_labels_are_checked_against_the_pools_own(first, design):
    task = read_design(first[0] / "design.yaml")
    data = read_task(task.tasks["toy"], task.read_options("toy"), print)
    truth = dict(zip(data.train.texts(), data.train.labels(), strict=True))
    pool = data.split(1, pool_labels=False).pool.texts()
    teacher = jaxst.load(first[0] / "out/cells/toy/zero-shot/seed-1/run")
    wrong = [truth[text] != label for text, label in zip(pool, teacher.predict(pool), strict=True)]
    rounds = [row for row in table(first[0], "rounds.csv") if row["seed"] == "1"]
    assert [(row["method"], row["round"]) for row in rounds] == [("twice", "1"), ("twice", "2")]
    assert 0 < float(rounds[0]["error"]) == statistics.mean(wrong) < 1


@pytest.mark.usefixtures("no_models")
def test_plots_are_drawn_on_request_from_the_finished_cells(copy, design, monkeypatch):
    assert not (copy / "out/plots").exists()
    assert command(copy, design, "--plots")[0] == 0
    drawn = {file.stem: file.read_text("utf-8") for file in (copy / "out/plots").glob("*.svg")}
    assert drawn.keys() == {"spread", "pseudo_label_accuracy", "errors_by_round"}
    assert "toy/hard_set" in drawn["spread"]
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in command(copy, design, "--plots")[2]


def test_the_tables_agree_with_the_runs(first):
    folder, steps = first
    runs = [row for row in table(folder, "runs.csv") if row["test"] == "hard_set"]
    teacher, student = (
        [float(row["accuracy"]) for row in runs if row["method"] == method]
        for method in ("zero-shot", "twice")
    )
    summaries = {(r["test"], r["method"], r["metric"]): r for r in table(folder, "summary.csv")}
    summary, mean = summaries["hard_set", "twice", "accuracy"], statistics.mean(student)
    assert float(summary["mean"]) == mean
    assert float(summary["difference"]) == pytest.approx(mean - teacher[0])
    markdown = (folder / "out" / "tables.md").read_text("utf-8")
    assert markdown == steps[1]["out"]
    assert (
        f"| twice | 0 | 8 | 2 | {100 * mean:.1f} |"
        in markdown.partition("toy/hard_set: accuracy")[2]
    )
    latex = (folder / "out" / "tables.tex").read_text("ascii")
    assert (
        f"twice & 0 & 8 & 2 & {100 * mean:.1f} &"
        in latex.partition(r"toy/hard\_set: accuracy in \%")[2]
    )
    assert latex.count(r"\resizebox") == latex.count(r"\end{tabular}}") == latex.count("caption")


@pytest.mark.usefixtures("no_models")
def test_a_finished_experiment_is_left_alone_but_its_tables_follow_the_config(copy, first, design):
    before = toy.snapshot(copy / "out")
    assert command(copy, design)[:2] == (0, first[1][1]["out"])
    assert toy.snapshot(copy / "out") == before
    out = command(copy, with_task(design, metric="macro_f1") | {"baseline": "twice"})[1]
    f1 = results(copy)["toy/zero-shot/seed-0"]["tests"]["dev"]["macro_f1"]
    assert {row["baseline"] for row in table(copy, "summary.csv")} == {"twice"}
    assert f"| zero-shot | {100 * f1:.1f} ± 0.0 |" in out


@pytest.mark.usefixtures("no_models")
def test_the_teacher_is_scored_once_for_all_seeds_and_pool_sizes(copy, design):
    wider = with_task(design, pool=30) | {"methods": ["zero-shot"], "seeds": [0, 5]}
    assert command(copy, wider)[0] == 0
    found = results(copy)
    assert found["toy/zero-shot/seed-5"]["same_as"] == "toy/zero-shot/seed-0"
    assert found["toy/zero-shot/seed-5"]["tests"] == found["toy/zero-shot/seed-1"]["tests"]


@pytest.mark.usefixtures("no_models")
def test_tables_stay_current_at_a_cost_that_grows_only_with_the_cells(copy, design, monkeypatch):
    """On a made-up clock, a cell takes a second and the tables a millisecond for each score."""
    now, shown, files, run_cell = 0.0, {}, rendering.files, running._run_cell

    def slow_files(results, design):
        nonlocal now
        now += len(results.scores) / 1000
        return files(results, design)

    def slow_cell(cell, *others):
        nonlocal now
        shown[cell.seed] = len({row["seed"] for row in table(copy, "runs.csv")})
        if cell.seed == 99:
            raise KeyboardInterrupt
        now += 1
        run_cell(cell, *others)

    monkeypatch.setattr(running, "time", types.SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(rendering, "files", slow_files)
    monkeypatch.setattr(running, "_run_cell", slow_cell)
    assert command(copy, design | {"methods": ["zero-shot"], "seeds": 100})[0] == 130
    # 97 cells ran. Writing the tables after each would have taken another 10 seconds.
    assert now - 97 < 2.5
    assert all(0.9 * finished <= rows <= finished for finished, rows in shown.items())
    assert shown[99] < 99
    assert "99 of 100 runs" in (copy / "out/tables.md").read_text("utf-8")


def test_an_interrupted_cell_goes_on_from_its_checkpoint(copy, first, design, monkeypatch):
    def stop(event):
        if (event["event"], event["round"]) == ("round", 1):
            assert not list(cell.glob("run/checkpoints/[0-9]*"))
            signal.raise_signal(signal.SIGINT)

    cell = copy / "out/cells/toy/twice/seed-1"
    shutil.rmtree(cell)
    with monkeypatch.context() as patch:
        patch.setattr(api, "train", functools.partial(api.train, callback=stop))
        assert command(copy, design)[0] == 130
    assert "pool = 8, not 9" in command(copy, with_task(design, pool=9) | {"seeds": [1]})[2]
    with filelock.FileLock(cell / ".lock"):
        assert "Another process" in command(copy, design)[2]
    assert command(copy, design, "--keep-models")[0] == 0
    assert json.loads((cell / "run/metrics.json").read_text())["resumed_from_step"] == 2
    assert results(copy)["toy/twice/seed-1"]["seconds"] is None
    unbroken = first[0] / "out/cells/toy/twice/seed-1/run"
    assert (toy.weights(cell / "run") == toy.weights(unbroken)).all()


def test_a_later_seed_takes_its_defaults_from_the_first(copy, first, design, change_defaults):
    cell = copy / "out/cells/toy/twice/seed-1"
    shutil.rmtree(cell)
    change_defaults({"st.batch_size": 3, "optimizer.weight_decay": 0.5})
    assert command(copy, design, "--keep-models")[0] == 0
    original = first[0] / "out/cells/toy/twice/seed-1/run"
    assert (toy.weights(cell / "run") == toy.weights(original)).all()


def test_pool_labels_reach_only_the_method_that_asks(copy, design):
    common = {"method": "supervised", "finetune.steps": 0}
    methods = {"few": common, "bound": common | {"pool_labels": True}}
    assert command(copy, with_task(design, per_class=2) | {"methods": methods, "seeds": 1})[0] == 0
    counts = {row["method"]: row["labeled_rows"] for row in table(copy, "runs.csv")}
    assert counts == {"few": "6", "bound": "14"}


def test_a_failed_cell_holds_up_no_other(copy, design):
    methods = {"strict": {"method": "st", "st.threshold": 0.9999}, "later": {"method": "zero-shot"}}
    status, out, err = command(copy, design | {"methods": methods})
    assert (status, "2 of 4 runs" in out) == (2, True)
    assert "2 of the cells did not finish" in err
    assert "toy/strict/seed-0: No pseudo-label is above" in err


@pytest.mark.usefixtures("no_models")
def test_tasks_may_name_their_methods_and_methods_their_baseline(copy, design):
    methods = design["methods"] | {"zero-shot": {"baseline": "twice"}, "nest": None}
    named = with_task(design, methods=["zero-shot", "twice"]) | {"methods": methods, "seeds": 3}
    status, out, _ = command(copy, named, "--tables-only")
    assert (status, "4 of 6 runs" in out) == (0, True)
    rows = {row["method"]: row for row in table(copy, "summary.csv")}
    assert [row["baseline"] for row in rows.values()] == ["twice", "zero-shot"]
    assert float(rows["zero-shot"]["difference"]) == -float(rows["twice"]["difference"]) != 0


def identities(folder, design):
    (folder / "design.yaml").write_text(yaml.safe_dump(design, sort_keys=False))
    read = read_design(folder / "design.yaml")
    data = read_task(read.tasks["toy"], read.read_options("toy"), print)
    return list(task_cells(read, "toy", data)), data


def test_a_changed_mapping_model_or_method_file_is_another_cell(tmp_path, design):
    model, file = shutil.copytree(design["settings"]["model"], tmp_path / "m"), tmp_path / "own.py"
    file.write_text("from jaxst.methods import Gnc as Own\n")
    folder = ExperimentFolder(str(tmp_path / "out"))

    def cell(**settings):
        methods = {"a": {"method": f"{file}:Own", "model": str(model), **settings}}
        return identities(tmp_path, design | {"methods": methods})[0][0]

    def refused(message, before, after):
        with folder.claimed(before):
            folder.record(before, {"seconds": 1})
        assert folder.result(before)
        with pytest.raises(JaxstError, match=message):
            folder.result(after)

    prior = dict.fromkeys(toy.TOPICS, 1)
    refused("class_prior", cell(method="auto"), cell(method="auto", class_prior=prior))
    refused("method_options", cell(method_options={"alpha": 1}), usual := cell())
    file.write_text("from jaxst.methods import Gnc as Own  # Edited.\n")
    refused("the method's file", usual, usual := cell())
    toy.write_model(model, "bert-nli", seed=1)
    refused("the model's folder", usual, cell())


def test_paraphrases_reach_the_runs_and_near_repeats_are_told_of(tmp_path, design, capsys):
    rows = [(f"{text} ", f"{text.upper()} ", label) for text, label in toy.rows(30, 5)]
    train = toy.write_csv(tmp_path / "train.csv", rows, ["text", "again", "label"])
    test = toy.write_csv(tmp_path / "test.csv", toy.rows(2, 5))
    settings = {"data.paraphrase_column": "again"}
    changed = with_task(design, train=train, test=test, per_class=1, settings=settings)
    [cell, _], data = identities(tmp_path, changed | {"methods": ["uda"]})
    assert "2 texts differ from a test text only in spacing" in capsys.readouterr().out
    labeled, pool, _ = data.split(0, pool_labels=False)
    read = read_inputs(pool.table, labeled.table, None, cell.config.data).pool
    assert list(paraphrases.preferred(read, read.texts())) == [t.upper() for t in pool.texts()]


def test_a_cell_that_failed_at_once_takes_corrected_settings(tmp_path, design):
    teacher = design | {"methods": ["zero-shot"], "seeds": 1}
    status, _, err = command(
        tmp_path, teacher | {"methods": {"zero-shot": {"data.max_length": 9999}}}
    )
    assert (status, "toy/zero-shot/seed-0: --max-length" in err) == (2, True)
    assert command(tmp_path, teacher)[0] == 0


@pytest.mark.usefixtures("no_models")
def test_a_folder_with_other_contents_is_refused_and_left_alone(copy, design):
    task = design["tasks"]["toy"]
    before = toy.snapshot(copy / "out")
    for changed, message in [
        (design | {"methods": {"st": None, "twice": {"method": "st"}}}, "st.rounds = 2, not 9"),
        (with_task(design, test_rows=19), "other test rows"),
        (with_task(design, train=task["test"]["dev"]), "pool is empty"),
        (with_task(design, per_class=1), "per_class = 0, not 1"),
    ]:
        status, _, err = command(copy, changed)
        assert (status, message in err) == (2, True), err
    other = toy.write_csv(copy / "other.csv", toy.rows(30, 8), ["words", "kind"])
    assert "other training rows" in command(copy, with_task(design, train=other))[2]
    assert toy.snapshot(copy / "out") == before

    marker = copy / "out" / "experiment.json"
    for text, message in [('{"format": 3}', "newer jaxst"), ("{", "damaged")]:
        marker.write_text(text)
        assert message in command(copy, design)[2]
    marker.unlink()
    assert "not a jaxst experiment" in command(copy, design)[2]


@pytest.mark.usefixtures("no_models")
@pytest.mark.parametrize(
    ("top", "task", "message"),
    [
        ({"seed": 3}, {}, "Did you mean 'seeds'"),
        ({"seeds": 0}, {}, "count from 1"),
        ({"seeds": [1, 1]}, {}, "each once"),
        ({"baseline": "twise"}, {}, "Did you mean 'twice'"),
        ({"methods": ["st", "gcn"]}, {}, "methods.gcn: method is 'gcn'"),
        ({"methods": ["st", "nest"]}, {}, "toy/nest: The method nest needs labeled rows"),
        ({"methods": {"a/b": {"method": "st"}}}, {}, "has the name 'a/b'"),
        ({"methods": {"st": {"st.epoch": 1}}}, {}, "Did you mean 'st.epochs'"),
        ({"methods": {"st": {"seed": 1}}}, {}, "sets seed"),
        ({"methods": {"st": {"data.text_column": "kind"}}}, {}, "same rows"),
        ({"methods": {"st": {"template": "rte", "classes": [*toy.TOPICS]}}}, {}, "single texts"),
        ({"methods": {"st": {"classes": ["fruit", "sport"]}}}, {}, "the label 'weather'"),
        ({"settings": {"report.audit": True}}, {}, "sets report.audit"),
        ({}, {"settings": {"report": {"label_next": 5}}}, "toy.settings sets report"),
        ({"settings": {"compute.distributed": True}}, {}, "--worker"),
        ({"methods": {"st": {"baseline": "ts"}}}, {}, "The baseline 'ts'"),
        ({}, {"methods": ["twise"]}, "Did you mean 'twice'"),
        ({}, {"per_clas": 3}, "Did you mean 'tasks.toy.per_class'"),
        ({}, {"test": {}}, "tasks.toy.test is empty"),
        ({}, {"test": "missing.csv"}, "tasks.toy: missing.csv: no such file"),
    ],
)
def test_mistakes_are_found_before_any_model_loads(tmp_path, design, top, task, message):
    status, _, err = command(tmp_path, with_task(design, **task) | top)
    assert (status, message in err) == (2, True), err
    assert not (tmp_path / "out").exists()


def test_missing_keys_and_bad_flags_are_explained(tmp_path, design):
    assert "tasks.toy.train is missing" in command(tmp_path, design | {"tasks": {"toy": {}}})[2]
    assert "0/2 and 1/2" in command(tmp_path, design, "--worker", "2/2")[2]


def test_the_papers_configs_are_valid_and_documented(pytestconfig):
    configs = pytestconfig.rootpath / "configs"
    designs = [*configs.glob("papers/*.yaml"), *configs.glob("small/*.yaml")]
    teachers = [*configs.glob("*/pretraining/*.yaml")]
    docs = (pytestconfig.rootpath / "docs" / "papers.md").read_text("utf-8")
    models = {
        str(read.config(task, method).model)
        for read in map(read_design, designs)
        for task in read.tasks
        for method in read.methods_of(task)
    }
    local = {model for model in models if model.startswith("runs/")}
    assert local == {config.parse(file).out + "/model" for file in teachers} != set()
    assert [file.name for file in designs + teachers if file.name not in docs] == []


def test_a_folder_from_before_the_cleaning_keeps_its_rows(tmp_path, design, monkeypatch):
    rows = [(f"<p>{text}</p>", f"**{label}**") for text, label in toy.rows(40, 0)]
    train = toy.write_csv(tmp_path / "train.csv", rows[:30], ["words", "kind"])
    test = toy.write_csv(tmp_path / "test.csv", rows[30:], ["words", "kind"])
    design = with_task(design, train=train, test=test) | {"methods": {"zero-shot": None}}
    ran = []

    def begin(cell, cells, data, folder, keep_model):
        ran.append((cell.config.data.clean, data.train.texts()[0], [*cell.config.classes]))
        identity = {key: value for key, value in cell.identity.items() if key != "data.clean"}
        folder.record(dataclasses.replace(cell, identity=identity, given={}), None)
        folder.run_path(cell).mkdir(exist_ok=True)
        (folder.run_path(cell) / "run.json").touch()

    monkeypatch.setattr(running, "_run_cell", begin)
    uncleaned = design | {"settings": design["settings"] | {"data.clean": False}, "seeds": 1}
    for config_file in (uncleaned, design):
        status, _, err = command(tmp_path, config_file)
        assert status == 0, err
    assert ran == [(False, rows[0][0], ["**fruit**", "**sport**", "**weather**"])] * 3
