"""Compares each precision and attention path on the devices with float32 on one CPU."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np

from jaxst.checks import synthetic
from jaxst.checks.result import Result, judged
from jaxst.data import packing
from jaxst.data.batches import Batch, Source, build_batch
from jaxst.data.tokenizing import Wording, tokenize
from jaxst.methods.base import cross_entropy
from jaxst.models import Pretrained, load_pretrained, with_new_head
from jaxst.training.compute import ComputeConfig, has_cudnn_attention, product_precision
from jaxst.training.mesh import make_mesh, shard_rows, shard_state, to_host
from jaxst.training.model import Model, Params

_TEXTS = 24
_LIMITS = {"float32": 1e-4, "bfloat16": 5e-2}
_MODELS = {
    # cuDNN is used only without attention dropout. The other model has it.
    "RoBERTa": synthetic.SMALL | {"attention_probs_dropout_prob": 0.0},
    "DeBERTa": synthetic.SMALL
    | {
        "model_type": "deberta-v2",
        "relative_attention": True,
        "pos_att_type": ["p2c", "c2p"],
        "position_buckets": 16,
    },
}
_PATHS = {
    "float32": ("RoBERTa", ComputeConfig(attention="xla")),
    "bfloat16": ("RoBERTa", ComputeConfig(dtype="bfloat16", attention="xla")),
    "bfloat16, cuDNN attention": ("RoBERTa", ComputeConfig(dtype="bfloat16")),
    "float32, relative attention": ("DeBERTa", ComputeConfig(attention="xla")),
    "bfloat16, relative attention": ("DeBERTa", ComputeConfig(dtype="bfloat16", attention="xla")),
}


def checks(scratch: Path) -> dict[str, Callable[[], Result]]:
    """A check for each path. Those of one model share its reference values."""

    @functools.cache
    def reference(name: str) -> tuple[Pretrained, np.ndarray, np.ndarray]:
        encoder = load_pretrained(synthetic.write_model(scratch / name, _MODELS[name]))
        classes = [str(number) for number in range(synthetic.CLASSES)]
        pretrained = with_new_head(encoder, classes, jax.random.key(0))
        cpu = jax.local_devices(backend="cpu")[:1]
        return pretrained, *_logits_and_gradient(pretrained, ComputeConfig(), cpu)

    def compare(name: str, compute: ComputeConfig) -> Result:
        devices = jax.devices()
        if compute.attention == "auto" and not all(map(has_cudnn_attention, devices)):
            return Result("skipped", "it needs NVIDIA GPUs of compute capability 8.0 or more")
        if compute.dtype == "float32" and [device.platform for device in devices] == ["cpu"]:
            return Result("skipped", "the only device is the reference CPU")
        pretrained, *expected = reference(name)
        found = _logits_and_gradient(pretrained, compute, devices)
        logits, gradient = map(_relative_error, found, expected)
        limit = _LIMITS[compute.dtype]
        summary = f"logits differ by {logits:.1e}, gradients by {gradient:.1e} (limit {limit:.0e})"
        passed = logits <= limit and gradient <= limit
        return judged(passed, summary, logits=logits, gradient=gradient, limit=limit)

    return {f"parity: {title}": functools.partial(compare, *path) for title, path in _PATHS.items()}


def _logits_and_gradient(
    pretrained: Pretrained, compute: ComputeConfig, devices: Sequence[jax.Device]
) -> tuple[np.ndarray, np.ndarray]:
    """Runs one packed batch with dropout, which must give the same masks on any devices."""
    mesh = make_mesh(devices, fsdp=1 if len(devices) % 2 else 2, params=pretrained.params)
    transformer = compute.transformer(pretrained.architecture, mesh)
    model = Model(shard_state(mesh, pretrained.params), {}, transformer, None, mesh)

    texts = [text for text, _ in synthetic.rows(_TEXTS, seed=0, words=20)]
    corpus, shape = tokenize(texts, pretrained.tokenizer, Wording(64)), packing.RowShape(64, 4)
    layout = packing.pack(np.arange(_TEXTS), corpus.lengths, shape)
    source = Source(corpus, np.arange(_TEXTS) % synthetic.CLASSES)
    build = functools.partial(build_batch, source, layout, length=shape.length)
    batch = shard_rows(mesh, build, packing.round_up(len(layout), mesh.size))

    gradient, logits = to_host(_backward(model, batch))
    flat = np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(gradient)])
    return logits[: len(layout)][layout != packing.EMPTY], flat


@jax.jit
def _backward(model: Model, batch: Batch) -> tuple[Params, jax.Array]:
    def loss(params: Params) -> tuple[jax.Array, jax.Array]:
        logits = model.replace(params=params)(batch, jax.random.key(0)).logits
        return batch.mean(cross_entropy(logits, batch.labels)), logits

    with product_precision(model.mesh, model.transformer.dtype):
        return jax.grad(loss, has_aux=True)(model.params)


def _relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
