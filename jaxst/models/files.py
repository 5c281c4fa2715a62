"""Reads and writes a checkpoint's JSON and safetensors files. Pickles are never opened."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (registers bfloat16 with NumPy)
import numpy as np
import safetensors.numpy

from jaxst.errors import JaxstError

Tensors = dict[str, np.ndarray]  # By their names in a checkpoint.


def damaged(path: Path, cause: object) -> JaxstError:
    """The error for a file of a checkpoint that cannot be read."""
    return JaxstError(
        f"{path} is missing or damaged ({cause}). Delete it, and download or copy the model again."
    )


def read_json(path: Path, kind: type = dict, *, optional: bool = False) -> Any:
    """Reads a JSON value of type `kind`. An `optional` file that is absent gives an empty one."""
    if optional and not path.exists():
        return kind()
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if not isinstance(value, kind):
        raise damaged(path, f"expected a {kind.__name__}")
    return value


def write_json(path: Path, value: object) -> None:
    """Writes `value` as JSON, and creates the folder if it is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_tensors(folder: Path, model: str) -> Tensors:
    """The tensors in a folder's `model.safetensors`, or in its shards."""
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists():
        paths = [single]
    elif index.exists():
        shards = set(read_json(index).get("weight_map", {}).values())
        paths = [folder / Path(shard).name for shard in sorted(shards)]
    else:
        raise JaxstError(
            f"{model} has no model.safetensors. If its weights are in pytorch_model.bin, a pickle "
            f"that jaxst does not open, convert them: python scripts/convert_bin.py {model} FOLDER"
        )
    tensors: Tensors = {}
    for path in paths:
        try:
            tensors |= safetensors.numpy.load_file(path)
        except (OSError, TypeError, safetensors.SafetensorError) as error:
            raise damaged(path, error) from error
    return tensors


def write_tensors(folder: Path, tensors: Tensors) -> None:
    """Writes a folder's `model.safetensors`, marked as having PyTorch's layout."""
    # `save_file` raises no OSError on a full disk, and makes the file readable by its owner only.
    data = safetensors.numpy.save(tensors, metadata={"format": "pt"})
    (folder / "model.safetensors").write_bytes(data)
