"""BERT (Devlin et al., 2019), whose config keys and weight names most other families extend."""

from collections.abc import Iterator, Mapping

from jaxst.models.architecture import Architecture
from jaxst.models.families import base
from jaxst.models.layers import Layer

# The checkpoint's name for each part of a `Layer`.
LAYER_NAMES = {
    **{f"attention/{role}": f"attention.self.{role}" for role in ("query", "key", "value")},
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}


def read_config(config: base.Config) -> Architecture:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    base.require(config, position_embedding_type="absolute", is_decoder=False)
    base.require(config, embedding_size=width, attention_head_size=width // heads)
    hidden_dropout = config.get("hidden_dropout_prob", 0.1)
    return Architecture(
        family=config["model_type"],
        vocab_size=config["vocab_size"],
        hidden_size=width,
        intermediate_size=config["intermediate_size"],
        num_layers=config["num_hidden_layers"],
        num_heads=heads,
        max_length=config.get("max_position_embeddings", 512),
        num_positions=config.get("max_position_embeddings", 512),
        num_types=config.get("type_vocab_size", 2),
        activation=base.read_activation(config, "hidden_act", "gelu"),
        layer_norm_eps=config.get("layer_norm_eps", 1e-12),
        hidden_dropout=hidden_dropout,
        attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
        head_dropout=config.get("classifier_dropout", hidden_dropout),
    )


def encoder_weights(
    arch: Architecture, layer_names: Mapping[str, str] = LAYER_NAMES, stack: str = "encoder.layer"
) -> Iterator[base.Weight]:
    """The weights of BERT's embeddings, and those of each layer that `layer_names` lists."""
    width, wide = arch.hidden_size, arch.intermediate_size
    sizes = {"word": arch.vocab_size, "position": arch.num_positions, "token_type": arch.num_types}
    for part, (name, rows) in zip(("words", "positions", "types"), sizes.items(), strict=True):
        yield from base.table(f"embeddings/{part}", f"embeddings.{name}_embeddings", rows, width)
    yield from base.norm("embeddings/norm", "embeddings.LayerNorm", width)
    shapes = {"expand": (wide, width), "contract": (width, wide)}
    for index in range(arch.num_layers):
        for part, name in layer_names.items():
            path, name = f"layer_{index}/{part}", f"{stack}.{index}.{name}"
            if part.endswith("norm"):
                yield from base.norm(path, name, width)
            else:
                bias = arch.key_bias or not part.endswith("key")
                yield from base.dense(path, name, *shapes.get(part, (width, width)), bias=bias)


BERT = base.Family("bert", "Bert", "bert.", read_config, encoder_weights, Layer)
