"""Runs that ask an LLM, and predictions that fall back on it."""

import itertools
import json
import shutil
import signal
import types

import numpy as np
import pandas as pd
import pytest

import jaxst
from jaxst import JaxstError, cli
from jaxst.report.llm import Asked
from jaxst.runs import asking, pipeline
from jaxst.training import passes
from tests import toy
from tests.teachers.stand_in import StandIn, completion, error, rightly, text_of, topics

CLASSES = {"fruit": "apple pear", "sport": None, "weather": None}
POOL, TEST = toy.texts(toy.rows(200, 1, topical=5)), toy.rows(60, 2, topical=5)
TRUSTED, KEY = toy.rows(9, 0, topical=5), "sk-not-a-real-key-1234"


class Stop(Exception):
    """Ends a run that has asked its LLM, since these tests need no training."""


@pytest.fixture
def no_training(monkeypatch):
    def stop(job, *_):
        raise Stop(job)

    monkeypatch.setattr(pipeline, "self_train", stop)


@pytest.fixture(scope="module")
def train(task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    rows = {
        "unlabeled": toy.write_csv(folder / "pool.csv", [[text] for text in POOL], ["text"]),
        "labeled": toy.write_csv(folder / "trusted.csv", TRUSTED),
        "test": toy.write_csv(folder / "test.csv", TEST),
    }
    usual = {"model": task["config"]["model"], "effort": "quick", "log": {"progress": False}}

    def train(server, llm=(), **settings):
        llm = {"model": "m", "base_url": server.url, "budget": 60} | dict(llm)
        return jaxst.train(usual, **rows | {"classes": CLASSES, "llm": llm} | settings)

    return train


@pytest.fixture(scope="module")
def story(train, tmp_path_factory):
    """A run whose quota ran out, which was then stopped by a signal, and at last finished."""
    seen = types.SimpleNamespace(folder=tmp_path_factory.mktemp("llm") / "run", embedded=[])
    calls, step = itertools.count(), passes.pass_step

    def respond(request):
        if (call := next(calls)) == 20:
            return error(429, f"{KEY} is spent", code="insufficient_quota")
        if call == 35:
            signal.raise_signal(signal.SIGTERM)
        return completion("No idea.") if text_of(request) in POOL[::20] else rightly(request)

    def counting(model, batch, *others):
        seen.embedded.append(int(np.sum(np.asarray(batch.index) >= 0)))
        return step(model, batch, *others)

    with StandIn(respond) as seen.server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", KEY)
        with pytest.raises(JaxstError, match="quota is spent") as seen.failure:
            train(seen.server, out=seen.folder)
        with pytest.raises(KeyboardInterrupt, match="same command"):
            train(seen.server, out=seen.folder)
        seen.paid_when_stopped = len(seen.server.paid)
        patch.setattr(passes, "pass_step", counting)
        seen.run = train(seen.server, {"concurrency": 3}, out=seen.folder)
    return seen


def test_a_run_that_was_stopped_twice_pays_once_for_each_row(story):
    paid, figures = story.server.paid, story.run.metrics["llm"]
    assert story.paid_when_stopped < len(set(paid)) == len(paid) == figures["calls"] == 60
    assert figures["no_class"] == len(set(paid) & set(POOL[::20])) == 60 - figures["answered"] > 0
    assert (figures["input_tokens"], figures["output_tokens"]) == (60 * 50, 60 * 5)
    assert story.run.metrics["test"]["accuracy"] > 0.9


def test_it_asks_what_an_unbroken_run_asks(story, train, server, no_training, capsys):
    server.respond = lambda r: completion("No idea.") if text_of(r) in POOL[::20] else rightly(r)
    with pytest.raises(Stop):
        train(server, test=None)
    assert sorted(server.paid) == sorted(story.server.paid)
    assert f"at {server.url}, on this machine: at most 60 calls" in capsys.readouterr().err


def test_trusted_rows_are_examples_or_measure_the_llm_and_test_rows_stay(story):
    shown = {m["content"] for r in story.server.requests for m in r["messages"][1:-1:2]}
    measured = set(story.server.paid) - set(POOL)
    assert (len(shown), len(measured)) == (3, 6)
    assert shown | measured == set(toy.texts(TRUSTED))
    figures = story.run.metrics["llm"]
    assert figures["trusted_right"] == figures["trusted_answers"] == 6


def test_no_text_is_embedded_twice(story):
    assert sum(story.embedded) == len(POOL) + len(TRUSTED) + len(TEST) + len(CLASSES)


def test_the_key_is_sent_and_not_kept(story):
    assert {request["key"] for request in story.server.requests} == {f"Bearer {KEY}"}
    files = [file for file in story.folder.rglob("*") if file.is_file()]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]
    assert KEY not in str(story.failure.value)


def test_the_report_has_the_calls_the_curve_and_the_thresholds(story):
    figures, page = story.run.metrics["llm"], (story.folder / "report.html").read_text()
    assert [point["calls"] for point in figures["curve"]] == [6, 16, 26, 36, 46, 56, 60]
    assert figures["accuracy"]["value"] > 0.9
    assert figures["cascade"][0]["accuracy"] == story.run.metrics["test"]["accuracy"]
    for words in (
        "60 calls of a budget of 60",
        "3,000 tokens in",
        "Accuracy against",
        "sent to the",
    ):
        assert words in page


