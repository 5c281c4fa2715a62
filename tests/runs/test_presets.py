"""The effort, the language and the hardware set a new run's defaults."""

import json

import chex
import numpy as np
import pytest

import jaxst
from jaxst import JaxstError
from jaxst.data import tables
from jaxst.models import load_pretrained
from jaxst.runs import forecast
from jaxst.runs.pipeline import dry_run
from jaxst.task import heads
from jaxst.task.language import foreign_rows
from jaxst.training import passes
from tests import toy

PROBES = toy.texts(toy.rows(12, seed=9))


@pytest.fixture(scope="module")
def settings(task_files, checkpoint):
    files = {role: task_files[role] for role in ("labeled", "unlabeled", "test")}
    return files | {"model": checkpoint("sentence", 2), "log": {"progress": False}}


@pytest.fixture
def embedded(monkeypatch):
    """Counts the texts that go through the encoder without gradients."""
    counts, step = [], passes.pass_step

    def spy(model, batch, *args):
        counts.append(int((np.asarray(batch.index) >= 0).sum()))
        return step(model, batch, *args)

    monkeypatch.setattr(passes, "pass_step", spy)
    return counts


def changed_layers(run, settings):
    before = load_pretrained(settings["model"]).params
    after = run.model._predictor.saved.pretrained.params
    kernels = (
        [p[f"layer_{i}"]["attention"]["query"]["kernel"] for i in (0, 1)] for p in (before, after)
    )
    return [bool(np.any(old != new)) for old, new in zip(*kernels, strict=True)]


@pytest.mark.parametrize(
    ("effort", "rounds", "changed"),
    [("quick", 0, [False, False]), ("normal", 2, [False, True]), ("thorough", 3, [True, True])],
)
def test_the_effort_sets_the_rounds_and_the_layers_that_learn(settings, effort, rounds, changed):
    run = jaxst.train(settings, effort=effort)
    assert (len(run.metrics["rounds"]) - 1, changed_layers(run, settings)) == (rounds, changed)
    assert run.metrics["rounds"][0]["steps"] == 0


@pytest.mark.parametrize("method", ["auto", "supervised"])
def test_quick_takes_no_step_with_any_encoder(settings, checkpoint, method):
    run = jaxst.train(settings, model=checkpoint("bert"), method=method, effort="quick")
    assert run.metrics["steps"] == 0


def test_quick_embeds_each_row_once_and_a_later_run_none(settings, embedded, tmp_path):
    first = jaxst.train(settings, effort="quick", out=tmp_path)
    assert sum(embedded) == 21 + 101 + 59 + 3
    embedded.clear()
    again = jaxst.train(settings, effort="quick", embeddings_from=tmp_path)
    assert not embedded
    chex.assert_trees_all_equal(*(run.model.predict_proba(PROBES) for run in (first, again)))

    other = toy.write_model(tmp_path / "other", "sentence", layers=2, seed=1)
    jaxst.train(settings, effort="quick", embeddings_from=tmp_path, model=other)
    assert sum(embedded) == 21 + 101 + 59 + 3
    (tmp_path / "embeddings.npz").write_bytes(b"PK")
    with pytest.raises(JaxstError, match=r"embeddings\.npz is damaged"):
        jaxst.train(settings, embeddings_from=tmp_path)


def test_a_users_setting_overrides_the_effort_and_a_run_keeps_its_effort(settings, tmp_path):
    assert dry_run(settings, {"effort": "thorough", "auto.rounds": 1}).config.auto.rounds == 1
    first = jaxst.train(settings, effort="quick", out=tmp_path)
    assert jaxst.train(settings, effort="quick", out=tmp_path).metrics == first.metrics
    with pytest.raises(JaxstError, match="effort = 'quick', not 'normal'"):
        jaxst.train(settings, out=tmp_path)
    with pytest.raises(JaxstError, match="nest has no effort 'quick'"):
        jaxst.train(settings, method="nest", effort="quick")


def test_the_expected_time_is_printed_and_grows_with_the_effort(settings, capsys):
    jaxst.train(settings, effort="quick", log={"progress": True})
    assert "At --effort quick, expect about" in capsys.readouterr().err
    setups = (dry_run(settings, {"effort": effort}) for effort in ("quick", "normal", "thorough"))
    quick, normal, thorough = (forecast.expected_seconds(s, s.job.method, 1e4) for s in setups)
    assert 2 * quick < normal < thorough


