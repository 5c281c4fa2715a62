"""Long texts, read in windows."""

import json

import jax
import numpy as np
import pytest

import jaxst
from jaxst import JaxstError
from jaxst.data import windows
from jaxst.data.tokenizing import Wording, tokenize
from jaxst.features import Encoder
from jaxst.models import load_pretrained
from jaxst.runs.pipeline import dry_run
from jaxst.training import passes, whole_texts
from jaxst.training.compute import ComputeConfig
from jaxst.training.seen import outputs
from tests import toy
from tests.resuming import interrupt


def decided_last(count, seed):
    rng = np.random.default_rng(seed)
    topical = (
        (" ".join(rng.choice(words, 10)), name) for name, words in [*toy.TOPICS.items()] * count
    )
    return [(" ".join([*rng.choice(toy.FILLERS, 24), end]), name) for end, name in topical]


@pytest.fixture(scope="module")
def settings(task):
    return {"model": task["config"]["model"], "log": {"progress": False}, "data.max_length": 16}


def test_windows_find_a_deciding_sentence_that_comes_last(settings, tmp_path):
    test = decided_last(30, 2)
    rows = {
        "labeled": decided_last(10, 0),
        "unlabeled": toy.texts(decided_last(30, 1)),
        "test": test,
    }
    cut = jaxst.train(settings, **rows, effort="quick")
    whole = jaxst.train(
        settings, **rows, data={"windows": 3}, auto={"drawn_rows": 48}, out=tmp_path
    )
    assert whole.metrics["test"]["accuracy"] > 0.9 > 0.5 > cut.metrics["test"]["accuracy"]
    assert (cut.metrics["truncated"]["test"], whole.metrics["truncated"]["test"]) == (1, 0)
    answers = jaxst.load(tmp_path).predict(toy.texts(test))
    assert (
        np.mean(np.array(answers) == [label for _, label in test])
        == whole.metrics["test"]["accuracy"]
    )
    for call in (lambda: cut.model.evaluate(test), lambda: cut.model.predict(toy.texts(test))):
        with pytest.warns(UserWarning, match="90 of 90 rows are truncated to 16 tokens"):
            call()


def test_by_default_a_text_is_read_to_its_end(task):
    def rows(count, seed):
        return [("w1 w2 " * 70 + text, label) for text, label in decided_last(count, seed)]

    given = {"labeled": rows(10, 0), "unlabeled": toy.texts(rows(20, 1)), "test": rows(20, 2)}
    usual = {"model": task["config"]["model"], "effort": "quick", "log": {"progress": False}}
    metrics = jaxst.train(usual, **given).metrics
    assert (metrics["truncated"]["test"], metrics["warnings"]) == (0, [])
    assert metrics["test"]["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({}, (128, 16)),
        ({"windows": 2}, (128, 2)),
        ({"max_length": 20}, (20, 1)),
        ({"truncation": "head-tail"}, (128, 1)),
    ],
)
def test_saying_where_to_cut_turns_the_windows_off(task_files, data, expected):
    wording = dry_run(task_files["config"], {"data": data}).spec.wording
    assert (wording.max_length, wording.windows) == expected


@pytest.mark.parametrize(
    ("long_texts", "limit", "length"), [(5, 512, 128), (20, 512, 512), (20, 300, 300), (0, 64, 64)]
)
def test_a_window_holds_most_of_the_texts(long_texts, limit, length):
    assert windows.window_length(np.repeat([30, 400], [100, long_texts]), limit) == length


@pytest.mark.parametrize(
    ("words", "overlap", "spans", "is_cut"),
    [
        (3, True, [(0, 3)], False),
        (9, True, [(0, 6), (1, 7), (3, 9)], False),
        (3, False, [(0, 3)], False),
        (9, False, [(0, 5), (4, 9)], False),
        (18, False, [(0, 6), (6, 12), (12, 18)], False),
        (20, False, [(0, 6), (7, 13), (14, 20)], True),
    ],
)
def test_windows_are_evenly_spaced_from_the_first_word_to_the_last(
    settings, words, overlap, spans, is_cut
):
    tokenizer, text = load_pretrained(settings["model"]).tokenizer, " ".join(toy.FILLERS[:words])
    corpus = tokenize(["w1", text], tokenizer, Wording(8, windows=3, overlap=overlap))
    read = corpus.tokens(1)[0].reshape(corpus.windows[1], -1).tolist()
    assert [tokenizer.decode(ids).split() for ids in read] == [toy.FILLERS[a:b] for a, b in spans]
    assert (corpus.truncated, corpus.costs[0]) == (is_cut, 3)


@pytest.mark.parametrize("wait", [1, 256])
def test_a_pass_measures_the_mean_of_a_texts_windows(settings, wait, monkeypatch):
    monkeypatch.setattr(whole_texts, "_BATCHES_TO_WAIT", wait)
    encoder, parts = Encoder(settings["model"]), ["rain fog w1 w2", "golf w3 judo w4", "w5 w6"]
    tokenizer, compute = encoder.pretrained.tokenizer, ComputeConfig(pass_tokens=1, packing=False)
    wording = Wording(6, windows=4, overlap=False)

    def measured(texts):
        def measure(seen):
            found = {"row": seen.index, "largest": seen.embeddings.max(axis=1)}
            return outputs(seen) | found | {"sampled": seen.sampled_logits.swapaxes(0, 1)}

        corpus, key = tokenize(texts, tokenizer, wording), jax.random.key(0)
        return passes.run_pass(encoder.model, corpus, measure, compute, dropout_passes=2, key=key)

    alone, whole = measured(parts), measured([parts[2], " ".join(parts[:2]), parts[2]])
    mean = alone["embeddings"][:2].mean(axis=0)
    np.testing.assert_allclose(whole["embeddings"][:2], [alone["embeddings"][2], mean], atol=1e-5)
    assert whole["largest"][1] == pytest.approx(mean.max(), abs=1e-5)
    assert (whole["row"].tolist(), whole["sampled"].shape) == ([0, 1, 2], (3, 2, 2))


def test_a_saved_model_is_cut_on_request_and_keeps_its_windows_otherwise(finished, task_files):
    def windows_with(**data):
        given = {"model": str(finished[0] / "model"), "data": data}
        return dry_run(task_files["config"], given).spec.wording.windows

    assert (windows_with(), windows_with(max_length=9), windows_with(truncation="head")) == (
        16,
        1,
        1,
    )


def test_a_run_from_before_the_setting_resumes_with_overlapping_windows(task, tmp_path):
    given = task["rows"] | {"data": {"max_length": 8, "windows": 3}}
    interrupt(task["config"], tmp_path, 2, **given)
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["resolved"].pop("data.overlap") is False
    (tmp_path / "run.json").write_text(json.dumps(record))
    jaxst.train(task["config"], **given, out=tmp_path)
    assert json.loads((tmp_path / "model/jaxst.json").read_text())["wording"]["overlap"] is True


def test_pairs_are_refused(settings):
    with pytest.raises(JaxstError, match="--windows needs single texts"):
        jaxst.train(
            settings,
            labeled=[("a", "b", "x"), ("c", "d", "y")],
            method="supervised",
            data={"windows": 2},
        )
