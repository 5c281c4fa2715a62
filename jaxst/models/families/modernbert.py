"""ModernBERT (Warner et al., 2024).

Its layers normalise first, have a gated feed-forward block and no biases. Positions are rotary,
and most layers attend only within a sliding window.
"""

import functools
from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxst.models.activations import ACTIVATIONS
from jaxst.models.architecture import Architecture, RotaryLayer
from jaxst.models.attention import Attention
from jaxst.models.dense import Dense
from jaxst.models.dropout import Seeds, dropout, fold_in
from jaxst.models.families import base
from jaxst.models.files import Tensors
from jaxst.models.layers import Layer, layer_norm
from jaxst.models.tokens import first_tokens

_ROLES = ("query", "key", "value")


class PreNormLayer(Layer):
    """Attention, then a gated feed-forward block, each applied to a normalised input."""

    @nn.compact
    def __call__(
        self,
        inputs: jax.Array,
        segments: jax.Array,
        distances: jax.Array | None,
        seeds: Seeds,
        slots: int | None = None,
    ) -> jax.Array:
        """Returns a vector for every token or, given `slots`, only for each text's first token."""
        arch = self.architecture
        dense = functools.partial(Dense, dtype=self.dtype, use_bias=False)
        norm = functools.partial(layer_norm, arch, self.dtype)

        # The embeddings end with a LayerNorm, so the first layer has none of its own.
        normalized = norm("attention_norm")(inputs) if self.index else inputs
        rotary = arch.rotary[self.index]
        attention = Attention(arch, self.dtype, self.attention, rotary, name="attention")
        mixed = attention(normalized, segments, distances, fold_in(seeds, 0))
        if slots is not None:
            inputs, mixed = (first_tokens(x, segments, slots) for x in (inputs, mixed))
        mixed = dense(arch.hidden_size, name="attention_output")(mixed)
        # The sum over layers reaches tens of thousands, so bfloat16 would lose the later terms.
        hidden = inputs.astype(jnp.float32) + dropout(
            mixed, arch.attention_dropout, fold_in(seeds, 1)
        )

        wide = dense(2 * arch.intermediate_size, name="expand")(norm("expand_norm")(hidden))
        activated, gate = jnp.split(wide, 2, axis=-1)
        wide = ACTIVATIONS[arch.activation](activated) * gate
        wide = dropout(wide, arch.gated_dropout, fold_in(seeds, 2))
        hidden += dense(arch.hidden_size, name="contract")(wide)
        return norm("final_norm")(hidden) if self.index == arch.num_layers - 1 else hidden


def _read_config(config: base.Config) -> Architecture:
    biases = ("attention_bias", "mlp_bias", "norm_bias", "classifier_bias")
    base.require(config, **dict.fromkeys(biases, False), rope_scaling=None)
    return Architecture(
        family=config["model_type"],
        vocab_size=config["vocab_size"],
        hidden_size=config["hidden_size"],
        intermediate_size=config["intermediate_size"],
        num_layers=config["num_hidden_layers"],
        num_heads=config["num_attention_heads"],
        max_length=config.get("max_position_embeddings", 8192),
        num_positions=0,
        activation=base.read_activation(config, "hidden_activation", "gelu"),
        layer_norm_eps=config.get("norm_eps", 1e-5),
        pre_norm=True,
        bias=False,
        key_bias=False,
        rotary=tuple(_rotary_layer(config, i) for i in range(config["num_hidden_layers"])),
        pooling="mean" if config.get("classifier_pooling") == "mean" else "first",
        pooler_activation=base.read_activation(config, "classifier_activation", "gelu"),
        pooler_norm=True,
        hidden_dropout=config.get("embedding_dropout", 0.0),
        attention_dropout=config.get("attention_dropout", 0.0),
        gated_dropout=config.get("mlp_dropout", 0.0),
        head_dropout=config.get("classifier_dropout", 0.0),
    )


def _rotary_layer(config: base.Config, index: int) -> RotaryLayer:
    """Reads `layer_types` and `rope_parameters`, or the keys that transformers 4 had for them."""
    if "layer_types" in config:
        is_local = config["layer_types"][index] == "sliding_attention"
    else:
        is_local = index % config.get("global_attn_every_n_layers", 3) > 0
    kind = "sliding_attention" if is_local else "full_attention"
    rope = config.get("rope_parameters", {}).get(kind) or {}
    base.require({**config, **rope}, rope_type="default")
    old_key, default = ("local_rope_theta", 1e4) if is_local else ("global_rope_theta", 1.6e5)
    window = config.get("local_attention", 128) // 2 if is_local else None
    return RotaryLayer(rope.get("rope_theta") or config.get(old_key, default), window)


def _encoder_weights(arch: Architecture) -> Iterator[base.Weight]:
    width, wide = arch.hidden_size, arch.intermediate_size
    dense = functools.partial(base.dense, bias=False)
    norm = functools.partial(base.norm, width=width, bias=False)
    yield from base.table("embeddings/words", "embeddings.tok_embeddings", arch.vocab_size, width)
    yield from norm("embeddings/norm", "embeddings.norm")
    for index in range(arch.num_layers):
        path, name = f"layer_{index}", f"layers.{index}"
        if index:
            yield from norm(f"{path}/attention_norm", f"{name}.attn_norm")
        for role in _ROLES:
            yield from dense(f"{path}/attention/{role}", f"{name}.attn.{role}", width, width)
        yield from dense(f"{path}/attention_output", f"{name}.attn.Wo", width, width)
        yield from norm(f"{path}/expand_norm", f"{name}.mlp_norm")
        yield from dense(f"{path}/expand", f"{name}.mlp.Wi", 2 * wide, width)
        yield from dense(f"{path}/contract", f"{name}.mlp.Wo", width, wide)
    yield from norm(f"layer_{arch.num_layers - 1}/final_norm", "final_norm")


def _split_projections(tensors: Tensors, arch: Architecture) -> Tensors:
    """Splits `Wqkv`, which stacks the query, key and value projections."""
    split = dict(tensors)
    for name in tensors:
        if name.endswith("Wqkv.weight"):
            parts = zip(_ROLES, np.array_split(split.pop(name), 3), strict=True)
            split |= {name.replace("Wqkv", role): part for role, part in parts}
    return split


def _join_projections(tensors: Tensors, arch: Architecture) -> Tensors:
    joined = dict(tensors)
    for index in range(arch.num_layers):
        parts = [joined.pop(f"layers.{index}.attn.{role}.weight") for role in _ROLES]
        joined[f"layers.{index}.attn.Wqkv.weight"] = np.concatenate(parts)
    return joined


MODERNBERT = base.Family(
    model_type="modernbert",
    class_prefix="ModernBert",
    weight_prefix="model.",
    read_config=_read_config,
    encoder_weights=_encoder_weights,
    block=PreNormLayer,
    pooler="head.dense",
    pooler_norm="head.norm",
    encoder_has_pooler=False,
    pretraining_heads=("decoder.", "head."),
    split=_split_projections,
    join=_join_projections,
)
