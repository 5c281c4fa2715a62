"""`jaxst export`: the folder that it writes gives the JAX model's answers without jaxst."""

import dataclasses
import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, pre_tokenizers

from jaxst.classifier import Classifier
from jaxst.cli import main
from jaxst.data.templates import Template
from jaxst.data.tokenizing import Wording
from jaxst.errors import JaxstError
from jaxst.export import folder as exporting
from jaxst.export.inputs import exported_inputs
from jaxst.export.served import OnnxPredictor
from jaxst.export.standalone import OnnxClassifier
from jaxst.serving.predictor import Predictor
from jaxst.store.card import example_text
from jaxst.store.interface import Interface, shared_fields
from jaxst.store.saved_model import SavedModel, Spec
from jaxst.training.model import Entailment
from tests.common.killing import kill_while_writing
from tests.models.support import classifier

TEXTS = ["The cat sat", "ok", "", "Rain at {7}, and a [SEP] besides", "a long one " * 20]
PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))
CLASSES = ("zèbre", "10", "9")


def linear(is_pair=False, **wording):
    return SavedModel(classifier("sentence"), Spec(CLASSES, is_pair, Wording(64, **wording)), "")


def deciding(**rule):
    return linear()._replace(spec=Spec(CLASSES, False, Wording(64), **rule))


def entailment(template, is_pair=False, true_class=None, **wording):
    descriptions = ("pets {0}", "rain")
    wording = Wording(64, template=template.completed(), descriptions=descriptions, **wording)
    spec = Spec(descriptions, is_pair, wording, Entailment(1, 0, true_class))
    return SavedModel(classifier("bert-nli"), spec, "")


CASES = {
    "texts": lambda: linear(),
    "prefix": lambda: linear(prefix="query: "),
    "prefix without a space": lambda: linear(prefix="{q}x"),
    "pairs": lambda: linear(is_pair=True, prefix="query: "),
    "head-tail": lambda: linear(truncation="head-tail"),
    "windows": lambda: linear(prefix="query: ", windows=3),
    "as few windows as needed": lambda: linear(prefix="query: ", windows=3, overlap=False),
    "windows and several labels": lambda: linear()._replace(
        spec=Spec(CLASSES, False, Wording(64, windows=2, overlap=False), thresholds=(0.5,) * 3)
    ),
    "none class": lambda: deciding(none_class=2),
    "several labels": lambda: deciding(thresholds=(0.1, 0.5, 0.9)),
    "hypotheses": lambda: entailment(Template()),
    "one statement": lambda: entailment(Template(name="rte", form="supposition"), True, 1),
    "head-tail pairs": lambda: linear(is_pair=True, truncation="head-tail", prefix="{q}x"),
    "a text as the hypothesis": lambda: entailment(Template(name="rte"), True, 1),
    "words after the text": lambda: entailment(Template(premise="{text}, they say")),
}


def texts_of_every_length(is_pair):
    """Up to three times as long as the models read, and one whose middle is never tokenized."""
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefgh"), size)) for size in rng.integers(1, 200, 40)]
    texts.append(f"a {'b' * 13000} c d e {'f' * 13000} g")
    return [*PAIRS, *zip(texts, texts[::-1], strict=True)] if is_pair else TEXTS + texts


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    linear(prefix="query: ").write(folder)
    return folder


@pytest.mark.parametrize("case", CASES)
def test_the_folder_gives_the_models_probabilities_and_labels(case, tmp_path):
    saved = CASES[case]()
    assert exporting.export_onnx(saved, tmp_path).largest_difference < 1e-5

    texts = texts_of_every_length(saved.spec.is_pair)
    ours, exported = Predictor(saved), OnnxClassifier(tmp_path)
    logits, embeddings = ours.outputs(texts, track=iter)
    expected = saved.spec.space.probabilities(logits)
    np.testing.assert_allclose(exported.predict_proba(texts, batch_rows=3), expected, atol=1e-6)
    loaded = OnnxPredictor(tmp_path)
    assert loaded.spec == Interface(**shared_fields(saved.spec))
    np.testing.assert_allclose(loaded.probabilities(texts), expected, atol=1e-6)
    np.testing.assert_allclose(loaded.outputs(texts)[1], embeddings, atol=1e-4)
    threshold = np.nanmean(expected.max(axis=1))
    for least in (0, threshold):
        assert exported.predict(texts, least) == ours.labels(expected, least)
    takes_types = len(exported.patterns[0]) == 2
    names = [each.name for each in exported.session.get_inputs()]
    assert names == ["input_ids", "attention_mask", *["token_type_ids"] * takes_types]


