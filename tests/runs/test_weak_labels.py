"""Runs that learn from untrusted labels."""

import numpy as np
import pandas as pd
import pytest

import jaxst
from jaxst import JaxstError, cli
from jaxst.data.votes import Votes
from jaxst.evaluation.weak_labels import audit_weak_labels
from jaxst.methods.records import VoteFindings
from jaxst.runs.pipeline import dry_run
from tests import toy

CLASSES = list(toy.TOPICS)


def noisy(count, seed):
    """Rows in which every fifth weak label is wrong, and every seventh is missing."""
    rows = []
    for row, (text, label) in enumerate(toy.rows(count, seed, topical=5)):
        weak = CLASSES[CLASSES.index(label) - 1] if row % 5 == 0 else label.title() + "."
        rows.append({"id": f"r{row}", "text": text, "llm": weak if row % 7 else None, "dead": None})
    return pd.DataFrame(rows)


POOL, TRUTH = noisy(300, 1), [label for _, label in toy.rows(300, 1)]


@pytest.fixture(scope="module")
def settings(task):
    return {"model": task["config"]["model"], "log": {"progress": False}, "auto.drawn_rows": 90}


@pytest.fixture(scope="module")
def done(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weak")
    POOL.to_csv(folder / "pool.csv", index=False)
    trusted = noisy(12, 0).assign(label=[label for _, label in toy.rows(12, 0)])
    rows = {
        "unlabeled": folder / "pool.csv",
        "labeled": trusted,
        "test": toy.rows(90, 2, topical=5),
    }
    run = jaxst.train(
        settings, **rows, weak_labels="llm,dead", out=folder / "run", auto={"pool_rows": 250}
    )
    return folder / "run", run


def test_the_wrong_labels_are_listed_worst_first_with_their_ids(done):
    wrong = pd.read_csv(done[0] / "wrong_labels.csv")
    planted = {f"r{row}" for row in range(300) if row % 5 == 0 and row % 7}
    assert len(planted & set(wrong["id"])) > 0.8 * max(len(planted), len(wrong))
    assert wrong["weak_label_probability"].is_monotonic_increasing
    assert np.mean(wrong["suggested_label"] == [TRUTH[row - 1] for row in wrong["row"]]) > 0.85


def test_votes_keep_more_weight_than_pseudo_labels(settings, task_files, tmp_path):
    POOL.to_csv(tmp_path / "pool.csv", index=False)

    def c_bar(**given):
        rows = {"unlabeled": str(tmp_path / "pool.csv"), "labeled": task_files["labeled"]}
        return dry_run(settings | {"method": "auto"}, rows, given).job.method.c_bar

    assert c_bar(weak_labels="llm") == 2 * c_bar()
    assert c_bar(weak_labels="llm", auto={"c_bar": 0.5}) == 0.5


def test_the_cleaned_copy_is_better_and_reads_back_as_labels(done):
    cleaned = jaxst.data.tables.read(done[0] / "cleaned_labels.csv", labels="required")
    assert cleaned.texts() == POOL["text"].tolist()
    assert np.mean(np.array(cleaned.labels()) == TRUTH) > 0.92


def test_the_report_judges_each_source_and_compares_with_trusting_them(done):
    metrics = done[1].metrics
    llm, dead = metrics["weak_labels"]["sources"]
    assert llm["coverage"] == pytest.approx(6 / 7, abs=0.01)
    assert llm["accuracy"] == pytest.approx(0.8, abs=0.06)
    assert (llm["trusted_right"], llm["trusted_votes"]) == (8, 10)
    assert all(
        CLASSES.index(c["vote"]) == (CLASSES.index(c["class"]) - 1) % 3 for c in llm["confusions"]
    )
    assert dead["fault"] == "is blank"
    assert any("'dead' is blank" in warning for warning in metrics["warnings"])
    assert "weak labels as they are" in metrics["verdict"]["detail"]
    assert metrics["test"]["accuracy"] >= metrics["start"]["accuracy"]
    assert "learnt from untrusted labels" in (done[0] / "model" / "README.md").read_text()
    assert "Not used: it is blank" in (done[0] / "report.html").read_text()


def test_an_update_takes_corrections_from_the_list_and_keeps_every_trusted_rows_votes(
    done, tmp_path
):
    wrong = pd.read_csv(done[0] / "wrong_labels.csv", dtype={"label": object})
    wrong.loc[:9, "label"] = [TRUTH[row - 1] for row in wrong["row"][:10]]
    wrong.to_csv(tmp_path / "checked.csv", index=False)
    run = jaxst.train(update=done[0], labeled=tmp_path / "checked.csv", auto={"rounds": 0})
    llm = run.metrics["weak_labels"]["sources"][0]
    assert run.metrics["rows"]["labeled"] == 22
    assert (llm["trusted_right"], llm["trusted_votes"]) == (8, 20)


def test_the_list_reads_back_under_the_runs_columns_and_is_written_without_the_audit(
    settings, tmp_path
):
    pool = POOL.assign(body="=" + POOL["text"]).drop(columns="text")
    config = settings | {"effort": "quick", "report.audit": False, "data.text_column": "body"}
    run = jaxst.train(config, unlabeled=pool, weak_labels="llm,llm", out=tmp_path)
    options = jaxst.data.tables.ReadOptions(text_column="body")
    texts = jaxst.data.tables.read(tmp_path / "wrong_labels.csv", options).texts()
    assert texts
    assert set(texts) <= set(pool["body"])
    assert len(run.metrics["weak_labels"]["sources"]) == 1
    assert not (tmp_path / "audit.csv").exists()


def test_constant_columns_change_nothing(settings):
    pool = POOL.assign(a="fruit", b="unknown")
    alone, beside = (
        jaxst.train(settings, unlabeled=pool, weak_labels=columns, effort="quick")
        for columns in ("llm", "llm,a,b")
    )
    found = (run.model.predict_proba(POOL["text"][:20]) for run in (alone, beside))
    np.testing.assert_allclose(*found, atol=1e-4)
    assert beside.metrics["weak_labels"]["sources"][1]["fault"] == "is the same on every row"


def test_a_majority_of_one_class_does_not_stop_a_good_source(settings):
    pool = POOL.assign(a=["fruit"] * 299 + [None], b=["fruit"] * 299 + [None])
    pool.loc[299, "llm"] = "fruit"
    run = jaxst.train(settings, unlabeled=pool, weak_labels="llm,a,b", effort="quick")
    assert run.model.evaluate(toy.rows(90, 2, topical=5))["accuracy"] > 0.9


def test_a_tie_with_the_likeliest_class_is_not_a_wrong_label():
    tied, beliefs = np.tile(np.eye(2, dtype=np.uint8), (6, 1, 1)), np.tile([0.9, 0.1], (6, 1))
    votes = Votes(["a", "b"], tied[:0], tied, np.full(6, -1), [])
    found = VoteFindings(beliefs, beliefs, np.ones(2, bool))
    audit = audit_weak_labels(votes, np.zeros(0, int), found, np.arange(6), beliefs)
    assert (audit.voted.tolist(), audit.wrong.tolist()) == ([0] * 6, [])


def test_the_command_needs_no_trusted_labels(done, settings, tmp_path):
    flags = ["--weak-labels", "llm", "--effort", "quick", "--model", settings["model"]]
    words = [
        "train",
        "--unlabeled",
        str(done[0].parent / "pool.csv"),
        *flags,
        "--out",
        str(tmp_path),
    ]
    assert cli.main(words) == cli.main(words) == 0
    assert jaxst.load(tmp_path).evaluate(toy.rows(90, 2, topical=5))["accuracy"] > 0.9


@pytest.mark.parametrize("in_columns", [True, False])
def test_the_estimator_takes_weak_labels(settings, in_columns):
    config = settings | {"effort": "quick"} | ({"weak_labels": "llm"} if in_columns else {})
    estimator = jaxst.TextClassifier(classes=CLASSES, config=config)
    X = POOL[["text", "llm"]] if in_columns else POOL["text"]
    estimator.fit(X, **{} if in_columns else {"weak_labels": POOL["llm"]})
    assert len(estimator.metrics_["weak_labels"]["sources"]) == 1
    assert estimator.score(X, TRUTH) > 0.9


@pytest.mark.parametrize("form", ["argument", "column", "printed lists"])
def test_minus_one_abstains_in_the_estimator_and_votes_keep_their_type(settings, form):
    votes = [CLASSES.index(label) if row % 3 or row % 2 else -1 for row, label in enumerate(TRUTH)]
    config, X = settings | {"effort": "quick"}, POOL[["text"]]
    if form == "column":
        config, X, votes = config | {"weak_labels": "llm"}, X.assign(llm=votes), None
    elif form == "printed lists":
        votes = [str([vote, -1]) for vote in votes]
    estimator = jaxst.TextClassifier(config=config)
    assert estimator.fit(X, weak_labels=votes).classes_.tolist() == [0, 1, 2]


def test_the_estimator_refuses_votes_if_minus_one_may_be_a_class(settings):
    estimator = jaxst.TextClassifier(config=settings | {"effort": "quick"})
    with pytest.raises(JaxstError, match="'-1' may be a class"):
        estimator.fit(POOL["text"], weak_labels=[CLASSES.index(label) - 1 for label in TRUTH])


def test_the_estimator_refuses_weak_labels_if_every_row_is_trusted(settings):
    with pytest.raises(JaxstError, match="Every row has a trusted label"):
        jaxst.TextClassifier(config=settings).fit(POOL["text"], TRUTH, weak_labels=POOL["llm"])


def test_a_trusted_label_settles_its_pool_row(settings, tmp_path):
    trusted = [(POOL["text"][row], TRUTH[row]) for row in range(5, 100, 5)]
    trusted[0] = trusted[0][0], "fruit"  # The text says otherwise.
    rows = {"unlabeled": POOL, "labeled": trusted, "weak_labels": "llm"}
    jaxst.train(settings, **rows, effort="quick", out=tmp_path)
    cleaned = pd.read_csv(tmp_path / "cleaned_labels.csv").query("origin == 'trusted'")
    assert list(zip(cleaned["text"], cleaned["label"], strict=True)) == trusted
    assert set(cleaned["id"]).isdisjoint(pd.read_csv(tmp_path / "wrong_labels.csv")["id"])


def test_a_class_that_only_the_votes_have_is_learnt(settings):
    trusted = [row for row in toy.rows(12, 0, topical=5) if row[1] != "sport"]
    run = jaxst.train(settings, labeled=trusted, unlabeled=POOL, weak_labels="llm", effort="quick")
    assert run.model.evaluate(toy.rows(90, 2, topical=5))["macro_f1"] > 0.9


def test_the_votes_on_every_copy_of_a_text_count(settings):
    pool = pd.concat([POOL.assign(llm=None), POOL], ignore_index=True)[["text", "llm"]]
    run = jaxst.train(settings, unlabeled=pool, weak_labels="llm", effort="quick")
    assert run.model.evaluate(toy.rows(90, 2, topical=5))["accuracy"] > 0.9


def test_without_a_usable_source_the_held_out_baseline_is_the_labels(settings):
    rows = {"unlabeled": POOL[["text"]].assign(llm="fruit"), "labeled": toy.rows(21, 0)}
    run = jaxst.train(settings, **rows, weak_labels="llm", effort="quick")
    assert "labels only" in run.metrics["verdict"]["detail"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weak_labels": "lmm"}, "no column 'lmm' of weak labels. Did you mean 'llm'"),
        ({"method": "nest"}, "no use for --weak-labels"),
        ({"template": "sst2"}, "needs a linear head"),
        ({"finetune.steps": 5}, "fits only the head"),
        ({"weak_labels": "dead"}, "are blank or name only one class"),
        ({"classes": "fruit,sport,music"}, "'music' has no labeled rows and no usable weak labels"),
    ],
)
def test_what_cannot_work_is_refused(settings, changes, message):
    with pytest.raises(JaxstError, match=message):
        jaxst.train(
            settings, unlabeled=POOL, **{"weak_labels": "llm", "text_column": "text"} | changes
        )
