"""Writes the folder of an ONNX model, and checks it against the JAX model."""

import dataclasses
import shutil
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import onnx
from onnxruntime import quantization
from tokenizers import Tokenizer

from jaxst.common.atomic import temporary_path
from jaxst.data.html import BODY_PATTERN
from jaxst.data.templates import Text
from jaxst.data.tokenizing import Wording
from jaxst.errors import JaxstError
from jaxst.export.card import model_card
from jaxst.export.inputs import Inputs, exported_inputs
from jaxst.export.standalone import OnnxClassifier
from jaxst.export.student_graph import build_student_graph
from jaxst.models.files import write_json
from jaxst.models.onnx_graph import build_graph
from jaxst.serving.base import Served
from jaxst.serving.predictor import Predictor
from jaxst.serving.student import Student
from jaxst.store.interface import new_folder, shared_fields, write_baseline
from jaxst.store.saved_model import SavedModel, Spec

TOLERANCE = 1e-4
_LARGEST_FILE = 2 * 10**9  # Protocol buffers hold 2 GiB. Larger weights get a file of their own.
_SAMPLE_TEXTS = (
    "a",
    "My card was charged twice for the same order.",
    "Shares rose 3.5% after the café chain's results",
    "Is it going to rain tomorrow?",
    "A dull film, though the music is lovely.",
)


class Agreement(NamedTuple):
    """How an ONNX model compares with the JAX model on some texts."""

    texts: int
    largest_difference: float
    same_class: int

    def __str__(self) -> str:
        return (
            f"On {self.texts} texts, its probabilities differ from jaxst's by at most "
            f"{self.largest_difference:.1e}, and {self.same_class} get the same class."
        )


class _Converted(NamedTuple):
    """A model's graph, with the nodes to quantise, and what its card says it was trained on."""

    predictor: Served
    spec: Spec
    inputs: Inputs
    graph: onnx.ModelProto
    large_nodes: list[str]
    origin: str


def export_onnx(
    saved: SavedModel | Student,
    out: str | PathLike[str],
    *,
    int8: bool = False,
    texts: Sequence[Text] | None = None,
) -> Agreement:
    """Writes model.onnx, tokenizer.json, classifier.json and README.md into a new folder.

    Args:
        saved: The model.
        out: A local folder that is missing or empty. It stays empty if anything fails.
        int8: Whether to quantise the encoder's weights.
        texts: The texts on which to compare with the JAX model, after a few samples.

    Returns:
        The exported model's agreement with the JAX model on `texts`, or else on the samples.

    Raises:
        JaxstError: If a probability differs by more than `TOLERANCE` before any quantisation.
    """
    folder = new_folder(out)
    converted = _of_student(saved, int8) if isinstance(saved, Student) else _of_encoder(saved)
    predictor, spec, inputs, model, large_nodes, origin = converted
    folder.mkdir(parents=True, exist_ok=True)
    with temporary_path(folder) as draft:
        write_json(draft / "classifier.json", _settings(spec, inputs))
        (draft / "tokenizer.json").write_text(inputs.tokenizer.to_str(), encoding="utf-8")
        write_baseline(draft, predictor.familiarity, predictor.reference)
        is_huge = sum(4 * np.prod(each.dims) for each in model.graph.initializer) > _LARGEST_FILE
        path, weights = draft / "model.onnx", draft / "model.onnx.data"
        # The graph needs no preparation for quantising. This mark stops the advice to prepare it.
        quantization.quant_utils.add_pre_process_metadata(model)
        onnx.save(model, path, save_as_external_data=is_huge, location=weights.name)
        if is_huge:
            shutil.copymode(path, weights)  # onnx makes this file readable by its owner only.

        samples = _samples(spec)
        texts = [*samples, *_checked_texts(predictor, texts)] if texts is not None else samples
        with jax.default_matmul_precision("highest"):
            expected = predictor.probabilities(texts)
        found = OnnxClassifier(draft).predict_proba(texts)
        agreement = _agreement(found, expected, spec)
        if not agreement.largest_difference <= TOLERANCE:
            raise JaxstError(
                f"The ONNX model failed its check, so nothing was written. {agreement} "
                "Upgrade onnxruntime. If it still fails, use the model with jaxst.load."
            )
        if int8:
            model = onnx.load(path)
            weights.unlink(missing_ok=True)
            _quantize(model, path, large_nodes)
            found = OnnxClassifier(draft).predict_proba(texts)

        first = len(samples) if len(texts) > len(samples) else 0
        agreement = _agreement(found[first:], expected[first:], spec)
        card = model_card(spec, origin, inputs, int8, str(agreement))
        (draft / "README.md").write_text(card, encoding="utf-8")
        for file in list(draft.iterdir()):
            file.rename(folder / file.name)
    return agreement


