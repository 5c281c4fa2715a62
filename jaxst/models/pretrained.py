"""Loads a Hugging Face checkpoint, and gives it a new head."""

import dataclasses
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import cast

import jax
import numpy as np
from tokenizers import Tokenizer

from jaxst.errors import JaxstError
from jaxst.models.architecture import Architecture
from jaxst.models.families import read_architecture
from jaxst.models.files import read_json, read_tensors
from jaxst.models.hub import locate
from jaxst.models.sentence import apply_lowercasing, read_modules, read_prefix
from jaxst.models.tokenizer import read_special_tokens, read_tokenizer
from jaxst.models.weights import Params, head_name, plain_names, to_params


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """Everything needed to run a checkpoint and to save it again.

    Attributes:
        architecture: The description from which a `Transformer` is built.
        params: The parameters, as float32 NumPy arrays. They lack "head" if `labels` is None.
        tokenizer: A tokenizer that adds the special tokens, and neither pads nor truncates.
        labels: The names of the head's outputs.
        name: The hub name or folder that was asked for.
        revision: The hub commit that was read.
        folder: The local folder that was read.
        config: The contents of `config.json`.
        special_tokens: Tokens by role, such as `{"mask_token": "[MASK]"}`.
        prefix: What the checkpoint expects before each text, such as "query: " for e5.
    """

    architecture: Architecture
    params: Params = dataclasses.field(repr=False)
    tokenizer: Tokenizer = dataclasses.field(repr=False)
    labels: tuple[str, ...] | None
    name: str
    revision: str | None
    folder: Path
    config: Mapping[str, object] = dataclasses.field(repr=False)
    special_tokens: Mapping[str, str] = dataclasses.field(repr=False)
    prefix: str = ""


def load_pretrained(name_or_dir: str | PathLike[str], revision: str | None = None) -> Pretrained:
    """Loads a checkpoint from a folder, or else from the Hugging Face hub.

    Raises:
        JaxstError: If it cannot be found or read, or if it has a part that jaxst cannot run.
    """
    name = str(name_or_dir)
    folder, commit = locate(name, revision)
    config = read_json(folder / "config.json")
    names = config.get("id2label") or {}
    arch, module_tensors = read_modules(folder, read_architecture(config), len(names))

    tensors = plain_names(read_tensors(folder, name), arch) | module_tensors
    if (kernel := tensors.get(f"{head_name(arch)}.weight")) is not None:
        arch = dataclasses.replace(arch, num_labels=len(names) or len(kernel))
    params = to_params(tensors, arch)
    labels = tuple(str(names.get(str(i), f"LABEL_{i}")) for i in range(arch.num_labels))

    tokenizer = read_tokenizer(folder)
    apply_lowercasing(folder, tokenizer)
    if tokenizer.get_vocab_size() > arch.vocab_size:
        raise JaxstError(
            f"The tokenizer of {name} has {tokenizer.get_vocab_size()} tokens, but the model only "
            f"{arch.vocab_size}. Restore the tokenizer that the model was trained with."
        )
    return Pretrained(
        architecture=arch,
        params=params,
        tokenizer=tokenizer,
        labels=labels or None,
        name=name,
        revision=commit,
        folder=folder,
        config=config,
        special_tokens=read_special_tokens(folder, tokenizer),
        prefix=read_prefix(folder, arch),
    )


def with_new_head(pretrained: Pretrained, labels: Sequence[str], key: jax.Array) -> Pretrained:
    """Gives the model a random head for `labels`, and a random pooler if it lacks one."""
    arch = dataclasses.replace(pretrained.architecture, num_labels=len(labels))
    scale = cast(float, pretrained.config.get("initializer_range", 0.02))

    def dense(key: jax.Array, outputs: int, bias: bool = True) -> Params:
        kernel = scale * jax.random.normal(key, (arch.embedding_size, outputs), np.float32)
        biases = {"bias": np.zeros(outputs, np.float32)} if bias else {}
        return {"kernel": np.asarray(kernel), **biases}

    head_key, pooler_key = jax.random.split(key)
    params = pretrained.params | {"head": dense(head_key, len(labels))}
    if arch.pooler_activation and "pooler" not in params:
        params["pooler"] = dense(pooler_key, arch.hidden_size, arch.bias)
        if arch.pooler_norm:
            params["pooler_norm"] = {"scale": np.ones(arch.hidden_size, np.float32)}
    return dataclasses.replace(pretrained, architecture=arch, params=params, labels=tuple(labels))
