"""The ONNX graph of every family, against PyTorch's reference outputs and against Flax."""

import dataclasses

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from scipy.special import softmax

from jaxst.models import Transformer
from jaxst.models.activations import ACTIVATIONS
from jaxst.models.families import FAMILIES
from jaxst.models.onnx_graph import build_graph
from tests.models import cases
from tests.models.support import classifier, jit, pack
from tests.tiny import KINDS


def runner(arch, params):
    model, _ = build_graph(arch, params, np.eye(arch.num_labels), with_types=True)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = ("input_ids", "attention_mask", "token_type_ids")
    return lambda *arrays: session.run(None, dict(zip(names, map(np.int64, arrays), strict=True)))[
        0
    ]


def test_every_family_has_a_tiny_model():
    assert {classifier(kind).architecture.family for kind in KINDS} == set(FAMILIES)


@pytest.mark.parametrize("kind", KINDS)
def test_the_graph_matches_pytorch_in_any_shape(kind):
    pretrained, reference = classifier(kind), np.load(cases.reference_path(kind))
    params, logits = pretrained.params, reference["outputs"]
    if not kind.endswith("nli"):
        # A new head's weights are small, which would hide differences in the vectors.
        params = params | {"head": jax.tree.map(lambda x: 50 * x, params["head"])}
        logits = logits @ params["head"]["kernel"]
    run, expected = runner(pretrained.architecture, params), softmax(logits, axis=1)
    arrays = [reference[field] for field in ("ids", "mask", "types")]
    np.testing.assert_allclose(run(*arrays), expected, atol=1e-5)
    for padding in [(3, 0), (0, 200)]:
        padded = [np.pad(array, ((0, 0), padding)) for array in arrays]
        np.testing.assert_allclose(run(*padded), expected, atol=1e-5)
    alone = [array[1:2, : reference["mask"][1].sum()] for array in arrays]
    np.testing.assert_allclose(run(*alone), expected[1:2], atol=1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_matches_flax(activation):
    pretrained, tokens = classifier("bert-nli"), pack([[[5, 6, 7]]], 4)
    arch = dataclasses.replace(pretrained.architecture, activation=activation, num_layers=1)
    logits, _ = jit(lambda v: Transformer(arch).apply({"params": v}, tokens, 1))(pretrained.params)
    found = runner(arch, pretrained.params)(tokens.ids, tokens.segments, tokens.types)
    np.testing.assert_allclose(found, softmax(logits[:, 0], axis=1), atol=1e-6)
