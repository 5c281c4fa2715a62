"""One whole run, and one cascade, against a real server: llama.cpp with SmolLM2-Instruct.

    pip install gguf
    python scripts/try_llama_cpp.py OUT [--server llama-server] [--size 135M] [--budget 36]

The texts are the demo's messages, which are model-written and model-labelled. The run gets only
the class names.
"""

import argparse
import contextlib
import csv
import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import gguf
import huggingface_hub
import ml_dtypes  # noqa: F401  It lets NumPy read bfloat16.
import numpy as np
from safetensors.numpy import load_file

from jaxst import cli
from jaxst.cli.demo import example_split
from jaxst.teachers.journal import digest


def convert(name: str, file: Path) -> None:
    """Writes a checkpoint of SmolLM2 as GGUF."""
    wanted = ["*.json", "merges.txt", "model.safetensors"]
    folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
    config = json.loads((folder / "config.json").read_bytes())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    tokens, _, kinds = zip(*gguf.vocab.BpeVocab(folder).all_tokens(), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    is_special = [token.startswith("<|") and token.endswith("|>") for token in tokens]
    writer.add_token_types(np.where(is_special, gguf.TokenType.CONTROL, kinds).tolist())
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, tensor in load_file(folder / "model.safetensors").items():
        if count := heads.get(key.split(".")[-2]):  # llama.cpp rotates neighbouring pairs.
            tensor = (
                tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            )
        writer.add_tensor(names.get_name(key, try_suffixes=[".weight"]), tensor.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def serving(program: str, model: Path) -> Iterator[str]:
    """Yields the address of a new server on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        program,
        "-m",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "-t",
        1,
        "-np",
        1,
        "-c",
        2048,
    ]
    with (
        model.with_suffix(".log").open("w") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as server,
    ):
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(0.5)
            else:
                raise SystemExit(f"The server stopped. See {log.name}.")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--server", default="llama-server")
    parser.add_argument("--size", default="135M", choices=["135M", "360M", "1.7B"])
    parser.add_argument("--budget", default="36")
    args = parser.parse_args()
    out, name = args.out, f"SmolLM2-{args.size}-Instruct"
    out.mkdir(parents=True, exist_ok=True)
    if not (model := out / f"{name}.gguf").exists():
        convert(f"HuggingFaceTB/{name}", model)
    _, pool, test = example_split()
    with Path(cli.__file__).with_name("demo_messages.csv").open(encoding="utf-8") as file:
        truth = {digest(row["text"]): row["label"] for row in csv.DictReader(file)}
    tables = {"pool": [["text"], *zip(pool)], "test": [["text", "label"], *test]}
    for role, rows in tables.items():
        with (out / f"{role}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)

    def jaxst(*words: object) -> None:
        if status := cli.main(list(map(str, words))):
            raise SystemExit(status)

    with serving(args.server, model) as url:
        llm = "--llm", name, "--llm.base_url", url, "--llm.concurrency", 2
        rows = "--unlabeled", out / "pool.csv", "--test", out / "test.csv", "--effort", "quick"
        classes = "--classes", ",".join(sorted(set(truth.values())))
        jaxst("train", *rows, *classes, *llm, "--llm.budget", args.budget, "--out", out / "run")
        unsure = "--min-confidence", 0.9, "--llm.budget", 4, "--out", out / "predictions.csv"
        jaxst("predict", out / "run", out / "test.csv", *llm, *unsure)
    metrics = json.loads((out / "run" / "metrics.json").read_bytes())
    calls = map(json.loads, (out / "run" / "llm.jsonl").read_bytes().splitlines())
    right = [call["labels"] == [truth[call["text"]]] for call in calls if "labels" in call]
    found = {"answers": len(right), "right": sum(right), "test": metrics["test"]["accuracy"]}
    print(json.dumps(found | {"llm": metrics["llm"]}, indent=2))


if __name__ == "__main__":
    main()