def test_the_tokenizer_adds_the_prefix_only_where_that_gives_the_same_tokens():
    saved = linear(prefix="query: ")
    inputs = exported_inputs(saved)
    assert inputs.patterns == [["{0}"]]
    assert inputs.tokenizer.encode("ok").ids == saved.pretrained.tokenizer.encode("query: ok").ids

    joining = Tokenizer.from_str(saved.pretrained.tokenizer.to_str())
    joining.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    saved = saved._replace(pretrained=dataclasses.replace(saved.pretrained, tokenizer=joining))
    assert exported_inputs(saved).patterns == [["query: {0}"]]


def test_the_cards_code_runs_without_jaxst(model_folder, tmp_path, capsys):
    assert main(["export", str(model_folder), "--out", str(tmp_path)]) == 0
    assert re.search(r"On 7 texts.*at most \d\.\de", capsys.readouterr().out)
    files = {"README.md", "classifier.json", "model.onnx", "tokenizer.json"}
    assert {path.name for path in tmp_path.iterdir()} == files

    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "'query: '" in card
    code = card.partition("```python")[2].partition("```")[0]
    guard = "import sys; sys.modules.update(jax=None, jaxst=None, onnx=None, transformers=None)"
    script = f"{guard}\n{code}\nprint(probabilities.tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    saved = linear(prefix="query: ")
    expected = Predictor(saved).probabilities([example_text(saved.spec)])
    np.testing.assert_allclose(json.loads(printed.splitlines()[-1]), expected, atol=1e-6)


def test_int8_quantises_the_encoder_and_is_checked_on_a_file(model_folder, tmp_path, capsys):
    file, out = tmp_path / "texts.jsonl", tmp_path / "out"
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    assert (
        main(["export", str(model_folder), "--out", str(out), "--int8", "--check", str(file)]) == 0
    )
    difference = re.search(r"On 4 texts.*at most (\S+),", capsys.readouterr().out)[1]
    assert 1e-6 < float(difference) < 0.01
    kinds = [node.op_type for node in onnx.load(out / "model.onnx").graph.node]
    assert kinds.count("MatMulInteger") == 6 * classifier("sentence").architecture.num_layers


@pytest.mark.parametrize("int8", [False, True])
def test_weights_too_large_for_one_file_get_their_own(int8, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_LARGEST_FILE", 0)
    exporting.export_onnx(linear(), tmp_path, int8=int8)
    assert (tmp_path / "model.onnx.data").exists() != int8
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    assert OnnxClassifier(tmp_path).predict(["ok"])[0] in CLASSES


def test_a_wrong_graph_is_refused_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_readout", lambda saved: np.eye(3)[::-1])
    with pytest.raises(JaxstError, match="failed its check"):
        exporting.export_onnx(linear(), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("texts", [None, ["ok"]])
def test_the_check_notices_a_long_text_that_is_cut_in_another_place(texts, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "exported_inputs", lambda saved: exported_inputs(linear()))
    with pytest.raises(JaxstError, match="failed its check"):
        exporting.export_onnx(linear(truncation="head-tail"), tmp_path, texts=texts)


def test_what_a_killed_export_left_does_not_block_the_next(tmp_path):
    kill_while_writing(tmp_path, "folder")
    exporting.export_onnx(linear(), tmp_path)
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("texts", "message"), [([""], "Every text to check is blank"), (PAIRS, "takes single texts")]
)
def test_texts_that_cannot_be_checked_are_refused(texts, message, tmp_path):
    with pytest.raises(JaxstError, match=message):
        exporting.export_onnx(linear(), tmp_path, texts=texts)


def test_a_folder_with_files_is_left_alone(model_folder, capsys):
    assert main(["export", str(model_folder), "--out", str(model_folder)]) == 2
    assert "is not empty" in capsys.readouterr().err
    assert not (model_folder / "model.onnx").exists()


def test_without_the_extra_the_error_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "jaxst.export.folder")
    assert main(["export", "model", "--out", "out"]) == 2
    assert "pip install onnx onnxruntime" in capsys.readouterr().err


@pytest.mark.parametrize("clean", [True, False])
def test_the_export_reads_html_as_its_model_does(tmp_path, clean):
    saved, texts = deciding(clean=clean), ["<div><p>The cat</p>sat</div>", "The cat sat", "<p></p>"]
    exporting.export_onnx(saved, tmp_path)
    found = OnnxClassifier(tmp_path).predict_proba(texts)
    np.testing.assert_allclose(found, Classifier(Predictor(saved)).predict_proba(texts), atol=1e-4)
    assert np.allclose(found[0], found[1]) == clean
