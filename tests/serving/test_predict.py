"""A killed `jaxst predict` goes on, ONNX folders load, and a DataFrame gives a DataFrame."""

import json
import os

import numpy as np
import pandas as pd
import pytest

import jaxst
from jaxst.cli import main
from jaxst.data.tables import reading
from jaxst.export import standalone
from jaxst.export.standalone import OnnxClassifier
from jaxst.serving import resuming
from tests import toy

TEXTS = [*toy.texts(toy.rows(49, 3)), "", "rain"]


@pytest.fixture
def predict(counter, tmp_path, monkeypatch):
    """Runs the command in chunks of 10 rows, and stops it once the model has read `until`."""
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 10)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/jaxst.json").write_text("{}")
    compute = counter.compute

    def run(out, texts=TEXTS, flags=(), until=np.inf):
        def stopping(*arguments):
            if counter.computed >= until:
                raise KeyboardInterrupt
            return compute(*arguments)

        counter.computed, counter.compute = 0, stopping
        file = toy.write_csv(tmp_path / "in.csv", zip(texts), ["text"])
        return main(
            ["predict", str(tmp_path / "model"), file, "--out", str(tmp_path / out), *flags]
        )

    return run


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_second_attempt_computes_only_the_rest(predict, counter, tmp_path, capsys, kind):
    assert predict(f"out.{kind}", until=30) == 130
    assert not (tmp_path / f"out.{kind}").exists()
    assert (predict(f"out.{kind}"), counter.computed) == (0, 20)
    assert "30 rows were taken from an earlier" in capsys.readouterr().err
    predict(f"whole.{kind}")
    assert (tmp_path / f"out.{kind}").read_bytes() == (tmp_path / f"whole.{kind}").read_bytes()
    assert not list(tmp_path.glob(".*"))


def test_a_changed_text_or_model_is_computed_again(predict, counter, tmp_path):
    predict("out.csv", until=30)
    assert (predict("out.csv", ["golf", *TEXTS[1:]]), counter.computed) == (0, 30)
    assert pd.read_csv(tmp_path / "out.csv")["label"][0] == "sport"
    predict("out.csv", until=30)
    (tmp_path / "model/jaxst.json").write_text("{ }")
    assert (predict("out.csv"), counter.computed) == (0, 50)


def test_explanations_are_kept_too(predict, tmp_path):
    assert predict("out.csv", flags=["--explain"], until=200) == 130
    assert predict("out.csv", flags=["--explain"]) == predict("all.csv", flags=["--explain"]) == 0
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "all.csv").read_bytes()
    assert pd.read_csv(tmp_path / "out.csv")["deciding_words"].iloc[-1] == "rain"


def test_long_texts_are_kept_before_their_chunk_is_done(predict, counter, tmp_path, monkeypatch):
    texts = [f"w{row} " + f"{word} " * 80 for row, word in enumerate(["golf", "rain"] * 4)]
    monkeypatch.setattr(resuming, "_PIECE_CHARS", 1000)
    assert predict("whole.csv", texts) == 0
    assert predict("out.csv", texts, until=4) == 130
    assert (predict("out.csv", texts), counter.computed) == (0, 4)
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert predict("explained.csv", texts, ["--explain"]) == 0
    assert (
        pd.read_csv(tmp_path / "explained.csv")["deciding_words"].tolist() == ["golf", "rain"] * 4
    )


@pytest.mark.parametrize(
    ("text", "passes", "count"),
    [
        ("", 1, 1),
        ("a" * 64, 1, 1),
        ("a" * 64, 32, 8),
        (("a" * 512,) * 2, 1, 4),
        ("a" * 10**6, 1, 10),
    ],
    ids=["blank", "short", "explained", "pairs", "truncated"],
)
def test_a_piece_holds_a_bounded_amount_of_work(text, passes, count):
    found = resuming.pieces([text] * 4096, 512, passes)
    assert (len(found), sum(map(len, found))) == (count, 4096)


def test_a_dataframe_gives_a_dataframe_with_its_index(counter):
    model, frame = jaxst.load("model"), pd.DataFrame({"text": ["golf", "rain", None]}, [7, 3, 3])
    with pytest.warns(UserWarning, match="blank"):
        details = model.predict_details(frame)
    assert details.index.tolist() == [7, 3, 3]
    assert details[:2].to_dict("records")[1]["label"] == "weather"
    assert details["confidence"].tolist()[:2] == [
        row["confidence"] for row in model.predict_details(["golf", "rain"])
    ]
    assert details["reason"].iloc[2] == "blank"


@pytest.fixture(scope="module")
def exported(finished, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert main(["export", str(finished[0]), "--out", str(folder)]) == 0
    return folder


def test_an_onnx_folder_answers_and_counts_as_its_model_does(finished, exported, tmp_path, capsys):
    ours, theirs = jaxst.load(finished[0]), jaxst.load(exported)
    expected = ours.predict_details(TEXTS)
    assert theirs.predict_details(TEXTS) == [pytest.approx(row, abs=1e-4) for row in expected]
    with pytest.warns(UserWarning, match="assume"):
        assert theirs.shares(TEXTS)["fruit"] == pytest.approx(ours.shares(TEXTS)["fruit"])
    capsys.readouterr()
    assert (
        main(["predict", str(exported), toy.write_csv(tmp_path / "a.csv", zip(TEXTS), ["text"])])
        == 0
    )
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    for name in ("label", "unfamiliarity"):
        assert [r[name] for r in rows] == pytest.approx([r[name] for r in expected], abs=1e-4)
    with pytest.raises(jaxst.JaxstError, match="not in bfloat16"):
        jaxst.load(exported, dtype="bfloat16")


def test_onnx_pads_few_short_texts_to_the_length_of_a_long_one(exported, monkeypatch):
    model, texts, sizes = OnnxClassifier(exported), ["rain " * 100, *TEXTS[:31]], []
    expected, run = model.predict_proba(texts, batch_rows=1), model.session.run

    def recording(outputs, inputs):
        sizes.append(inputs["input_ids"].size)
        return run(outputs, inputs)

    monkeypatch.setattr(standalone, "BATCH_TOKENS", 256)
    monkeypatch.setattr(model.session, "run", recording)
    np.testing.assert_allclose(model.predict_proba(texts), expected, atol=1e-5)
    assert max(sizes) <= 256
    assert sum(sizes) < 2 * sum(len(model.tokenizer.encode(text)) for text in texts)


def test_onnx_counts_the_same_texts_as_truncated(finished, exported):
    ours, theirs = (jaxst.load(folder)._predictor for folder in (finished[0], exported))
    assert ours.spec.wording.windows > 1
    texts = ["rain " * (ours.most_tokens - fewer) for fewer in (100, 10)]
    assert theirs.compute(texts, None)[2] == ours._tokenize(texts).truncated == 1


@pytest.mark.parametrize(("cores", "asked", "threads"), [(3, None, 3), (8, None, 0), (8, "2", 2)])
def test_onnx_takes_the_threads_that_the_process_may_use(
    exported, monkeypatch, cores, asked, threads
):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", asked or "")
    assert OnnxClassifier(exported).session.get_session_options().intra_op_num_threads == threads
