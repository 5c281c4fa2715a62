"""Times jaxst beside PyTorch on the same AG News rows, and prints a table.

    python scripts/bench_speed.py SPLIT sentence-transformers/all-MiniLM-L6-v2
    python scripts/bench_speed.py NEW_FOLDER random --dtype bfloat16 --compile --batch 256

SPLIT comes from make_split.py; `random` needs no data and no network. A GPU is used if there is
one. Each framework lives in a process of its own, so that peak memory
is its own, and they take turns. Needs the `bench` extra.

The rows are whole batches of the length-sorted pool, evenly spaced. So they have the pool's
lengths, and PyTorch's grouped batches are as tight as if it had sorted the whole pool.
"""

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

MAX_LENGTH, CLASSES, RATE = 128, 4, 1e-5
# Every side's malloc keeps freed memory mapped, and JAX leaves room for the others on a GPU.
ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
Work = Callable[[np.ndarray], object]
tasks: dict[str, Work] = {}  # Each worker fills in its own.


def read_pool(split: Path) -> list[str]:
    lines = (split / "unlabeled.jsonl").read_bytes().splitlines()
    return [json.loads(line)["text"] for line in lines]


def write_random(folder: Path, texts: int) -> tuple[Path, str]:
    """Made-up rows with AG News's lengths, and roberta-base with random weights."""
    from jaxst.checks import synthetic

    synthetic.write_split(folder, texts)
    return folder, str(synthetic.write_model(folder / "model", synthetic.ROBERTA_BASE))


def start_jaxst(args: argparse.Namespace) -> dict:
    import jax

    from jaxst.checks.speed import Workload, product_rate
    from jaxst.classifier import Classifier
    from jaxst.serving.predictor import Predictor
    from jaxst.store.saved_model import SavedModel

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    files = {role: args.split / f"{role}.jsonl" for role in ("labeled", "unlabeled")}
    workload = Workload({**files, "model": args.model, "compute.dtype": args.dtype}, args.batch)
    setup, texts = workload.setup, read_pool(args.split)
    classifier = Classifier(Predictor(SavedModel(setup.pretrained, setup.spec, ""), args.dtype))
    side = 2048 if jax.default_backend() == "cpu" else 8192
    tasks.update(
        train=workload.train,
        pool_pass=workload.score,
        predict=lambda rows: classifier.predict_proba([texts[row] for row in rows]),
    )
    return {
        "device": jax.devices()[0].device_kind,
        "rate": product_rate(side, jax.numpy.dtype(args.dtype)),
        "lengths": workload.pool.lengths,
        "flops": workload.flops,
        "trained": sum(leaf.size for leaf in jax.tree.leaves(workload.trainer.state.params)),
        "mean_pooled": setup.pretrained.architecture.pooling == "mean",
    }


