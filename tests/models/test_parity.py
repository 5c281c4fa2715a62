"""Token ids, outputs and gradients against those that PyTorch gave."""

import dataclasses

import jax
import numpy as np
import pytest

from jaxst.models import Tokens, Transformer, load_pretrained
from jaxst.models.architecture import RelativePositions
from jaxst.models.relative import distance_rows
from jaxst.models.weights import plain_names, to_tensors
from tests.models import cases
from tests.models.support import classifier, jit, pack
from tests.tiny import KINDS, write_checkpoint


def assert_parity(pretrained, name, pairs):
    reference = np.load(cases.reference_path(name))
    ids, types, mask = (reference[field].astype(np.int32) for field in ("ids", "types", "mask"))
    for row, encoding in enumerate(pretrained.tokenizer.encode_batch(pairs)):
        assert encoding.ids == ids[row, mask[row] > 0].tolist()
        assert encoding.type_ids == types[row, mask[row] > 0].tolist()

    model = Transformer(pretrained.architecture)
    tokens = Tokens(ids * mask, types, (mask.cumsum(axis=1) - 1) * mask, mask)

    def loss(params, tokens):
        bound = model.bind({"params": params})
        pooled = bound.encode(bound.embed(tokens), tokens, 1)
        outputs = (bound.head(pooled) if pretrained.labels else pooled)[:, 0]
        return (outputs * cases.cotangent(outputs.shape)).sum(), outputs

    with jax.default_matmul_precision("highest"):
        gradients, outputs = jit(jax.grad(loss, has_aux=True))(pretrained.params, tokens)
    np.testing.assert_allclose(outputs, reference["outputs"], rtol=0, atol=1e-4)

    gradients = to_tensors(gradients, pretrained.architecture)
    rows = zip(reference["norms"], reference["positions"], reference["samples"], strict=True)
    expected = plain_names(
        dict(zip(reference["names"], rows, strict=True)), pretrained.architecture
    )
    assert gradients.keys() == expected.keys()
    for weight, (norm, positions, samples) in expected.items():
        gradient = gradients[weight].ravel()
        # The tolerance shrinks with the gradient, or a small wrong gradient would pass.
        tolerance = 1e-4 * min(norm + 0.02, 1)
        np.testing.assert_allclose(gradient[positions], samples, 0, tolerance, err_msg=weight)
        size = np.sqrt(np.square(gradient).sum(dtype=np.float64))
        np.testing.assert_allclose(size, norm, 1e-4, 1e-5, err_msg=weight)


@pytest.mark.parametrize("kind", KINDS)
def test_tiny_models_match_pytorch(kind, tmp_path):
    assert_parity(load_pretrained(write_checkpoint(tmp_path, kind)), kind, cases.TINY_PAIRS)


@pytest.mark.hub
@pytest.mark.parametrize("name", cases.HUB_MODELS)
def test_real_checkpoints_match_pytorch(name):
    pretrained = load_pretrained(name)
    assert pretrained.prefix == ("query: " if "e5" in name else "")
    assert_parity(pretrained, name, cases.HUB_PAIRS)


def test_deberta_v3_buckets_match_pytorch_at_every_distance():
    relative = RelativePositions(256, 512, True, True, True, True)
    arch = dataclasses.replace(classifier("deberta-nli").architecture, relative=relative)
    buckets = np.load(cases.reference_path("buckets"))["buckets"]
    np.testing.assert_array_equal(distance_rows(arch, 512)[::-1], np.clip(buckets + 256, 0, 511))


def test_mpnet_buckets_match_pytorch_at_every_distance():
    buckets = np.load(cases.reference_path("buckets"))["mpnet"]
    rows = distance_rows(classifier("mpnet-nli").architecture, 512)
    np.testing.assert_array_equal(rows[::-1], buckets)


@pytest.mark.torch
@pytest.mark.parametrize("name", cases.LARGE_MODELS)
def test_large_checkpoints_match_pytorch_in_a_packed_row(name):
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    # The long text reaches past ModernBERT's window and MPNet's last bucket.
    texts = [text for pair in cases.HUB_PAIRS for text in pair]
    texts.append(" ".join(texts * 3))
    pretrained = load_pretrained(name)
    if pretrained.architecture.pooler_activation is None:
        peer = SentenceTransformer(name, device="cpu")
        peer.max_seq_length = 512
        expected = peer.encode(texts)
    else:
        peer = AutoModelForSequenceClassification.from_pretrained(name)
        peer.classifier = torch.nn.Identity()
        batch = AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
        expected = peer(**batch).logits.detach().numpy()

    ids = [encoding.ids for encoding in pretrained.tokenizer.encode_batch(texts)]
    model = Transformer(pretrained.architecture)

    def encode(params, tokens):
        bound = model.bind({"params": params})
        return bound.encode(bound.embed(tokens), tokens, len(texts))[0]

    vectors = jit(encode)(pretrained.params, pack([ids], 256))
    np.testing.assert_allclose(vectors, expected, rtol=0, atol=1e-4 * max(1, abs(expected).max()))