def _of_encoder(saved: SavedModel) -> _Converted:
    inputs = exported_inputs(saved)
    graph, large_nodes = build_graph(
        saved.pretrained.architecture,
        saved.pretrained.params,
        _readout(saved),
        with_types=len(inputs.patterns[0]) == 2,
        multi_label=saved.spec.space.multi_label,
    )
    # The saved model's card says what it was trained on, between its title and its first section.
    origin = saved.card.partition("trained with jaxst\n")[2].partition("\n## ")[0].strip()
    return _Converted(Predictor(saved), saved.spec, inputs, graph, large_nodes, origin)


def _of_student(student: Student, int8: bool) -> _Converted:
    if student.teacher:
        raise JaxstError(
            "This student hands its unsure texts to its teacher, which one ONNX graph cannot do. "
            "Distill with --alone, or export the teacher."
        )
    if int8:
        raise JaxstError("A student has no layers to quantise. Leave --int8 out.")
    spec = Spec(**shared_fields(student.spec), wording=Wording(student.spec.max_length))
    tokenizer = Tokenizer.from_str(student.tokenizer.to_str())
    tokenizer.enable_padding()
    inputs = Inputs([["{0}", "{1}"][: 1 + spec.is_pair]], tokenizer, adds_prefix=False)
    origin = "It is a static student: a table of tokens and token pairs, distilled from a model."
    return _Converted(student, spec, inputs, build_student_graph(student), [], origin)


def _settings(spec: Spec, inputs: Inputs) -> dict[str, object]:
    # Code for format 1 would ignore a cut. It fails without the key "window", as it should.
    cutting = {"cut": inputs.cut} if inputs.cut else {"window": None, "windows": inputs.windows}
    return {
        "format": 3 if inputs.windows else 2 if inputs.cut else 1,
        "classes": spec.classes,
        "decision": _decision(spec),
        "columns": spec.columns and dataclasses.asdict(spec.columns),
        "patterns": inputs.patterns,
        "html": BODY_PATTERN if spec.clean else None,
        "reach": spec.wording.reach,
        **cutting,
    }


def _decision(spec: Spec) -> dict[str, object]:
    if spec.thresholds:
        return {"rule": "thresholds", "thresholds": spec.thresholds}
    none = {} if spec.none_class is None else {"none_class": spec.classes[spec.none_class]}
    return {"rule": "argmax", **none}


def _readout(saved: SavedModel) -> np.ndarray:
    """The matrix from the head's outputs, for all the rows of a text, to its class logits."""
    views, outputs = saved.spec.wording.views, saved.pretrained.architecture.num_labels
    identity = np.eye(views * outputs, dtype=np.float32)
    if saved.spec.entailment is None:
        return identity
    # Reading an NLI head is linear, so its matrix is its value on the identity.
    return np.asarray(saved.spec.entailment(jax.device_put(identity.reshape(-1, views, outputs))))


def _quantize(model: onnx.ModelProto, path: Path, nodes: list[str]) -> None:
    """Quantises weights now, and activations batch by batch when the model runs."""
    # Without `reduce_range`, sums of products can overflow on x86 processors that lack VNNI.
    quantization.quantize_dynamic(
        model, path, nodes_to_quantize=nodes, per_channel=True, reduce_range=True
    )


def _samples(spec: Spec) -> list[Text]:
    """Short texts, and two that are longer than the model reads and differ from end to end."""
    words, most = " ".join(_SAMPLE_TEXTS).split(), spec.wording.most_tokens
    rng = np.random.default_rng(0)
    long, longer = (" ".join(rng.choice(words, times * most)) for times in (1, 2))
    if not spec.is_pair:
        return [*_SAMPLE_TEXTS, long, longer]
    short = list(zip(_SAMPLE_TEXTS, _SAMPLE_TEXTS[::-1], strict=True))
    return [*short, (long, "a"), ("a", long), (long, longer), (longer, long)]


def _checked_texts(predictor: Served, texts: Sequence[Text]) -> list[Text]:
    """The user's texts that are not blank."""
    if kept := [text for text in texts if all([text] if isinstance(text, str) else text)]:
        predictor.check_kind(is_pair=not isinstance(kept[0], str))
        return kept
    raise JaxstError("Every text to check is blank. Give --check a file with texts.")


def _agreement(found: np.ndarray, expected: np.ndarray, spec: Spec) -> Agreement:
    same = np.all(spec.space.decide(found) == spec.space.decide(expected), axis=1)
    return Agreement(len(found), float(abs(found - expected).max()), int(same.sum()))