def test_long_texts_come_in_smaller_batches_unless_they_are_cut(settings, tmp_path):
    (tmp_path / "long.txt").write_text("".join(f"{'rain fog ' * 100}{row}\n" for row in range(40)))
    settings = settings | {"unlabeled": tmp_path / "long.txt"}
    whole, cut = (dry_run(settings, {"data.max_length": n}).config.auto for n in (None, 64))
    assert (whole.batch_size, whole.drawn_rows) == (cut.batch_size // 2, cut.drawn_rows // 2)


def test_accelerators_use_more_of_a_large_pool_unless_the_user_says(settings):
    def sizes(accelerators, **given):
        auto = dry_run(settings, {"auto": given}, accelerators=accelerators).config.auto
        return auto.pool_rows, auto.drawn_rows, auto.batch_size

    assert sizes(1) == sizes(0) == (6000, 1200, 24)
    settings = settings | {"unlabeled": settings["unlabeled"] + ".txt"}
    with open(settings["unlabeled"], "w") as file:
        file.writelines(f"rain {row}\n" for row in range(30_000))
    assert sizes(0) == (6000, 1200, 24)
    assert sizes(1) == (24_000, 4800, 96)
    assert sizes(8, batch_size=10) == (30_000, 6000, 10)


@pytest.mark.parametrize(
    ("text", "is_english"),
    [
        ("My card was charged twice", True),
        ("Meine Karte wurde zweimal belastet", False),
        ("我的卡被扣了两次款", False),
    ],
)
def test_other_languages_get_the_multilingual_model(
    checkpoint, monkeypatch, tmp_path, text, is_english
):
    monkeypatch.setattr(heads, "SENTENCE_MODEL", checkpoint("sentence"))
    monkeypatch.setattr(heads, "MULTILINGUAL_MODEL", checkpoint("sentence", 2))
    rows = {"labeled": toy.rows(6, 0), "unlabeled": [f"{text} {n}" for n in range(5)]}
    for _ in range(2):  # The second call reopens the run.
        run = jaxst.train(**rows, effort="quick", out=tmp_path, log={"progress": False})
    resolved = json.loads((tmp_path / "run.json").read_text())["resolved"]
    assert resolved["model"] == checkpoint("sentence", 1 if is_english else 2)
    assert (resolved["teacher.model"] is None) != is_english
    assert any("multilingual" in note for note in run.metrics["warnings"][:1]) != is_english


ENGLISH = "The committee met on Tuesday, and agreed to publish its report on the railways. " * 3


@pytest.mark.parametrize(
    ("texts", "share"),
    [
        (["股市收跌"] * 7 + [ENGLISH] * 3, 0.7),
        ([ENGLISH, "Wo ist mein Paket geblieben?"] * 2000, 0.5),
        (["где мой заказ", "Olvidé la contraseña", *[ENGLISH] * 18] * 2, 0.1),
        (["股市收跌", *[ENGLISH] * 5] * 2, 0),
        (["ok", "refund", "cancel order", "set alarm", "SKU-7919 XJ1", "404"] * 5, 0),
    ],
)
def test_foreign_rows_are_counted_whatever_their_length_and_order(texts, share):
    assert foreign_rows(tables.read(texts)).share == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize(
    ("foreign", "labeled", "multilingual"),
    [(2, "rain", False), (10, "rain", True), (0, "下雨了", True)],
)
def test_a_minority_of_foreign_rows_gets_the_multilingual_model(
    checkpoint, monkeypatch, tmp_path, foreign, labeled, multilingual
):
    monkeypatch.setattr(heads, "SENTENCE_MODEL", checkpoint("sentence"))
    monkeypatch.setattr(heads, "MULTILINGUAL_MODEL", checkpoint("sentence", 2))
    pool = [[f"{'股市收跌' if row < foreign else ENGLISH} {row}"] for row in range(100)]
    few = [(f"{labeled} {row}", "ab"[row % 2]) for row in range(6)]
    files = {
        "unlabeled": toy.write_csv(tmp_path / "pool.csv", pool, ["text"]),
        "labeled": toy.write_csv(tmp_path / "few.csv", few),
    }
    assert dry_run(files).config.model == checkpoint("sentence", 1 + multilingual)
