"""The live model, and `jaxst discover`, on the toy task."""

import json

import numpy as np
import pandas as pd
import pytest

import jaxst
from jaxst import cli
from jaxst.data import tables
from jaxst.session import learner, learning
from jaxst.training import passes
from tests import toy

ROWS = toy.rows(101, 1, topical=6)
TRUTH = [label for _, label in ROWS]


def answer(session, count):
    found = session.suggest(count)
    session.label({one["row"]: TRUTH[one["row"]] for one in found})
    return found


def share_right(answers):
    return np.mean([a == b for a, b in zip(answers, TRUTH, strict=True)])


def test_from_no_classes_to_a_trained_model_and_an_update(open_session, tmp_path, monkeypatch):
    session = open_session()
    with pytest.raises(jaxst.JaxstError, match="no model yet"):
        session.answers()
    asked = answer(session, 12)
    assert [one["is_random"] for one in asked] == [True, False, False, False] * 3
    assert set(session.classes) == set(toy.TOPICS)
    assert session.estimate()["accuracy"] is None
    asked += answer(session, 18) + answer(session, 18)
    assert len({one["row"] for one in asked}) == 48
    found, right = session.estimate(), share_right(session.answers())
    assert right > 0.9
    assert found["low"] < right <= found["high"]
    assert sum(c["sampled"] for c in found["classes"]) == found["random"] >= 12
    assert found["history"] == [(48, found["accuracy"], found["low"], found["high"])]

    wrong = next(row for row in range(101) if TRUTH[row] == "fruit" and row not in session.labels)
    session.label({wrong: "sport"})
    assert {"row": wrong, "likelier": "fruit"} in session.estimate()["suspects"]
    session.undo()

    # The names are new to the run's encoder, but the pool is not.
    embedded, run_pass = [], passes.run_pass
    monkeypatch.setattr(passes, "run_pass", lambda *a, **k: embedded.append(k) or run_pass(*a, **k))
    run = session.train(effort="quick", log={"progress": False})
    assert sum(len(k["texts"]) for k in embedded if "cache" not in k and "texts" in k) <= 3
    assert run.metrics["rows"] == {"labeled": 48, "unlabeled": 53}
    assert f"from {found['random']} " in run.metrics["summary"][0]
    answer(session, 4)
    session.rename("fruit", "food")
    later = jaxst.train(update=session.folder / "runs/1", out=tmp_path / "later")
    assert later.metrics["rows"]["labeled"] == 52
    assert set(later.model.classes) == {"food", "sport", "weather"}


def test_rows_beyond_the_working_set_are_answered_by_a_head(open_session, monkeypatch):
    monkeypatch.setattr(learner, "WORKING_ROWS", 60)
    monkeypatch.setattr(learner, "_MOST_LABELS", 21)
    session = open_session()
    session.label({row: TRUTH[row] for row in range(40)})
    assert share_right(session.answers()) > 0.85
    model = session.learner.model
    assert (len(model.rows), len(model.task.labeled)) == (60, 21)
    assert model.task.masks.sum(axis=0).min() >= 5


def test_several_labels_are_learnt(open_session, monkeypatch):
    monkeypatch.setattr(learner, "WORKING_ROWS", 80)
    texts, truth = zip(*toy.tagged(101, 1), strict=True)
    session = open_session(list(texts), classes=list(toy.TOPICS), multi_label=True)
    for count in (40, 20):
        session.label({one["row"]: truth[one["row"]] for one in session.suggest(count)})
    is_right = [a == b for a, b in zip(session.answers(), truth, strict=True)]
    assert np.delete(is_right, list(session.labels)).mean() > 0.6
    assert session.estimate()["accuracy"] > 0.6


def test_search_and_groups(open_session):
    session = open_session()
    rows = [row for row, (text, _) in enumerate(ROWS) if "apple" in text and "pear" in text]
    assert [one["row"] for one in session.search("PEAR apple")] == rows
    assert session.search(" ") == []
    near = session.search("rain snow wind fog hail frost", 5, by="meaning")
    assert {TRUTH[one["row"]] for one in near} == {"weather"}
    session.label({0: "fruit"})
    groups = session.groups(3)
    assert sorted(row for group in groups for row in group["rows"]) == list(range(1, 101))
    for group in groups:
        assert group["words"][0] in toy.TOPICS[TRUTH[group["rows"][0]]]


@pytest.mark.parametrize(("is_late_news", "has_plateaued"), [(False, True), (True, False)])
def test_more_labels_have_stopped_helping_if_the_later_half_changed_nothing(
    is_late_news, has_plateaued
):
    truth = np.arange(240) % 3
    width = 32  # That of the toy model, for which the labeler is compiled already.
    points = np.eye(width)[truth] + np.random.default_rng(0).normal(0, 0.1, (240, width))
    geometry = learning.prepare(points, [np.array([1])] * 240)
    labeled = np.argsort(truth[:120], kind="stable") if is_late_news else np.arange(120)
    masks = truth[labeled, None] == np.arange(3)
    task = learning.Task(np.zeros((3, width)), labeled, masks, np.ones(120, bool))
    steps = learning.assess(geometry, task, learning.fit(geometry, task))
    assert (learning.finished(steps).gain < 0.03) == has_plateaued


def test_discover_writes_each_rows_group_and_keeps_an_edited_file(checkpoint, tmp_path, capsys):
    texts = [*toy.texts(ROWS), "", ROWS[0][0]]
    pool = toy.write_csv(tmp_path / "pool.csv", enumerate(texts), ["id", "text"])
    out = tmp_path / "groups.csv"
    command = ["discover", pool, "--model", checkpoint("sentence"), "--out", str(out)]
    assert cli.main([*command, "--groups", "3"]) == 0
    said, found = capsys.readouterr().out, pd.read_csv(out, keep_default_na=False)
    assert found["text"].tolist() == texts
    assert found["group"].tolist()[101:] == ["", found["group"][0]]
    assert pd.crosstab(found["group"][:101], np.array(TRUTH)).max().sum() > 90
    assert all(
        f"{name}: {size} texts" in said for name, size in found["group"].value_counts()[:3].items()
    )
    labels = tables.read(out, tables.ReadOptions(label_column="group")).label_counts()
    assert set(labels) == set(said.split("--classes ")[1].strip("'\n").split(","))

    before = out.read_bytes()
    assert cli.main(command) == cli.main([*command, "--force", "--groups", "0"]) == 2
    assert out.read_bytes() == before
    assert cli.main([*command, "--force"]) == 0
    assert pd.read_csv(out)["group"].nunique() > 3


@pytest.mark.parametrize("flag", ["--labeled", "--run"])
def test_discover_groups_only_what_fits_no_class(flag, task, tmp_path):
    known = [row for row in toy.rows(45, 3, topical=6) if row[1] != "weather"]
    pool = toy.write_csv(tmp_path / "pool.csv", [[text] for text, _ in ROWS], ["text"])
    source, model = toy.write_csv(tmp_path / "few.csv", known), task["config"]["model"]
    if flag == "--run":
        settings = {"model": model, "effort": "quick", "log": {"progress": False}}
        jaxst.train(settings, labeled=source, unlabeled=pool, out=(source := tmp_path / "run"))
    out = tmp_path / "groups.jsonl"
    assert cli.main(["discover", pool, flag, str(source), "--model", model, "--out", str(out)]) == 0
    is_grouped = np.array(
        [bool(json.loads(line)["group"]) for line in out.read_text().splitlines()]
    )
    is_new = np.array(TRUTH) == "weather"
    assert is_grouped[is_new].mean() > 0.6
    assert is_grouped[~is_new].mean() < 0.2
