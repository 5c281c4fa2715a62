"""DeBERTa (He et al., 2021): BERT with relative positions. DeBERTa-v3 has the type of v2."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping

import numpy as np

from jaxst.errors import JaxstError
from jaxst.models.architecture import Architecture, RelativePositions
from jaxst.models.families import base, bert
from jaxst.models.files import Tensors

_ROLES = ("query", "key", "value")
# Each generation's names for attention's projections, where they differ from BERT's.
_V1_NAMES = {"position_key": "pos_proj", "position_query": "pos_q_proj"}
_V2_NAMES = {"position_key": "pos_key_proj", "position_query": "pos_query_proj"}
_V2_NAMES |= {role: f"{role}_proj" for role in _ROLES}


def _read_config(config: base.Config, key_bias: bool = True) -> Architecture:
    arch = bert.read_config(config)
    base.require(config, talking_head=False, conv_groups=1, pooler_hidden_size=arch.hidden_size)
    relative = config.get("relative_attention", False)
    if not relative and config.get("pos_att_type"):
        raise JaxstError(
            "A DeBERTa model with pos_att_type but no relative_attention is not supported. "
            "Choose one with both or neither."
        )
    return dataclasses.replace(
        arch,
        num_positions=arch.num_positions if config.get("position_biased_input", True) else 0,
        num_types=config.get("type_vocab_size", 0),
        layer_norm_eps=config.get("layer_norm_eps", 1e-7),
        key_bias=key_bias,
        relative=_relative_positions(config, arch.max_length) if relative else None,
        convolution_size=config.get("conv_kernel_size", 0),
        convolution_activation=base.read_activation(config, "conv_act", "tanh"),
        pooler_activation=base.read_activation(config, "pooler_hidden_act", "gelu"),
        pooler_dropout=config.get("pooler_dropout", 0.0),
        head_dropout=config.get("cls_dropout", arch.hidden_dropout),
    )


def _relative_positions(config: base.Config, max_length: int) -> RelativePositions:
    limit = config.get("max_relative_positions", -1)
    limit = limit if limit > 0 else max_length
    buckets = config.get("position_buckets", -1)
    terms = config.get("pos_att_type", ())  # A list, or a string such as "p2c|c2p".
    return RelativePositions(
        span=buckets if buckets > 0 else limit,
        log_limit=limit if buckets > 0 else None,
        to_position="c2p" in terms,
        from_position="p2c" in terms,
        shared=config.get("share_att_key", False),
        normalized="layer_norm" in config.get("norm_rel_ebd", "none"),
    )


def _encoder_weights(arch: Architecture, names: Mapping[str, str]) -> Iterator[base.Weight]:
    width, roles = arch.hidden_size, list(_ROLES)
    if relative := arch.relative:
        rows = 2 * relative.span
        yield from base.table("embeddings/distances", "encoder.rel_embeddings", rows, width)
        if relative.normalized:
            yield from base.norm("embeddings/distance_norm", "encoder.LayerNorm", width)
        if not relative.shared:
            roles += ["position_key"] * relative.to_position
            roles += ["position_query"] * relative.from_position
    attention = {f"attention/{role}": f"attention.self.{names.get(role, role)}" for role in roles}
    yield from bert.encoder_weights(arch, bert.LAYER_NAMES | attention)
    if size := arch.convolution_size:
        yield from base.dense("layer_0/convolution", "encoder.conv.conv", width, width, size)
        yield from base.norm("layer_0/convolution_norm", "encoder.conv.LayerNorm", width)


def _split_projections(tensors: Tensors, arch: Architecture) -> Tensors:
    """Splits the first generation's `in_proj`, which holds each head's query, key and value."""
    width, split = arch.hidden_size, {}
    for name, tensor in tensors.items():
        if name.endswith("in_proj.weight") and tensor.shape == (3 * width, width):
            parts = tensor.reshape(arch.num_heads, 3, -1, width)
            for index, role in enumerate(_ROLES):
                split[name.replace("in_proj", role)] = parts[:, index].reshape(width, width)
        else:
            split[name.replace("q_bias", "query.bias").replace("v_bias", "value.bias")] = tensor
    return split


def _join_projections(tensors: Tensors, arch: Architecture) -> Tensors:
    width, joined = arch.hidden_size, dict(tensors)
    for index in range(arch.num_layers):
        name = f"encoder.layer.{index}.attention.self"
        parts = [joined.pop(f"{name}.{role}.weight") for role in _ROLES]
        by_head = np.stack([part.reshape(arch.num_heads, -1, width) for part in parts], axis=1)
        joined[f"{name}.in_proj.weight"] = by_head.reshape(-1, width)
        joined[f"{name}.q_bias"] = joined.pop(f"{name}.query.bias")
        joined[f"{name}.v_bias"] = joined.pop(f"{name}.value.bias")
    return joined


V2 = bert.BERT._replace(
    model_type="deberta-v2",
    class_prefix="DebertaV2",
    weight_prefix="deberta.",
    read_config=_read_config,
    encoder_weights=functools.partial(_encoder_weights, names=_V2_NAMES),
    encoder_has_pooler=False,
)
V1 = V2._replace(
    model_type="deberta",
    class_prefix="Deberta",
    read_config=functools.partial(_read_config, key_bias=False),
    encoder_weights=functools.partial(_encoder_weights, names=_V1_NAMES),
    split=_split_projections,
    join=_join_projections,
)
