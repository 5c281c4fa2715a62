"""Converts a Hugging Face checkpoint's tensors to Flax parameters, and back."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxst.errors import JaxstError
from jaxst.models.architecture import Architecture
from jaxst.models.families import FAMILIES, base
from jaxst.models.files import Tensors

Params = dict[str, Any]  # Nested dicts with arrays as leaves.

# Tensors that a model may hold but never reads: a pooler, index buffers and leftover tables.
_UNUSED = re.compile(
    r"pooler\."
    r"|embeddings\.(position_ids|token_type_ids|position_embeddings\._?weight)$"
    r"|embeddings\.word_embeddings\._weight$"
)


def head_name(arch: Architecture) -> str:
    """The checkpoint's name for the head. In sentence-transformers it is a Dense module's."""
    return FAMILIES[arch.family].head if arch.pooler_activation else "linear"


def _weights(arch: Architecture, with_pooler: bool) -> Iterator[base.Weight]:
    family = FAMILIES[arch.family]
    yield from family.encoder_weights(arch)
    width = arch.hidden_size
    if arch.pooler_activation and with_pooler:
        yield from base.dense("pooler", family.pooler, width, width, bias=arch.bias)
        if family.pooler_norm:
            yield from base.norm("pooler_norm", family.pooler_norm, width, bias=arch.bias)
    for index, projection in enumerate(arch.projections):
        name = f"projection_{index}"
        yield from base.dense(name, name, projection.size, width, bias=projection.bias)
        width = projection.size
    if arch.num_labels:
        yield from base.dense("head", head_name(arch), arch.num_labels, width)


def plain_names(tensors: Tensors, arch: Architecture) -> Tensors:
    """Drops the family's prefix, and gives LayerNorm's `gamma` and `beta` their modern names."""
    prefix = FAMILIES[arch.family].weight_prefix
    return {
        name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in tensors.items()
    }


def prefixed_names(tensors: Tensors, arch: Architecture) -> Tensors:
    """Puts the family's prefix before the encoder's weights, as a classifier's checkpoint does."""
    family = FAMILIES[arch.family]
    pooler_is_inside = family.encoder_has_pooler and family.pooler == "pooler.dense"
    top = (family.head, None if pooler_is_inside else family.pooler, family.pooler_norm)
    outside = tuple(filter(None, top))
    return {n if n.startswith(outside) else family.weight_prefix + n: t for n, t in tensors.items()}


def to_params(tensors: Tensors, arch: Architecture) -> Params:
    """Converts tensors with `plain_names`, and refuses missing, unexpected or invalid ones."""
    family = FAMILIES[arch.family]
    tensors = family.split(tensors, arch)
    with_pooler = arch.num_labels > 0 or f"{family.pooler}.weight" in tensors
    weights = list(_weights(arch, with_pooler))
    expected = {weight.name for weight in weights}
    _refuse("lacks", expected - tensors.keys())
    extra = [n for n in tensors.keys() - expected if not n.startswith(family.pretraining_heads)]
    _refuse("has the unexpected", [name for name in extra if not _UNUSED.match(name)])

    params = {}
    for path, name, shape in weights:
        if (tensor := tensors[name]).shape != shape:
            raise JaxstError(
                f"The weight {name} has shape {tensor.shape}, but config.json implies {shape}. "
                "Restore both files from the same model."
            )
        if path.endswith("kernel"):
            # A convolution's [outputs, inputs, size] becomes [size * inputs, outputs].
            tensor = tensor.T.reshape(-1, shape[0])
        params[path] = np.ascontiguousarray(tensor, np.float32)
        if not np.isfinite(params[path]).all():
            raise JaxstError(f"The weight {name} is not finite. Download or copy the model again.")
    return unflatten_dict(params, sep="/")


def to_tensors(params: Params, arch: Architecture) -> Tensors:
    """The inverse of `to_params`."""
    flat = flatten_dict(params, sep="/")
    tensors = {}
    for path, name, shape in _weights(arch, with_pooler="pooler" in params):
        tensor = np.asarray(flat[path], np.float32)
        if path.endswith("kernel"):
            tensor = tensor.reshape(shape[::-1]).T
        tensors[name] = np.ascontiguousarray(tensor)
    return FAMILIES[arch.family].join(tensors, arch)


def _refuse(problem: str, names: Collection[str]) -> None:
    if names:
        others = f" (and {len(names) - 1} more)" if len(names) > 1 else ""
        raise JaxstError(
            f"The checkpoint {problem} weight {min(names)}{others}. Use an encoder or sequence "
            "classifier whose weights match its config.json."
        )
