"""The default method from end to end, on tiny models."""

import csv
import json

import chex
import jax
import numpy as np
import optax
import pytest

import jaxst
from jaxst import JaxstError, cli, config, labeler
from jaxst.data import tables
from jaxst.engine import folds, trainer
from jaxst.methods import Auto
from jaxst.models import load_pretrained
from jaxst.runs.pipeline import dry_run
from tests import toy
from tests.resuming import assert_unbroken, interrupt

PROBES = toy.texts(toy.rows(12, seed=9))
SETTINGS = {"method": "auto", "auto.batch_size": 9, "auto.drawn_rows": 60, "finetune.steps": None}
FINE_TUNED = {"finetune.steps": 6}


def train(task, **changes):
    return jaxst.train(task["config"], **(task["rows"] | SETTINGS | changes))


def table(file):
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


@pytest.fixture(scope="module")
def done(task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("auto") / "run"
    return folder, train(task, out=folder)


def test_auto_is_the_default_and_learns(done, task):
    metrics = done[1].metrics
    assert config.parse({}).method == metrics["method"] == "auto"
    assert metrics["rounds"][0]["steps"] == 0
    assert [summary["chosen"] for summary in metrics["rounds"][1:]] == [0, 60]
    assert sum(metrics["class_prior"].values()) == pytest.approx(1, abs=1e-4)
    assert "stopped" not in metrics
    # The shared task's pool of 101 rows is too small to add anything to its labels.
    larger = train(task, unlabeled=toy.texts(toy.rows(600, seed=1))).metrics
    assert larger["test"]["accuracy"] - 0.1 > larger["start"]["accuracy"] > 0.7


def test_the_saved_model_is_a_little_surer_than_the_held_out_estimate(done, task):
    estimate = done[1].metrics["findings"]["held_out_accuracy"]
    sure = done[1].model.predict_proba(toy.texts(toy.rows(600, seed=7))).max(axis=1).mean()
    target = estimate / (estimate + 0.85 * (1 - estimate))
    on_pool = done[1].model.predict_proba(task["rows"]["unlabeled"]).max(axis=1).mean()
    assert on_pool == pytest.approx(target, abs=0.01)
    # A head on only 101 rows is surer of those than of new ones.
    assert target - 0.06 < sure < target


def test_test_rows_never_influence_the_model(done, task, tmp_path):
    run = train(task, test=None, out=tmp_path)
    np.testing.assert_array_equal(toy.weights(tmp_path), toy.weights(done[0]))
    assert run.metrics["verdict"]["basis"] == "held_out"
    assert "too few labels to tell" in run.metrics["verdict"]["headline"]


@pytest.fixture(scope="module")
def fine_tuned(task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fine-tuned")
    return folder, train(task, **FINE_TUNED, out=folder)


def test_a_fine_tuned_start_is_validated_by_its_folds(fine_tuned):
    metrics = fine_tuned[1].metrics
    assert (metrics["rounds"][0]["steps"], metrics["findings"]["calibrated"]) == (3 * 6, True)
    assert metrics["test"]["accuracy"] >= metrics["start"]["accuracy"] > 0.7


@pytest.mark.parametrize("step", [6, 8, 20], ids=["between folds", "in a fold", "in the round"])
def test_an_interrupted_fine_tuned_run_ends_bit_for_bit(fine_tuned, task, tmp_path, step):
    interrupt(task["config"], tmp_path, step, **task["rows"], **SETTINGS | FINE_TUNED)
    train(task, **FINE_TUNED, out=tmp_path)
    assert_unbroken(tmp_path, fine_tuned[0], resumed_from=step)


def test_each_fold_trains_without_its_rows_and_the_start_is_their_mean(
    task, task_files, monkeypatch
):
    trained_on, starts, models = [], [], []
    step, added = trainer.train_step, folds.FoldAverage.added

    def spy_step(state, base, batches, *args):
        trained_on.append(np.asarray(batches["labeled"].index).ravel())
        starts.append(jax.tree.map(np.array, state.params))
        return step(state, base, batches, *args)

    def spy_added(soup, fold, params, *args):
        models.append(np.array(params["layer_0"]["attention"]["query"]["kernel"]))
        return added(soup, fold, params, *args)

    monkeypatch.setattr(trainer, "train_step", spy_step)
    monkeypatch.setattr(folds.FoldAverage, "added", spy_added)
    settings = {"method": "supervised", "finetune": {"folds": 3}, **FINE_TUNED}
    run = train(task, **settings, test=None)
    unseen = [set(range(21)) - set(np.ravel(trained_on[6 * f : 6 * f + 6])) for f in range(3)]
    assert sorted(row for rows in unseen for row in rows) == list(range(21))
    # A fold's rows must not reach its model through an earlier fold, or through the first head.
    chex.assert_trees_all_equal(*(start["layer_0"] for start in starts[::6]))
    heads = [start["head"]["kernel"] for start in starts[::6]]
    assert min(np.abs(heads[f] - heads[f - 1]).max() for f in range(3)) > 1e-3
    job = dry_run(task_files["config"], settings).job
    assert unseen == [set(np.flatnonzero(job.folds == fold)) for fold in range(3)]
    soup = run.model._predictor.saved.pretrained.params["layer_0"]["attention"]["query"]["kernel"]
    np.testing.assert_allclose(soup, np.mean(models, axis=0), atol=1e-6)
    assert np.abs(models[0] - models[1]).max() > 1e-4


def test_every_fold_can_train_on_every_class():
    labels = np.repeat([0, 1, 2, 3], [1, 2, 2, 7])
    assigned = folds.assign_folds(labels, 3, jax.random.key(0))
    assert assigned[0] == -1
    assert all(set(labels[assigned != fold]) == {0, 1, 2, 3} for fold in range(3))


def test_the_guard_undoes_a_round_that_wrecks_the_model(task, tmp_path):
    reckless = {"optimizer": {"learning_rate": 30.0}, "finetune.learning_rate": 1e-3}
    run = train(task, **reckless, out=tmp_path)
    assert "after round 1" in run.metrics["stopped"]
    assert run.metrics["stopped"] in (tmp_path / "report.html").read_text()
    before = train(task, **reckless, auto={"rounds": 0})
    np.testing.assert_array_equal(*(r.model.predict_proba(PROBES) for r in (run, before)))
    unguarded = train(task, **reckless, auto={"guard": False}).metrics
    assert "stopped" not in unguarded
    assert unguarded["test"]["accuracy"] < run.metrics["test"]["accuracy"] - 0.2


def test_the_guard_keeps_the_start_if_pseudo_labels_would_do_harm(task, monkeypatch):
    gather = labeler.gather_evidence
    monkeypatch.setattr(
        labeler, "gather_evidence", lambda n, c, y, **k: gather(n, 0 * c, (y + 1) % 3, **k)
    )
    metrics = train(task).metrics
    assert "worse than a plain head" in metrics["stopped"]
    assert (metrics["verdict"]["answer"], len(metrics["rounds"])) == ("kept_start", 1)
    assert metrics["test"]["accuracy"] == metrics["start"]["accuracy"]


def test_the_audit_has_every_pool_row_under_the_saved_model(task, tmp_path):
    run = train(task, auto={"pool_rows": 80}, out=tmp_path)
    rows, pool = table(tmp_path / "audit.csv"), task["rows"]["unlabeled"]
    assert [row["text"] for row in rows] == pool
    assert [row["pseudo_label"] for row in rows] == run.model.predict(pool)
    confidence = [float(row["confidence"]) for row in rows]
    np.testing.assert_allclose(confidence, run.model.predict_proba(pool).max(axis=1), atol=2e-4)
    assert sum(row["score"] != "" for row in rows) == 80
    chosen = [row for row in rows if row["round"] == "2"]
    assert len(chosen) == 0.7 * 80
    assert all(0 < float(row["weight"]) <= 1 for row in chosen)
    assert np.mean([row["trained_as"] == row["pseudo_label"] for row in chosen]) > 0.9
    for row in rows:
        nearest = [task["rows"]["labeled"][int(n) - 1] for n in row["nearest_rows"].split()]
        assert row["nearest_text"] == nearest[0][0]
        assert row["nearest_labels"] == " | ".join(label for _, label in nearest)
    assert np.mean([row["nearest_labels"].startswith(row["pseudo_label"]) for row in rows]) > 0.6


def test_a_planted_wrong_label_is_the_first_suspect(task, tmp_path):
    labeled = toy.rows(21, 0, topical=7)
    labeled[4] = (labeled[4][0], "weather")
    labeled = [(" ", "fruit"), ("rain fog", None), *labeled]
    train(task, labeled=labeled, auto={"rounds": 0}, test=None, out=tmp_path)
    worst = table(tmp_path / "suspect_labels.csv")[0]
    assert (worst["row"], worst["label"], worst["suggested_label"]) == ("7", "weather", "sport")
    assert [row["row"] for row in table(tmp_path / "audit.csv")[:3]] == ["2", "1", "2"]


def test_label_next_can_be_filled_in_and_passed_back(task, tmp_path):
    header = ["body", "kind"]
    files = {
        "labeled": toy.write_csv(tmp_path / "few.csv", task["rows"]["labeled"], header),
        "unlabeled": toy.write_csv(tmp_path / "pool.csv", toy.rows(101, 1), header),
        "data": {"text_column": "body", "label_column": "kind"},
    }
    train(task, **files, test=None, report={"label_next": 6}, out=tmp_path / "run")
    rows, truth = table(tmp_path / "run" / "label_next.csv"), dict(toy.rows(101, 1))
    audit = table(tmp_path / "run" / "audit.csv")
    sure = {row["text"]: float(row["confidence"]) for row in audit}
    assert [row["model_guess"] in toy.TOPICS for row in rows[:6]] == [0, 1, 1, 1, 0, 1]
    assert max(sure[row["body"]] for row in rows[1:4]) < np.quantile(list(sure.values()), 0.25)
    for row in rows[:4]:
        row["kind"] = truth[row["body"]]
    filled = toy.write_csv(tmp_path / "filled.csv", [r.values() for r in rows], rows[0].keys())
    again = dry_run(task["config"], files, {"labeled": filled})
    assert again.job.task.labeled == 21 + 4


def test_cells_that_look_like_formulas_come_back_as_they_were(tmp_path):
    rows = [("@bob hi", "+1"), ("- bad", "-2"), ("'tis so", "=x")]
    lines = tables.csv_lines([("text", "label", tables.GUESS_COLUMN), *((*r, "") for r in rows)])
    (tmp_path / "next.csv").write_text("".join(lines))
    assert [row["text"] for row in table(tmp_path / "next.csv")[:2]] == ["'@bob hi", "'- bad"]
    read = tables.read(tmp_path / "next.csv")
    assert read.texts() == toy.texts(rows)
    assert not any("'" in label for label in read.labels())


def test_a_model_that_may_know_the_labels_holds_none_out(done, task, capsys):
    metrics = train(task, model=done[0] / "model", test=None, log={"progress": True}).metrics
    assert (metrics["verdict"]["answer"], metrics["findings"]["calibrated"]) == ("unknown", False)
    assert "No labeled rows are held out" in capsys.readouterr().err


def test_a_prior_far_from_the_models_view_is_questioned(task, capsys):
    train(
        task,
        class_prior="fruit=90,sport=5,weather=5",
        auto={"guard": False},
        log={"progress": True},
    )
    assert "only if the prior is right" in capsys.readouterr().err


def test_each_rounds_rows_can_be_written_under_their_numbers_in_the_file(task, finished, tmp_path):
    assert not (finished[0] / "rounds").exists()
    rows = task["rows"] | {"unlabeled": ["", *task["rows"]["unlabeled"]]}
    train(task | {"rows": rows}, auto={"pool_rows": 80}, report={"rounds": True}, out=tmp_path)
    on_labels, file = sorted((tmp_path / "rounds").iterdir())
    assert not table(on_labels)
    audited = [row for row in table(tmp_path / "audit.csv") if row["round"]]
    assert [(row["row"], row["pseudo_label"]) for row in table(file)] == [
        (row["row"], row["trained_as"]) for row in audited
    ]
    weights = ([float(row["weight"]) for row in rows] for rows in (table(file), audited))
    np.testing.assert_allclose(*weights, atol=1e-4)


def test_the_audit_can_be_left_out(task, tmp_path):
    train(task, auto={"rounds": 0}, report={"audit": False}, out=tmp_path)
    assert {file.name for file in tmp_path.glob("*.csv")} == {"suspect_labels.csv"}


def test_the_student_starts_from_the_encoder_as_it_came(task):
    def encoder(**settings):
        still = {"optimizer.learning_rate": 1e-12, "finetune.learning_rate": 1e-3, "test": None}
        return train(
            task, **still, **FINE_TUNED, **settings
        ).model._predictor.saved.pretrained.params["layer_0"]

    origin = load_pretrained(task["config"]["model"]).params["layer_0"]
    chex.assert_trees_all_close(encoder(), origin, atol=1e-6)
    assert optax.tree.norm(optax.tree.sub(encoder(auto={"restart": False}), origin)) > 0.01


@pytest.mark.parametrize("step", [2, 17], ids=["on the labels", "on the pool"])
def test_an_interrupted_run_ends_bit_for_bit(done, task, tmp_path, step):
    interrupt(task["config"], tmp_path, step, **task["rows"], **SETTINGS)
    train(task, out=tmp_path)
    assert_unbroken(tmp_path, done[0], resumed_from=step)
    for name in ("audit.csv", "suspect_labels.csv"):
        assert (tmp_path / name).read_text() == (done[0] / name).read_text()


def test_single_words_count_as_evidence(task):
    def accuracy(**options):
        rows = {"labeled": toy.rows(60, 0, topical=1), "test": toy.rows(300, 2, topical=1)}
        rows["unlabeled"] = toy.texts(toy.rows(300, 1, topical=1))
        quick = {"effort": "quick", "auto": options}
        quick |= {"auto.refinements": 0, "auto.smoothing": 0}
        return train(task, **rows, **quick).metrics["findings"]["held_out_accuracy"]

    assert accuracy() > accuracy(words=False) + 0.05


def test_more_rounds_report_their_agreement(task):
    rounds = train(task, auto={"rounds": 2}).metrics["rounds"]
    assert len(rounds) == 4
    assert rounds[3]["agreement"] > 0.8


@pytest.mark.parametrize(("labeled", "pool"), [(3, 1), (4, 2), (6, 101)])
def test_the_smallest_tasks_give_a_model_and_claim_nothing(task, tmp_path, labeled, pool):
    rows = {"labeled": toy.rows(labeled, 0), "unlabeled": ["rain fog golf"] * pool, "test": None}
    run = train(task, **rows, out=tmp_path)
    assert np.isfinite(run.model.predict_proba(PROBES)).all()
    assert run.metrics["verdict"]["answer"] in ("unknown", "unclear", "kept_start")
    assert run.metrics["findings"]["calibrated"] is False


def test_batch_sizes_reach_the_steps():
    sizes = Auto(batch_size=5, labeled_batch_size=2).batch_sizes(jaxst.methods.Task(2, 9, 9))
    assert sizes == {"drawn": 5, "labeled": 2}


@pytest.mark.parametrize(
    ("prior", "shares"),
    [
        ("Uniform", (1 / 3,) * 3),
        ("weather=1, Fruit=7,sport=2", (0.7, 0.2, 0.1)),
        ({"fruit": 0.5, "sport": 0.25, "weather": 0.25}, (0.5, 0.25, 0.25)),
    ],
)
def test_a_prior_reaches_the_method_in_the_order_of_the_classes(task_files, prior, shares):
    setup = dry_run(task_files["config"], SETTINGS, {"class_prior": prior})
    assert setup.job.task.prior == pytest.approx(shares)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"class_prior": "equal"}, "should be 'uniform', or a share"),
        ({"class_prior": "fruit=0,sport=1,weather=1"}, "a share above 0"),
        ({"class_prior": "fruit=1,fruit=2"}, "names a class twice"),
        ({"class_prior": "fruits=1,sport=1,weather=1"}, "Did you mean 'fruit'"),
        ({"class_prior": "fruit=1,sport=1"}, "no share for 'weather'"),
        ({"class_prior": "uniform", "method": "nest"}, "no use for --class-prior"),
    ],
)
def test_a_bad_prior_is_refused_before_the_model_loads(task, changes, message):
    with pytest.raises(JaxstError, match=message):
        train(task, **changes, model="missing")


def test_abstaining_trades_answers_for_accuracy(done, task_files, capsys):
    model, rows = done[1].model, toy.rows(200, 5, topical=1)
    confidence = model.predict_proba(toy.texts(rows)).max(axis=1)
    bar = float(np.median(confidence))
    answers = model.predict(toy.texts(rows), min_confidence=bar)
    assert [answer is None for answer in answers] == (confidence < bar).tolist()
    scores = model.evaluate(rows, min_confidence=bar)
    assert scores["answered"] == 0.5
    assert scores["answered_accuracy"] > scores["accuracy"]

    words = [str(done[0]), task_files["test"], "--min-confidence"]
    assert cli.main(["predict", *words, "1"]) == 0
    assert {json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()} == {None}
    assert cli.main(["evaluate", *words, "1"]) == 0
    assert json.loads(capsys.readouterr().out)["answered_accuracy"] is None
    assert cli.main(["predict", *words, "80"]) == 2
    assert "from 0 to 1" in capsys.readouterr().err