def test_an_update_keeps_the_answers_and_sends_only_with_llm(story, server, tmp_path, no_training):
    earlier = shutil.copytree(story.folder, tmp_path / "earlier")
    config = earlier / "config.yaml"
    config.write_text(config.read_text().replace(story.server.url, server.url))
    with pytest.raises(Stop) as stopped:
        jaxst.train(update=earlier, out=tmp_path / "a", llm={"budget": 70})
    assert not server.requests
    assert stopped.value.args[0].votes.sum() == story.run.metrics["llm"]["answered"]
    llm = {"model": "m", "budget": 70, "base_url": server.url}
    for _ in range(2):
        with pytest.raises(Stop):
            jaxst.train(update=earlier, out=tmp_path / "b", llm=llm)
    assert len(server.paid) == len(set(server.paid) - set(story.server.paid)) == 10


@pytest.mark.parametrize("stop_early", [True, False])
def test_the_asking_stops_once_answers_change_nothing(train, server, no_training, stop_early):
    with pytest.raises(Stop):
        train(server, {"budget": 118, "stop_early": stop_early})
    assert 100 <= len(server.paid) < 118 if stop_early else len(server.paid) == 118


def test_class_names_and_a_none_class_are_enough(train, server):
    strays = [" ".join(toy.FILLERS[i : i + 6]) for i in range(34)]
    run = train(server, labeled=None, test=None, unlabeled=POOL + strays, none_class="other")
    assert np.mean(np.array(run.model.predict(strays)) == "other") > 0.8
    assert run.model.evaluate(TEST)["accuracy"] > 0.85
    assert run.metrics["llm"]["scored_on"] == "estimate"
    assert run.metrics["llm"]["cascade"][0]["accuracy"] > 0.8


def test_several_labels_work_without_trusted_rows(train, server):
    rows = {"unlabeled": toy.texts(toy.tagged(200, 1)), "test": toy.tagged(60, 2), "labeled": None}
    run = train(server, **rows, multi_label=True)
    assert run.metrics["test"]["micro_f1"] > 0.75
    assert run.metrics["llm"]["curve"][-1]["score"] > 0.75


def test_answers_no_better_than_chance_are_set_aside(train, server, no_training, monkeypatch):
    made = []
    monkeypatch.setattr(asking, "Asked", lambda *fields: made.append(fields) or Asked(*fields))
    server.respond = lambda request: completion("fruit")
    with pytest.raises(Stop) as stopped:
        train(server, labeled=None, teacher={"model": None})
    job = stopped.value.args[0]
    assert job.votes is None
    assert job.teacher
    assert Asked(*made[0]).estimate is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"llm": {"model": None}}, "Name it with --llm"),
        ({"method": "nest", "effort": "normal"}, "no use for --llm"),
        ({"labeled": None, "test": None, "classes": None}, "There are no classes"),
        ({"model": "/no/such/folder"}, "no/such/folder"),
    ],
)
def test_a_mistake_is_refused_before_any_call(train, server, settings, message):
    with pytest.raises(JaxstError, match=message):
        train(server, **settings)
    assert not server.requests


def test_a_wrong_key_or_address_stops_before_the_pool_is_embedded(train, server, monkeypatch):
    monkeypatch.setattr(asking, "_embedded", lambda *_: pytest.fail("It embedded the pool."))
    server.models = error(401, "Incorrect API key")
    with pytest.raises(JaxstError, match="did not accept the key"):
        train(server)
    assert not server.requests
    server.die()
    with pytest.raises(JaxstError, match="Cannot connect"):
        train(server)


def test_the_command_takes_the_flags(task_files, server, tmp_path, no_training):
    flags = ["--llm", "m", "--llm.base_url", server.url, "--llm.budget", "11", "--method", "auto"]
    with pytest.raises(Stop):
        cli.main(["train", task_files["config"], *flags, "--finetune.steps=0", f"--out={tmp_path}"])
    assert len(server.paid) == 11


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_predict_sends_only_unsure_rows_and_says_who_answered(
    story, server, tmp_path, capsys, name
):
    mixed = [f"apple tennis {word}" for word in toy.FILLERS[:6]]
    texts, out = [*mixed, "", *toy.texts(TEST[:20])], tmp_path / name
    file = toy.write_csv(tmp_path / "new.csv", list(enumerate(texts)), ["id", "text"])
    confidence = np.max(story.run.model.predict_proba(texts), axis=1)
    order, least = np.argsort(confidence), np.sort(confidence)[5:7].mean()
    reader = {".csv": pd.read_csv, ".parquet": pd.read_parquet}.get(out.suffix)

    def predict(budget):
        flags = ["--llm", "m", "--llm.base-url", server.url, f"--llm.budget={budget}"]
        cli.main(
            [
                "predict",
                str(story.folder),
                file,
                f"--out={out}",
                f"--min-confidence={least}",
                *flags,
            ]
        )
        return reader(out) if reader else pd.read_json(out, lines=True)

    found = predict(4).fillna({"answered_by": ""})
    assert found["answered_by"][order].tolist() == ["llm"] * 4 + [""] * 2 + ["model"] * 20 + [""]
    assert "left 2 rows without a label" in capsys.readouterr().err
    found = predict(10)
    assert sorted(server.paid) == sorted(texts[row] for row in order[:6])
    assert found["label"][order[:6]].tolist() == [topics(texts[row])[0] for row in order[:6]]
    assert server.requests[0]["messages"][:-1] == story.server.requests[0]["messages"][:-1]
    if name == "out.jsonl":
        rows = list(map(json.loads, out.read_text().splitlines()))
        rows[order[0]]["label"] = "weather"
        out.write_text(edited := "".join(json.dumps(row) + "\n" for row in rows))
        predict(10)
        assert out.read_text() == edited


@pytest.mark.parametrize(
    ("flags", "message"), [(["--llm", "m"], "Give that too"), ([], "Name it with --llm")]
)
def test_predict_refuses_half_a_cascade(story, task_files, server, capsys, flags, message):
    words = ["predict", str(story.folder), task_files["test"], "--llm.base_url", server.url]
    assert cli.main([*words, *flags])
    assert message in capsys.readouterr().err
