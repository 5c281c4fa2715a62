"""Saves a model in the format of transformers or of sentence-transformers."""

from os import PathLike
from pathlib import Path

import numpy as np

from jaxst.models.architecture import Architecture
from jaxst.models.families import FAMILIES
from jaxst.models.files import Tensors, write_json, write_tensors
from jaxst.models.pretrained import Pretrained
from jaxst.models.sentence import write_modules, write_settings
from jaxst.models.tokenizer import write_tokenizer
from jaxst.models.weights import prefixed_names, to_tensors

# Entries of the source's config.json that describe its old head, weights or code.
_STALE = {
    *("id2label", "label2id", "num_labels", "_num_labels", "problem_type", "finetuning_task"),
    *("_name_or_path", "auto_map", "tokenizer_class", "torch_dtype", "sentence_transformers"),
}


def save_pretrained(
    pretrained: Pretrained,
    folder: str | PathLike[str],
    *,
    max_length: int | None = None,
    multi_label: bool = False,
) -> None:
    """Writes weights, configs and tokenizer in the format of the library the model came from.

    Args:
        pretrained: The model. Its parameters may be NumPy or JAX arrays.
        folder: Where to write. It is created if it is missing.
        max_length: Where other libraries should truncate texts; by default the model's limit.
        multi_label: Whether transformers should apply a sigmoid to each logit, and no softmax.
    """
    folder, arch = Path(folder), pretrained.architecture
    max_length = min(max_length or arch.max_length, arch.max_length)
    problem = {"problem_type": "multi_label_classification"} if multi_label else {}
    write_json(folder / "config.json", _config(pretrained) | problem)
    has_types = arch.num_types > 0
    write_tokenizer(folder, pretrained.tokenizer, pretrained.special_tokens, max_length, has_types)

    tensors = to_tensors(pretrained.params, arch)
    if arch.pooler_activation:
        # A sentence-transformers model that was saved here before would have left this file.
        (folder / "modules.json").unlink(missing_ok=True)
        write_tensors(folder, prefixed_names(tensors, arch))
    else:
        write_tensors(folder, write_modules(folder, arch, tensors) | _placeholder_pooler(arch))
        write_settings(folder, max_length, pretrained.prefix)


def _placeholder_pooler(arch: Architecture) -> Tensors:
    """A pooler to keep transformers from warning of missing weights. Nothing ever applies it."""
    identity = np.eye(arch.hidden_size, dtype=np.float32)
    pooler = {"pooler.dense.weight": identity, "pooler.dense.bias": np.zeros_like(identity[0])}
    return pooler if FAMILIES[arch.family].encoder_has_pooler else {}


def _config(pretrained: Pretrained) -> dict[str, object]:
    arch, labels = pretrained.architecture, pretrained.labels
    config = {key: value for key, value in pretrained.config.items() if key not in _STALE}
    role = "ForSequenceClassification" if labels and arch.pooler_activation else "Model"
    config |= {"architectures": [FAMILIES[arch.family].class_prefix + role], "dtype": "float32"}
    if labels:
        config["id2label"] = dict(enumerate(labels))
        config["label2id"] = {label: index for index, label in enumerate(labels)}
    return config
