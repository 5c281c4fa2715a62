"""The record that describes a model family, and helpers for writing one."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import flax.linen as nn

from jaxst.errors import JaxstError
from jaxst.models.activations import ACTIVATIONS
from jaxst.models.architecture import Architecture
from jaxst.models.files import Tensors

Config = Mapping[str, Any]  # The contents of a config.json.


class Weight(NamedTuple):
    """One parameter, as Flax and a Hugging Face checkpoint each know it."""

    path: str  # In the Flax parameters, such as "layer_0/expand/kernel".
    name: str  # In the checkpoint, without the family's `weight_prefix`.
    shape: tuple[int, ...]  # In the checkpoint.


class Family(NamedTuple):
    """All that is particular to one `model_type` of Hugging Face.

    Attributes:
        model_type: The family's name in `config.json`.
        class_prefix: How transformers' class names begin: "Bert" for `BertModel`.
        weight_prefix: What a classifier's checkpoint puts before the encoder's weight names.
        read_config: Turns the contents of `config.json` into an `Architecture`.
        encoder_weights: Lists the weights of the embeddings and the layers.
        block: The Flax module of one layer, with the fields and arguments of `layers.Layer`.
        pooler: The checkpoint's name for a classifier's dense layer after pooling.
        pooler_norm: The checkpoint's name for the LayerNorm after the pooler, if there is one.
        head: The checkpoint's name for a classifier's last layer.
        encoder_has_pooler: Whether transformers' plain encoder includes a `pooler.dense` layer.
        pretraining_heads: How the names of weights begin that only pretraining uses.
        split: Splits tensors that the checkpoint stores fused into those of `encoder_weights`.
        join: The inverse of `split`.
    """

    model_type: str
    class_prefix: str
    weight_prefix: str
    read_config: Callable[[Config], Architecture]
    encoder_weights: Callable[[Architecture], Iterator[Weight]]
    block: type[nn.Module]
    pooler: str = "pooler.dense"
    pooler_norm: str | None = None
    head: str = "classifier"
    encoder_has_pooler: bool = True
    pretraining_heads: tuple[str, ...] = (
        "cls.",
        "lm_head.",
        "lm_predictions.",
        "mask_predictions.",
    )
    split: Callable[[Tensors, Architecture], Tensors] = lambda tensors, _: tensors
    join: Callable[[Tensors, Architecture], Tensors] = lambda tensors, _: tensors


def require(config: Config, **supported: object) -> None:
    """Refuses a config in which any of these settings has another value than the supported one."""
    for key, value in supported.items():
        if config.get(key, value) != value:
            raise JaxstError(
                f"A {config['model_type']} model with {key}={config[key]!r} is not supported. "
                f"Choose one with {key}={value!r}."
            )


def read_activation(config: Config, key: str, default: str) -> str:
    """The name of the activation under `key`, which must be a supported one."""
    name = config.get(key, default)
    if name not in ACTIVATIONS:
        raise JaxstError(
            f"A model with {key}={name!r} is not supported. "
            f"Choose one with any of: {', '.join(ACTIVATIONS)}."
        )
    return name


def table(path: str, name: str, rows: int, width: int) -> Iterator[Weight]:
    """The weight of an embedding table, or nothing if the table has no rows."""
    if rows:
        yield Weight(f"{path}/embedding", f"{name}.weight", (rows, width))


def dense(path: str, name: str, *shape: int, bias: bool = True) -> Iterator[Weight]:
    """The weights of a linear layer, whose `shape` is PyTorch's: outputs, then inputs."""
    yield Weight(f"{path}/kernel", f"{name}.weight", shape)
    if bias:
        yield Weight(f"{path}/bias", f"{name}.bias", shape[:1])


def norm(path: str, name: str, width: int, bias: bool = True) -> Iterator[Weight]:
    """The weights of a LayerNorm."""
    yield Weight(f"{path}/scale", f"{name}.weight", (width,))
    if bias:
        yield Weight(f"{path}/bias", f"{name}.bias", (width,))
