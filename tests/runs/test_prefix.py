"""A checkpoint's prefix is applied, saved and overridden, and unknown tokens get a warning."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxst
from jaxst import cli
from jaxst.data.templates import Template
from jaxst.data.tokenizing import Wording, tokenize
from jaxst.models import load_pretrained
from jaxst.runs.pipeline import dry_run
from jaxst.store.saved_model import read_spec
from tests import toy
from tests.tiny import PROMPT

PROBES = toy.texts(toy.rows(6, seed=9))
HEAD_ONLY = {"method": "supervised", "finetune": {"steps": 0}}


@pytest.fixture(scope="module")
def e5(tmp_path_factory):
    return toy.write_model(tmp_path_factory.mktemp("models") / "e5-small-v2", "sentence")


def decoded(setup, corpus):
    return setup.pretrained.tokenizer.decode(corpus.tokens(0)[0].tolist()).replace(" ##", "")


@pytest.mark.parametrize(("given", "start"), [(None, "query : "), ("w1 ", "w1 "), ("", "")])
def test_every_text_of_a_run_gets_the_prefix(task, task_files, e5, given, start):
    setup = dry_run(task_files["config"], {"model": e5, "prefix": given, "method": "auto"})
    assert decoded(setup, setup.job.labeled.corpus) == start + task["rows"]["labeled"][0][0]
    assert decoded(setup, setup.job.pool) == start + task["rows"]["unlabeled"][0]
    assert decoded(setup, setup.job.descriptions) == start + "fruit"


def test_a_saved_model_applies_its_prefix_and_passes_it_on(task, task_files, e5, tmp_path):
    rows = task["rows"]["labeled"]
    jaxst.train(HEAD_ONLY, labeled=rows, model=e5, out=tmp_path)
    by_hand = [(f"query: {text}", label) for text, label in rows]
    plain = jaxst.train(HEAD_ONLY, labeled=by_hand, model=e5, prefix="").model
    found = jaxst.load(tmp_path).predict_proba(PROBES)
    np.testing.assert_array_equal(found, plain.predict_proba([f"query: {t}" for t in PROBES]))
    assert abs(found - plain.predict_proba(PROBES)).max() > 1e-3

    assert "`'query: '`" in (tmp_path / "model/README.md").read_text()
    assert load_pretrained(tmp_path / "model").prefix == "query: "  # As a default prompt.
    assert dry_run(task_files["config"], {"model": tmp_path / "model"}).config.prefix == "query: "
    plain.save(tmp_path / "e5-small-copy")
    assert dry_run(task_files["config"], {"model": tmp_path / "e5-small-copy"}).config.prefix == ""

    jaxst.train(HEAD_ONLY, labeled=rows, model=e5, prefix="query: ", out=tmp_path)
    with pytest.raises(jaxst.JaxstError, match="prefix = 'query: ', not ''"):
        jaxst.train(HEAD_ONLY, labeled=rows, model=e5, prefix="", out=tmp_path)


@pytest.mark.parametrize("prefix", ["w1 ", ""])
def test_the_flag_and_a_config_file_set_it_exactly(task_files, e5, tmp_path, prefix):
    words = ["--labeled", task_files["labeled"], "--method", "supervised", "--finetune.steps", "0"]
    assert (
        cli.main(["train", *words, "--model", e5, "--prefix", prefix, "--out", str(tmp_path)]) == 0
    )
    assert read_spec(tmp_path / "model").wording.prefix == prefix
    assert dry_run(tmp_path / "config.yaml").spec.wording.prefix == prefix


@pytest.mark.parametrize("truncation", ["head", "head-tail"])
def test_truncation_keeps_the_prefix_before_a_pair_or_a_template(e5, truncation):
    tokenizer, long = load_pretrained(e5).tokenizer, "rain " * 30

    def words(text, **wording):
        corpus = tokenize([text], tokenizer, Wording(10, truncation, prefix="w1 w2 w3 ", **wording))
        return tokenizer.decode(corpus.tokens(0)[0].tolist())

    assert words((long, "fog " * 30)) == "w1 w2 w3 rain rain fog fog"
    template = Template(hypothesis="{label}").completed()
    assert words(long, template=template, descriptions=("golf",)) == "w1 w2 w3 rain rain rain golf"


def test_a_run_of_the_first_release_goes_on_without_a_prefix(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    prompt = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    Path("sentence/config_sentence_transformers.json").write_text(json.dumps(prompt))
    assert dry_run("config.yaml").spec.wording.prefix == "query: "

    jaxst.train("config.yaml", out="interrupted")
    assert read_spec(Path("interrupted/model")).wording.prefix == ""
    Path("finished/model").rename("e5-small-v2")
    assert dry_run("config.yaml", {"model": "e5-small-v2"}).spec.wording.prefix == ""


def test_a_model_with_dense_modules_and_a_prompt_trains_and_loads(task, checkpoint, tmp_path):
    settings = {"method": "auto", "auto": {"batch_size": 9, "drawn_rows": 18}, "nest": None}
    model = checkpoint("modernbert-sentence-dense")
    run = jaxst.train(task["config"] | settings, **task["rows"], model=model, out=tmp_path)
    assert read_spec(tmp_path / "model").wording.prefix == PROMPT
    found = jaxst.load(tmp_path).predict_proba(PROBES)
    np.testing.assert_array_equal(found, run.model.predict_proba(PROBES))
    assert np.isfinite(found).all()


@pytest.mark.parametrize(("extra", "warns"), [(" 今天下雨了", True), ("", False)])
def test_many_unknown_tokens_get_a_warning(task, checkpoint, capsys, extra, warns):
    rows = [(text + extra, label) for text, label in task["rows"]["labeled"]]
    rows[0] = (rows[0][0] + " ☃", rows[0][1])
    jaxst.train(HEAD_ONLY, labeled=rows, model=checkpoint("sentence"))
    assert ("tokens in the labeled rows are unknown" in capsys.readouterr().err) == warns
