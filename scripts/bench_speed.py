"""Times jaxst beside PyTorch on the same AG News rows, and prints docs/speed.md's tables.

    python scripts/bench_speed.py SPLIT sentence-transformers/all-MiniLM-L6-v2

SPLIT comes from make_split.py. Each framework lives in a process of its own, so that peak memory
is its own, and they take turns. Needs the `bench` extra.

The rows are whole batches of the length-sorted pool, evenly spaced. So they have the pool's
lengths, and PyTorch's grouped batches are as tight as if it had sorted the whole pool.
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

BATCH, MAX_LENGTH, CLASSES, RATE = 32, 128, 4, 1e-5
MATRIX = 2048
Work = Callable[[np.ndarray], object]
tasks: dict[str, Work] = {}  # Each worker fills in its own.


def read_pool(split: Path) -> list[str]:
    lines = (split / "unlabeled.jsonl").read_bytes().splitlines()
    return [json.loads(line)["text"] for line in lines]


def start_jaxst(split: Path, name: str) -> dict:
    import jax

    from jaxst.classifier import Classifier
    from jaxst.methods import Anchors, Plan, SelfTraining, Step
    from jaxst.runs.pipeline import dry_run
    from jaxst.runs.saved_model import SavedModel
    from jaxst.training import allocator, passes
    from jaxst.training.step import new_state, train_step

    allocator.tune_process()
    files = {role: split / f"{role}.jsonl" for role in ("labeled", "unlabeled")}
    settings = {"model": name, "method": "st", "st": {"batch_size": BATCH, "lam": 0}}
    setup = dry_run(files, settings)
    job, texts = setup.job, read_pool(split)
    model = setup.model(jax.devices())
    state = new_state(model, job.optimizer, job.key("dropout"))
    base, size = model.replace(params={}), job.task.pool
    classifier = Classifier(SavedModel(setup.pretrained, setup.spec, ""))
    architecture = setup.pretrained.architecture
    vectors = jax.random.normal(job.key("anchors"), (job.task.labeled, architecture.hidden_size))
    anchors, measure = Anchors(vectors, job.labeled.labels), jax.jit(setup.config.nest.measure)

    def train(rows: np.ndarray) -> None:
        nonlocal state
        labels, weights = np.arange(size, dtype=np.int32) % CLASSES, np.ones(size, np.float32)
        feed = job.feed(1, Plan(np.isin(np.arange(size), rows), labels, weights), model.mesh)
        step, rates = Step(0, 1, 0.0), (RATE, RATE)
        with allocator.keeping_freed_memory():
            for batches in feed.batches(0, feed.steps_an_epoch):
                state, metrics = train_step(state, base, batches, step, rates, SelfTraining())
                float(metrics["loss"])

    def pool_pass(rows: np.ndarray) -> None:
        current = base.replace(params=state.params)
        passes.run_pass(
            current, job.pool, lambda seen: measure((), seen, anchors), job.compute, texts=rows
        )

    square, product = jax.numpy.ones((MATRIX, MATRIX)), jax.jit(jax.numpy.matmul)
    tasks.update(
        train=train,
        pool_pass=pool_pass,
        predict=lambda rows: classifier.predict_proba([texts[row] for row in rows]),
        matmul=lambda _: product(square, square).block_until_ready(),
    )
    width, layers = architecture.hidden_size, architecture.num_layers
    lengths = job.pool.lengths.astype(float)
    dense = 8 * width**2 + 4 * width * architecture.intermediate_size
    return {
        "lengths": lengths,
        "flops": layers * lengths * (dense + 4 * width * lengths),
        "trained": sum(leaf.size for leaf in jax.tree.leaves(state.params)),
        "mean_pooled": architecture.pooling == "mean",
    }


def start_torch(split: Path, name: str, mean_pooled: bool) -> int:
    import torch
    import transformers
    from torch.nn import functional

    transformers.logging.set_verbosity_error()
    texts, tokenizer = read_pool(split), transformers.AutoTokenizer.from_pretrained(name)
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
    encoder.get_input_embeddings().requires_grad_(False)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, RATE, fused=True)

    def encode(texts: list[str]) -> list[list[int]]:
        return tokenizer(texts, truncation=True, max_length=MAX_LENGTH)["input_ids"]

    def logits(ids: list[list[int]]) -> torch.Tensor:
        batch = tokenizer.pad({"input_ids": ids}, return_tensors="pt")
        if not mean_pooled:
            return model(**batch).logits
        mask = batch["attention_mask"][..., None]
        mean = (encoder(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
        return head(functional.normalize(mean))

    pool = encode(texts)

    def train(batches: np.ndarray) -> None:
        model.train()
        for rows in batches:
            loss = functional.cross_entropy(
                logits([pool[row] for row in rows]), torch.as_tensor(rows % CLASSES)
            )
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            optimizer.zero_grad()

    @torch.inference_mode()
    def score(ids: list[list[int]]) -> None:
        model.eval()
        ids = sorted(ids, key=len)
        for start in range(0, len(ids), BATCH):
            logits(ids[start : start + BATCH]).softmax(-1).numpy()

    square, rng = torch.ones(MATRIX, MATRIX), np.random.default_rng(0)
    tasks.update(
        train_shuffled=lambda rows: train(rng.permutation(rows).reshape(-1, BATCH)),
        train_grouped=lambda rows: train(rng.permutation(rows.reshape(-1, BATCH))),
        pool_pass=lambda rows: score([pool[row] for row in rows]),
        predict=lambda rows: score(encode([texts[row] for row in rows])),
        matmul=lambda _: square @ square,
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


def spaced_batches(lengths: np.ndarray, count: int) -> np.ndarray:
    batches = np.argsort(lengths, kind="stable")[: len(lengths) // BATCH * BATCH].reshape(-1, BATCH)
    return batches[((np.arange(count) + 0.5) * len(batches) / count).astype(int)].ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("split", type=Path)
    parser.add_argument("model")
    parser.add_argument("--train-batches", type=int, default=10)
    parser.add_argument("--score-batches", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    spawn = multiprocessing.get_context("spawn")
    workers = {side: ProcessPoolExecutor(1, spawn) for side in ("jaxst", "PyTorch")}

    def on(side: str, function: Callable, *arguments: object):
        return workers[side].submit(function, *arguments).result()

    facts = on("jaxst", start_jaxst, args.split, args.model)
    trained = on("PyTorch", start_torch, args.split, args.model, facts["mean_pooled"])
    assert trained == facts["trained"], "both sides must train the same parameters"
    to_train = spaced_batches(facts["lengths"], args.train_batches)
    to_score = spaced_batches(facts["lengths"], args.score_batches)
    contests = [
        ("training, against shuffled batches", "train", "train_shuffled", to_train, 3),
        ("training, against length-grouped batches", "train", "train_grouped", to_train, 3),
        ("pool pass, against length-sorted batches", "pool_pass", "pool_pass", to_score, 1),
        ("`predict_proba`, against length-sorted batches", "predict", "predict", to_score, 1),
    ]
    turns = {}
    for _, ours, theirs, rows, _ in contests:
        turns |= {("PyTorch", theirs): rows, ("jaxst", ours): rows}

    compiling = {}
    for (side, task), rows in turns.items():
        if side == "jaxst":
            compiling[task] = on(side, compile_seconds, task, rows)
        else:
            on(side, seconds_for, task, rows[-BATCH:])
    times = {turn: [] for turn in turns}
    products = []
    for _ in range(args.repeats):
        products += [on(side, seconds_for, "matmul", None) for side in workers for _ in range(4)]
        for (side, task), rows in turns.items():
            times[side, task].append(on(side, seconds_for, task, rows))

    rate = 2 * MATRIX**3 / min(products)
    print(f"| {args.model} | jaxst | PyTorch | ratio (range) | useful FLOPs, jaxst | PyTorch |")
    print("| --- " * 6 + "|")
    for title, ours, theirs, rows, passes in contests:
        pair = times["jaxst", ours], times["PyTorch", theirs]
        ratios = np.divide(pair[1], pair[0])
        medians = [statistics.median(seconds) for seconds in pair]
        cells = [
            *(f"{len(rows) / seconds:.1f}" for seconds in medians),
            f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
            *(f"{passes * facts['flops'][rows].sum() / s / rate:.0%}" for s in medians),
        ]
        print(f"| {title} | {' | '.join(cells)} |")
    print(f"\nMatrix products: {rate / 1e9:.0f} GFLOP/s. Trained parameters: {trained:,}.")
    print("Compiling:", ", ".join(f"{task} {s:.1f} s" for task, s in compiling.items()))
    print("Peak memory:", ", ".join(f"{side} {on(side, peak_gib):.2f} GiB" for side in workers))


if __name__ == "__main__":
    main()
