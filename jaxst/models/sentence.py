"""Reads and writes what a sentence-transformers model adds to its encoder: modules and a prompt."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer, normalizers

from jaxst.errors import JaxstError
from jaxst.models.architecture import Architecture, Pooling, Projection
from jaxst.models.files import Tensors, damaged, read_json, read_tensors, write_json, write_tensors

_SETTINGS = "config_sentence_transformers.json"
_POOLINGS: dict[str, Pooling] = {"mean": "mean", "cls": "first"}
_TORCH_ACTIVATIONS = {
    "identity": "torch.nn.modules.linear.Identity",
    "tanh": "torch.nn.modules.activation.Tanh",
    "relu": "torch.nn.modules.activation.ReLU",
    "gelu": "torch.nn.modules.activation.GELU",
    "silu": "torch.nn.modules.activation.SiLU",
}
# The e5 models were trained with a prefix, which only their cards mention. Those with "instruct"
# in their name take a description of the task instead.
_E5_NAME = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)
_E5_PREFIX = "query: "


def _unsupported(what: str) -> JaxstError:
    return JaxstError(
        f"A sentence-transformers model with {what} is not supported. Choose one made of "
        "Transformer, Pooling (mean or CLS) and, optionally, Dense modules and then Normalize."
    )


def read_modules(folder: Path, arch: Architecture, num_labels: int) -> tuple[Architecture, Tensors]:
    """Applies `modules.json` to the architecture, and reads the tensors of the Dense modules.

    A last Dense module without an activation and with `num_labels` outputs is the head.
    """
    path = folder / "modules.json"
    try:
        modules = read_json(path, list, optional=True)
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        folders = [folder / module["path"] for module in modules]
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged(path, repr(error)) from error
    if kinds in ([], ["Transformer"]):  # The latter is how a cross-encoder is saved.
        return arch, {}

    dense_folders = [path for kind, path in zip(kinds, folders, strict=True) if kind == "Dense"]
    layers = [_read_dense(path) for path in dense_folders]
    has_head = kinds[-1] == "Dense" and layers[-1] == Projection(num_labels, "identity")
    arch = dataclasses.replace(
        arch,
        projections=tuple(layers[:-1] if has_head else layers),
        normalize="Normalize" in kinds,
        pooler_activation=None,
        pooler_norm=False,
        pooler_dropout=0.0,
        head_dropout=0.0,
    )
    if kinds != _module_kinds(arch, has_head):
        raise _unsupported(f"the modules {', '.join(kinds)}")
    tensors = {
        f"{prefix}.{name.removeprefix('linear.')}": tensor
        for prefix, path in zip(_dense_names(arch, has_head), dense_folders, strict=True)
        for name, tensor in read_tensors(path, str(path)).items()
    }
    pooling = _read_pooling(folders[1], has_prompt=bool(_default_prompt(folder)))
    return dataclasses.replace(arch, pooling=pooling), tensors


def _module_kinds(arch: Architecture, has_head: bool) -> list[str]:
    projections, normalize = ["Dense"] * len(arch.projections), ["Normalize"] * arch.normalize
    return ["Transformer", "Pooling", *projections, *normalize, *["Dense"] * has_head]


def _dense_names(arch: Architecture, has_head: bool) -> list[str]:
    """The names under which `weights.to_params` expects the Dense modules' tensors."""
    return [f"projection_{i}" for i in range(len(arch.projections))] + ["linear"] * has_head


def _read_pooling(folder: Path, has_prompt: bool) -> Pooling:
    config = read_json(folder / "config.json")
    if has_prompt and not config.get("include_prompt", True):
        raise _unsupported("a default prompt that pooling leaves out (include_prompt is false)")
    flags = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    mode = config.get("pooling_mode") or [flag.removeprefix("pooling_mode_") for flag in flags]
    mode = mode if isinstance(mode, str) else " + ".join(mode)
    short = mode.removesuffix("_tokens").removesuffix("_token")
    if short not in _POOLINGS:
        raise _unsupported(f"the pooling {mode!r}")
    return _POOLINGS[short]


