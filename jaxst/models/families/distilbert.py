"""DistilBERT (Sanh et al., 2019): BERT without token types, and with other names for everything."""

import functools

from jaxst.models.architecture import Architecture
from jaxst.models.families import base, bert
from jaxst.models.layers import Layer

_LAYER_NAMES = {
    "attention/query": "attention.q_lin",
    "attention/key": "attention.k_lin",
    "attention/value": "attention.v_lin",
    "attention_output": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "expand": "ffn.lin1",
    "contract": "ffn.lin2",
    "output_norm": "output_layer_norm",
}


def _read_config(config: base.Config) -> Architecture:
    return Architecture(
        family=config["model_type"],
        vocab_size=config["vocab_size"],
        hidden_size=config["dim"],
        intermediate_size=config["hidden_dim"],
        num_layers=config["n_layers"],
        num_heads=config["n_heads"],
        max_length=config.get("max_position_embeddings", 512),
        num_positions=config.get("max_position_embeddings", 512),
        activation=base.read_activation(config, "activation", "gelu"),
        pooler_activation="relu",
        hidden_dropout=config.get("dropout", 0.1),
        attention_dropout=config.get("attention_dropout", 0.1),
        attention_output_dropout=0.0,
        head_dropout=config.get("seq_classif_dropout", 0.2),
    )


DISTILBERT = base.Family(
    model_type="distilbert",
    class_prefix="DistilBert",
    weight_prefix="distilbert.",
    read_config=_read_config,
    encoder_weights=functools.partial(
        bert.encoder_weights, layer_names=_LAYER_NAMES, stack="transformer.layer"
    ),
    block=Layer,
    pooler="pre_classifier",
    encoder_has_pooler=False,
    pretraining_heads=("vocab_transform.", "vocab_layer_norm.", "vocab_projector."),
)
