"""`jaxst distill`, and the student's folder in `jaxst.load`, the commands and ONNX."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import jaxst
from jaxst.cli import main
from jaxst.data import tables
from jaxst.export.standalone import OnnxClassifier
from jaxst.serving import distilling
from jaxst.serving.predictor import open_model
from jaxst.serving.student import read_student
from tests import toy
from tests.serving.fakes import WordCounter

POOL = toy.texts(toy.rows(600, 11, topical=1))
NEW = toy.texts(toy.rows(300, 12, topical=1))


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return toy.write_csv(tmp_path_factory.mktemp("pool") / "pool.csv", zip([*POOL, ""]), ["text"])


@pytest.fixture(scope="module")
def students(finished, pool, tmp_path_factory):
    """The folders of a student that stands alone, and of one that hands over."""
    root = tmp_path_factory.mktemp("students")
    for name, flags in {"alone": ["--alone"], "helped": []}.items():
        command = ["distill", str(finished[0]), "--unlabeled", pool, "--out", str(root / name)]
        assert main([*command, *flags]) == 0
    return root / "alone", root / "helped"


@pytest.fixture(scope="module")
def expected(finished):
    return jaxst.load(finished[0]).predict_proba(NEW)


def test_a_student_alone_agrees_as_often_as_it_says_and_is_calibrated(students, expected):
    model = jaxst.load(students[0])
    found, figures = model.predict_proba(NEW), model._predictor.spec.figures
    agreement = np.mean(found.argmax(axis=1) == expected.argmax(axis=1))
    assert agreement > 0.8
    assert figures["agreement"] == pytest.approx(agreement, abs=0.08)
    teachers_belief = expected[np.arange(len(NEW)), found.argmax(axis=1)]
    assert found.max(axis=1).mean() == pytest.approx(teachers_belief.mean(), abs=0.03)
    assert model.predict(["", "rain fog snow"]) == [None, "weather"]
    assert model.explain(["w3 rain w7"])[0]["words"][0]["word"] == "rain"


def test_a_tenth_of_the_usual_texts_are_unfamiliar_to_a_student(students):
    model = read_student(students[0])
    assert model.reference.pool.unfamiliar.sum() == pytest.approx(12, abs=1)  # Of 120.
    unfamiliarity = model.unfamiliarity(model.outputs(NEW)[1])
    assert np.median(unfamiliarity) == pytest.approx(0.5, abs=0.15)
    assert 0.04 < np.mean(unfamiliarity >= 0.9) < 0.2


def test_by_default_unsure_texts_get_the_teachers_answer(students, expected):
    alone, helped = (jaxst.load(folder).predict_proba(NEW) for folder in students)
    is_handed = np.abs(helped - alone).max(axis=1) > 1e-6
    np.testing.assert_allclose(helped[is_handed], expected[is_handed], atol=1e-5)
    assert 0 < is_handed.mean() < 0.7
    assert np.mean(helped.argmax(axis=1) == expected.argmax(axis=1)) >= 0.96
    assert not (students[0] / "teacher").exists()
    again = pickle.loads(pickle.dumps(jaxst.load(students[1])))
    np.testing.assert_allclose(again.predict_proba(NEW), helped, atol=1e-6)


@pytest.mark.parametrize("agreement", [0.9, 0.98])
def test_the_threshold_keeps_the_agreement_on_new_texts(agreement):
    rng, kept = np.random.default_rng(0), []
    for _ in range(400):
        margins = rng.random(200)
        agrees = rng.random(200) < 0.5 + margins / 2
        threshold = distilling.least_margin(margins, agrees, agreement)
        kept.append(1 - (1 - threshold) ** 2 / 4)  # the exact agreement of these texts
    assert 0.87 < np.mean(np.array(kept) >= agreement) < 0.97


def test_the_commands_run_a_lone_student_without_jax(students, pool, tmp_path):
    labeled = toy.write_csv(tmp_path / "test.csv", toy.rows(60, 13))
    commands = [
        ["predict", str(students[0]), pool, "--out", str(tmp_path / "out.csv")],
        ["evaluate", str(students[0]), labeled],
        ["monitor", str(students[0]), pool, "--out", str(tmp_path / "month")],
    ]
    script = (
        "import sys; sys.modules['jax'] = None; from jaxst.cli import main\n"
        f"assert [main(command) for command in {commands!r}] == [0, 0, 0]"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], text=True, capture_output=True, check=True
    )
    printed = done.stdout
    assert "monitor with its teacher" in done.stderr
    assert json.JSONDecoder().raw_decode(printed)[0] == jaxst.load(students[0]).evaluate(labeled)
    assert "No drift" in printed


def test_a_lone_student_exports_to_onnx(students, tmp_path, capsys):
    assert main(["export", str(students[0]), "--out", str(tmp_path / "onnx")]) == 0
    texts = [*NEW[:40], "", "rain " * 2100, "unknown words"]
    student, exported = jaxst.load(students[0]), jaxst.load(tmp_path / "onnx")
    found = OnnxClassifier(tmp_path / "onnx").predict_proba(texts)
    with pytest.warns(UserWarning, match="1 of 43 rows are truncated"):
        np.testing.assert_allclose(found, student.predict_proba(texts), atol=1e-5)
    # A float32 sum over 2,048 tokens depends on its order in the fifth digit.
    np.testing.assert_allclose(exported.embed(texts), student.embed(texts), rtol=1e-4, atol=1e-5)
    for folder, flags, advice in [(students[1], [], "--alone"), (students[0], ["--int8"], "Leave")]:
        assert main(["export", str(folder), "--out", str(tmp_path / "other"), *flags]) == 2
        assert advice in capsys.readouterr().err


def test_rows_are_added_only_while_they_help(finished, monkeypatch):
    monkeypatch.setattr(distilling, "_FIRST_ROWS", 200)
    counter = WordCounter(thresholds=(0.95,) * 3)  # With several labels.
    counter.saved = open_model(finished[0])
    rows, said = tables.read(toy.texts(toy.rows(4000, 14))), []
    student = distilling.distill(counter, rows, None, 4000, said.extend)
    assert student.spec.figures["agreement"] > 0.97
    assert len(said) > 1
    assert counter.computed <= 800 + 1600
    assert jaxst.Classifier(student).predict(["w1 rain fog hail w2"]) == [["weather"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-rows", "100"], "at least 250 texts"),
        (["--agreement", "98"], "between 0 and 1"),
        (["--agreement", "0.9", "--alone"], "Give only one"),
    ],
)
def test_what_cannot_work_is_refused(finished, pool, tmp_path, capsys, flags, message):
    command = ["distill", str(finished[0]), "--unlabeled", pool, "--out", str(tmp_path)]
    assert main([*command, *flags]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["student.json", "student.npz", "tokenizer.json"])
def test_a_damaged_file_is_named(students, tmp_path, name):
    read_student(students[0]).write(tmp_path, with_examples=False)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:100])
    with pytest.raises(jaxst.JaxstError, match=f"{name} is damaged"):
        jaxst.load(tmp_path)
