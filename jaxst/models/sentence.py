"""Reads and writes the modules that a sentence-transformers model has after its encoder."""

import dataclasses
from pathlib import Path

from tokenizers import Tokenizer, normalizers

from jaxst.errors import JaxstError
from jaxst.models.architecture import Architecture, Pooling
from jaxst.models.files import Tensors, damaged, read_json, read_tensors, write_json, write_tensors

_IDENTITY = "torch.nn.modules.linear.Identity"
_LINEAR = {"bias": True, "activation_function": _IDENTITY}
_POOLINGS: dict[str, Pooling] = {"mean": "mean", "cls": "first"}


def _unsupported(what: str) -> JaxstError:
    return JaxstError(
        f"A sentence-transformers model with {what} is not supported. "
        "Choose one made of Transformer, Pooling (mean or CLS) and, optionally, Normalize."
    )


def read_modules(folder: Path, arch: Architecture, num_labels: int) -> tuple[Architecture, Tensors]:
    """Applies `modules.json` to the architecture, and reads the head's tensors if there is one."""
    path = folder / "modules.json"
    try:
        modules = read_json(path, list, optional=True)
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        folders = [folder / module["path"] for module in modules]
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged(path, repr(error)) from error
    if kinds in ([], ["Transformer"]):  # The latter is how a cross-encoder is saved.
        return arch, {}
    tails: tuple[list[str], ...] = ([], ["Normalize"], ["Dense"], ["Normalize", "Dense"])
    if kinds[:2] != ["Transformer", "Pooling"] or kinds[2:] not in tails:
        raise _unsupported(f"the modules {', '.join(kinds)}")
    settings = read_json(folder / "config_sentence_transformers.json", optional=True)
    if settings.get("prompts", {}).get(settings.get("default_prompt_name")):
        raise _unsupported("a default prompt")

    pooling, normalize = _read_pooling(folders[1]), "Normalize" in kinds
    arch = dataclasses.replace(arch, pooling=pooling, normalize=normalize, pooler_activation=None)
    arch = dataclasses.replace(arch, pooler_dropout=0.0, head_dropout=0.0)
    return arch, _read_head(folders[-1], num_labels) if "Dense" in kinds else {}


def _read_pooling(folder: Path) -> Pooling:
    config = read_json(folder / "config.json")
    flags = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    mode = config.get("pooling_mode") or [flag.removeprefix("pooling_mode_") for flag in flags]
    mode = mode if isinstance(mode, str) else " + ".join(mode)
    short = mode.removesuffix("_tokens").removesuffix("_token")
    if short not in _POOLINGS:
        raise _unsupported(f"the pooling {mode!r}")
    return _POOLINGS[short]


def _read_head(folder: Path, num_labels: int) -> Tensors:
    config = read_json(folder / "config.json")
    if config.get("activation_function") != _IDENTITY or config.get("out_features") != num_labels:
        raise _unsupported("a Dense module other than a classifier")
    return read_tensors(folder, str(folder))


def apply_lowercasing(folder: Path, tokenizer: Tokenizer) -> None:
    """Makes the tokenizer lowercase its input, if sentence-transformers would do so first."""
    if read_json(folder / "sentence_bert_config.json", optional=True).get("do_lower_case"):
        rest = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *rest])


def write_modules(folder: Path, arch: Architecture, head: Tensors, max_length: int) -> None:
    """Writes the modules that follow the encoder, with the head as the last of them."""
    kinds = ["Transformer", "Pooling", *["Normalize"] * arch.normalize, *["Dense"] * bool(head)]
    paths = [f"{index}_{kind}" if index else "" for index, kind in enumerate(kinds)]
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(zip(kinds, paths, strict=True))
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": max_length})
    pooling = {
        "word_embedding_dimension": arch.hidden_size,
        "pooling_mode_cls_token": arch.pooling == "first",
        "pooling_mode_mean_tokens": arch.pooling == "mean",
    }
    write_json(folder / paths[1] / "config.json", pooling)
    if head:
        sizes = {"in_features": arch.hidden_size, "out_features": arch.num_labels}
        write_json(folder / paths[-1] / "config.json", sizes | _LINEAR)
        write_tensors(folder / paths[-1], head)
