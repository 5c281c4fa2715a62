"""MPNet (Song et al., 2020): RoBERTa with a learned attention bias for each relative distance."""

import dataclasses
from collections.abc import Iterator

from jaxst.models.architecture import Architecture
from jaxst.models.families import base, bert, roberta

_BUCKETS = 32
_LAYER_NAMES = bert.LAYER_NAMES | {
    "attention/query": "attention.attn.q",
    "attention/key": "attention.attn.k",
    "attention/value": "attention.attn.v",
    "attention_output": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
}


def _read_config(config: base.Config) -> Architecture:
    # transformers uses these values whatever the config says.
    base.require(config, relative_attention_num_buckets=_BUCKETS, pad_token_id=1)
    return dataclasses.replace(roberta.read_config(config), num_types=0, distance_buckets=_BUCKETS)


def _encoder_weights(arch: Architecture) -> Iterator[base.Weight]:
    yield from bert.encoder_weights(arch, _LAYER_NAMES)
    shape = arch.distance_buckets, arch.num_heads
    yield from base.table("embeddings/distances", "encoder.relative_attention_bias", *shape)


MPNET = roberta.ROBERTA._replace(
    model_type="mpnet",
    class_prefix="MPNet",
    weight_prefix="mpnet.",
    read_config=_read_config,
    encoder_weights=_encoder_weights,
)