def _read_dense(folder: Path) -> Projection:
    config = read_json(folder / "config.json")
    usual = dict.fromkeys(("module_input_name", "module_output_name"), "sentence_embedding")
    for key, value in (usual | {"use_residual": False}).items():
        if (config.get(key) or value) != value:
            raise _unsupported(f"a Dense module whose {key} is {config[key]!r}")
    activation = config.get("activation_function", _TORCH_ACTIVATIONS["tanh"])
    names = [name for name, torch_name in _TORCH_ACTIVATIONS.items() if torch_name == activation]
    if not names:
        raise _unsupported(f"a Dense module whose activation is {activation}")
    if "out_features" not in config:
        raise damaged(folder / "config.json", "it lacks out_features")
    return Projection(config["out_features"], names[0], config.get("bias", True))


def _default_prompt(folder: Path) -> str:
    settings = read_json(folder / _SETTINGS, optional=True)
    name, prompts = settings.get("default_prompt_name"), settings.get("prompts") or {}
    if name and name not in prompts:
        raise damaged(folder / _SETTINGS, f"its default prompt {name!r} is not among its prompts")
    return (prompts[name] or "") if name else ""


def read_prefix(folder: Path, arch: Architecture) -> str:
    """The text that the checkpoint expects before each input: its default prompt, or e5's."""
    # A model that jaxst saved states its prefix, so the name of its folder does not count.
    may_be_e5 = arch.pooler_activation is None and not (folder / "jaxst.json").exists()
    # The hub's cache keeps a model in models--OWNER--NAME/snapshots/COMMIT.
    folder = folder.absolute()
    name = folder.parent.parent.name if folder.parent.name == "snapshots" else folder.name
    return _default_prompt(folder) or (_E5_PREFIX if may_be_e5 and _E5_NAME.search(name) else "")


def apply_lowercasing(folder: Path, tokenizer: Tokenizer) -> None:
    """Makes the tokenizer lowercase its input, if sentence-transformers would do so first."""
    if read_json(folder / "sentence_bert_config.json", optional=True).get("do_lower_case"):
        rest = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *rest])


def write_modules(folder: Path, arch: Architecture, tensors: Tensors) -> Tensors:
    """Writes the modules that follow the encoder, the head last, and returns the other tensors."""
    has_head = arch.num_labels > 0
    kinds = _module_kinds(arch, has_head)
    paths = [f"{index}_{kind}" if index else "" for index, kind in enumerate(kinds)]
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(zip(kinds, paths, strict=True))
    ]
    write_json(folder / "modules.json", modules)
    pooling = {
        "word_embedding_dimension": arch.hidden_size,
        "pooling_mode_cls_token": arch.pooling == "first",
        "pooling_mode_mean_tokens": arch.pooling == "mean",
    }
    write_json(folder / paths[1] / "config.json", pooling)

    rest = dict(tensors)
    layers: Sequence[Projection] = (*arch.projections, Projection(arch.num_labels, "identity"))
    dense_folders = [folder / path for path in paths if path.endswith("Dense")]
    for name, layer, path in zip(_dense_names(arch, has_head), layers, dense_folders, strict=False):
        parts = ("weight", "bias") if layer.bias else ("weight",)
        own = {f"linear.{part}": rest.pop(f"{name}.{part}") for part in parts}
        config = {
            "in_features": own["linear.weight"].shape[1],
            "out_features": layer.size,
            "bias": layer.bias,
            "activation_function": _TORCH_ACTIVATIONS[layer.activation],
        }
        write_json(path / "config.json", config)
        write_tensors(path, own)
    return rest


def write_settings(folder: Path, max_length: int, prefix: str) -> None:
    """Writes where sentence-transformers truncates a text, and the prompt that it puts first."""
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": max_length})
    prompt = {"prompts": {"classification": prefix}, "default_prompt_name": "classification"}
    write_json(folder / _SETTINGS, prompt if prefix else {})