def start_torch(args: argparse.Namespace, mean_pooled: bool, mode: str) -> int:
    import torch
    import transformers
    from torch.nn import functional

    transformers.logging.set_verbosity_error()
    name, size, device = args.model, args.batch, "cuda" if torch.cuda.is_available() else "cpu"
    texts, tokenizer = read_pool(args.split), transformers.AutoTokenizer.from_pretrained(name)
    if mean_pooled:
        encoder = transformers.AutoModel.from_pretrained(
            name, attn_implementation="sdpa", add_pooling_layer=False
        )
        dropout = torch.nn.Dropout(encoder.config.hidden_dropout_prob)
        head = torch.nn.Sequential(dropout, torch.nn.Linear(encoder.config.hidden_size, CLASSES))
        model = torch.nn.ModuleList([encoder, head])
    else:
        encoder = model = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, attn_implementation="sdpa", num_labels=CLASSES
        )
    model.to(device)
    encoder.get_input_embeddings().requires_grad_(False)
    forward = torch.compile(encoder, dynamic=True) if mode == "compiled" else encoder
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, RATE, fused=True)

    def encode(texts: list[str]) -> list[list[int]]:
        return tokenizer(texts, truncation=True, max_length=MAX_LENGTH)["input_ids"]

    def padded(ids: list[list[int]]) -> dict[str, torch.Tensor]:
        """Pads with NumPy, because the tokenizer's Python loop would keep a GPU waiting."""
        lengths = np.array([len(row) for row in ids])
        mask = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.full(mask.shape, tokenizer.pad_token_id)
        tokens[mask] = np.concatenate(ids)
        arrays = {"input_ids": tokens, "attention_mask": mask.astype(int)}
        return {key: torch.from_numpy(a).to(device, non_blocking=True) for key, a in arrays.items()}

    @torch.autocast(device, torch.bfloat16, enabled=args.dtype == "bfloat16")
    def logits(ids: list[list[int]]) -> torch.Tensor:
        batch = padded(ids)
        if not mean_pooled:
            return forward(**batch).logits.float()
        mask = batch["attention_mask"][..., None]
        mean = (forward(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
        return head(functional.normalize(mean)).float()

    pool = [np.array(ids) for ids in encode(texts)]

    def train(batches: np.ndarray) -> None:
        model.train()
        for rows in batches:
            labels = torch.from_numpy(rows % CLASSES).to(device, non_blocking=True)
            loss = functional.cross_entropy(logits([pool[row] for row in rows]), labels)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            optimizer.zero_grad()
        trained[0].sum().item()  # This waits for the last step.

    @torch.inference_mode()
    def score(ids: list[list[int]]) -> None:
        model.eval()
        ids = sorted(ids, key=len)
        parts = [logits(ids[start : start + size]) for start in range(0, len(ids), size)]
        torch.cat(parts).softmax(-1).cpu()

    rng = np.random.default_rng(0)
    tasks.update(
        train_shuffled=lambda rows: train(rng.permutation(rows).reshape(-1, size)),
        train_grouped=lambda rows: train(rng.permutation(rows.reshape(-1, size))),
        pool_pass=lambda rows: score([pool[row] for row in rows]),
        predict=lambda rows: score(encode([texts[row] for row in rows])),
    )
    return sum(parameter.numel() for parameter in trained)


def seconds_for(task: str, rows: np.ndarray | None) -> float:
    began = time.perf_counter()
    tasks[task](rows)
    return time.perf_counter() - began


def compile_seconds(task: str, rows: np.ndarray) -> float:
    """Runs a jaxst task for the first time, and counts its tracing, lowering and compiling."""
    import jax

    spans = []

    def note(event: str, start: float, end: float, **_: object) -> None:
        spans.extend([(start, end)] if "/compile/" in event else [])

    jax.monitoring.register_event_time_span_listener(note)
    tasks[task](rows)
    total = reached = 0.0
    for start, end in sorted(spans):  # Traces nest, so spans overlap.
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def spaced_batches(lengths: np.ndarray, size: int, count: int) -> np.ndarray:
    batches = np.argsort(lengths, kind="stable")[: len(lengths) // size * size].reshape(-1, size)
    return batches[((np.arange(count) + 0.5) * len(batches) / count).astype(int)].ravel()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("split", type=Path)
    parser.add_argument("model", help="a checkpoint, or 'random', which also writes the split")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--compile", action="store_true", help="add PyTorch under torch.compile")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--train-batches", type=int, default=10)
    parser.add_argument("--score-batches", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    os.environ.update(ENVIRONMENT)
    spawn, peers = multiprocessing.get_context("spawn"), ["eager", "compiled"][: 1 + args.compile]
    workers = {side: ProcessPoolExecutor(1, spawn) for side in ("jaxst", *peers)}

    def on(side: str, function: Callable, *arguments: object):
        return workers[side].submit(function, *arguments).result()

    if args.model == "random":
        texts = args.batch * max(args.train_batches, args.score_batches)
        args.split, args.model = on("jaxst", write_random, args.split, texts)
    facts = on("jaxst", start_jaxst, args)
    to_train = spaced_batches(facts["lengths"], args.batch, args.train_batches)
    to_score = spaced_batches(facts["lengths"], args.batch, args.score_batches)
    contests = [
        ("training, against shuffled batches", "train", "train_shuffled", to_train, 3),
        ("training, against length-grouped batches", "train", "train_grouped", to_train, 3),
        ("pool pass, against length-sorted batches", "pool_pass", "pool_pass", to_score, 1),
        ("`predict_proba`, against length-sorted batches", "predict", "predict", to_score, 1),
    ]
    turns = {}
    for _, ours, theirs, rows, _ in contests:
        turns |= {(peer, theirs): rows for peer in peers} | {("jaxst", ours): rows}

    # The sides compile at the same time, and are then timed in turn.
    started = [workers[p].submit(start_torch, args, facts["mean_pooled"], p) for p in peers]
    first = {
        (side, task): workers[side].submit(
            compile_seconds if side == "jaxst" else seconds_for, task, rows
        )
        for (side, task), rows in turns.items()
    }
    assert all(s.result() == facts["trained"] for s in started), (
        "all must train the same parameters"
    )
    first_seconds = {turn: future.result() for turn, future in first.items()}
    times = {turn: [] for turn in turns}
    for _ in range(args.repeats):
        for (side, task), rows in turns.items():
            times[side, task].append(on(side, seconds_for, task, rows))

    for peer in peers:
        print(f"\n| | jaxst | PyTorch, {peer} | ratio (range) | useful FLOPs, jaxst | PyTorch |")
        print("| --- " * 6 + "|")
        for title, ours, theirs, rows, passes in contests:
            pair = times["jaxst", ours], times[peer, theirs]
            ratios = np.divide(pair[1], pair[0])
            medians = [statistics.median(seconds) for seconds in pair]
            cells = [
                *(f"{len(rows) / seconds:,.1f}" for seconds in medians),
                f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
                *(
                    f"{passes * facts['flops'][rows].sum() / s / facts['rate']:.0%}"
                    for s in medians
                ),
            ]
            print(f"| {title} | {' | '.join(cells)} |")
    print(f"\n{facts['device']}: matrix products at {facts['rate'] / 1e9:,.0f} GFLOP/s.")
    compiling = (
        f"{task} {s:.1f} s" for (side, task), s in first_seconds.items() if side == "jaxst"
    )
    print("jaxst's compiling:", ", ".join(compiling))
    print("Peak memory:", ", ".join(f"{side} {on(side, peak_gib):.2f} GiB" for side in workers))


if __name__ == "__main__":
    main()
