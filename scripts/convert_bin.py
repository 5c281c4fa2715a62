"""Converts a checkpoint that has only pytorch_model.bin into a folder that jaxst reads.

    python scripts/convert_bin.py MODEL FOLDER

Needs torch. A .bin file is a pickle. This reads it with `weights_only=True`, which refuses
anything but tensors; even so, convert only models whose source you trust.
"""

import argparse
import shutil
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import save_file

WEIGHTS = "pytorch_model*.bin"
OTHER_FILES = ("*.json", "*.txt", "*.model")


def convert(source: Path, target: Path) -> None:
    """Converts one folder, merging its shards, and copies its configs and vocabulary."""
    target.mkdir(parents=True, exist_ok=True)
    for pattern in OTHER_FILES:
        for path in source.glob(pattern):
            if not path.name.endswith(".index.json"):
                shutil.copyfile(path, target / path.name)
    tensors: dict[str, torch.Tensor] = {}
    for shard in source.glob(WEIGHTS):
        tensors |= torch.load(shard, map_location="cpu", weights_only=True)
    if tensors:
        # safetensors refuses tied weights, which share memory.
        untied = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
        save_file(untied, target / "model.safetensors", metadata={"format": "pt"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="a hub name or a folder")
    parser.add_argument("folder", type=Path, help="where to write; must not exist")
    args = parser.parse_args()
    if args.folder.exists():
        parser.error(f"{args.folder} exists. Choose a new folder.")

    source = Path(args.model)
    if not source.is_dir():
        source = Path(snapshot_download(args.model, allow_patterns=[f"*{WEIGHTS}", *OTHER_FILES]))
    if not any(source.glob(WEIGHTS)):
        parser.error(f"{args.model} has no pytorch_model.bin.")
    convert(source, args.folder)
    for module in source.glob("[0-9]_*/"):  # A sentence-transformers model's modules.
        convert(module, args.folder / module.name)
    print(f"Wrote {args.folder}. Use it with --model {args.folder}")


if __name__ == "__main__":
    main()
