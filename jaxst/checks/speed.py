"""Times training and the pool pass, as a share of the devices' matrix-product rate."""

import functools
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxst.checks import synthetic
from jaxst.checks.result import Result
from jaxst.config import Layer
from jaxst.engine.trainer import Progress, Trainer
from jaxst.engine.warm_start import blank_arrays
from jaxst.methods import Anchors, Nest, Plan
from jaxst.runs.monitor import Monitor
from jaxst.runs.pipeline import dry_run
from jaxst.training import passes
from jaxst.training.compute import product_precision
from jaxst.training.mesh import make_mesh, shard_state

# Three layers of RoBERTa's size run like its twelve, and compile in a fraction of the time.
_MODEL = synthetic.ROBERTA_BASE | {"num_hidden_layers": 3, "vocab_size": 1024}
# The texts that a device gets in a step, the steps to time, and the side of a large matrix.
_CPU_SIZES, _ACCELERATOR_SIZES = (16, 4, 2048), (256, 64, 8192)
_MOST_TEXTS = 500_000


class Workload:
    """A pool that is trained on and scored by the same code as in a run, for timing.

    Attributes:
      flops: [pool], the operations of one forward pass over each text's own tokens.
    """

    def __init__(self, settings: Layer, batch_size: int) -> None:
        training = {"method": "st", "st": {"batch_size": batch_size, "lam": 0}}
        self.setup = dry_run(settings, training)
        job, model = self.setup.job, self.setup.model(jax.devices())
        assert job.pool
        assert job.labeled
        assert job.labeled.labels is not None
        self.job, self.pool, monitor = job, job.pool, Monitor(verbose=False)
        self.trainer = Trainer(job, model, blank_arrays(job, model), monitor, None, lambda: 0)

        architecture, lengths = model.transformer.architecture, job.pool.lengths.astype(float)
        width = architecture.hidden_size
        dense = 8 * width**2 + 4 * width * architecture.intermediate_size
        self.flops = architecture.num_layers * lengths * (dense + 4 * width * lengths)

        vectors = np.random.default_rng(0).standard_normal((job.task.labeled, width), np.float32)
        anchors = shard_state(model.mesh, Anchors(vectors, job.labeled.labels))
        self._measure = functools.partial(jax.jit(Nest().measure), (), anchors=anchors)

    def train(self, rows: np.ndarray) -> None:
        """Trains for one epoch on these rows of the pool, with arbitrary labels."""
        trainer, numbers = self.trainer, np.arange(len(self.pool), dtype=np.int32)
        labels, weights = numbers % self.job.classes, np.ones(len(numbers), np.float32)
        plan = Plan(np.isin(numbers, rows), labels, weights)
        trainer.ledger = trainer.ledger.updated(plan, 1)
        steps = self.job.feed(1, plan, trainer.mesh).steps_an_epoch
        trainer.progress = Progress(round=1, steps=steps)
        trainer.train(self.job.method, "training")
        jax.block_until_ready(trainer.state)

    def score(self, rows: np.ndarray) -> None:
        """Makes NeST's pass over these rows, which includes its search for neighbours."""
        passes.run_pass(self.trainer.model, self.pool, self._measure, self.job.compute, texts=rows)


def product_rate(side: int, dtype: DTypeLike) -> float:
    """The FLOP/s of one device on square matrix products: the best of several tries."""
    matrix = jax.random.normal(jax.random.key(0), (side, side), dtype)
    with product_precision(make_mesh(jax.local_devices()[:1]), dtype):
        took = min(_seconds(lambda: (matrix @ matrix).block_until_ready()) for _ in range(8))
    return 2 * side**3 / took


def throughput(scratch: Path) -> Result:
    on_cpu, devices = jax.default_backend() == "cpu", jax.device_count()
    texts, steps, side = _CPU_SIZES if on_cpu else _ACCELERATOR_SIZES
    dtype = "float32" if on_cpu else "bfloat16"
    model = synthetic.write_model(scratch / "speed" / "model", _MODEL, sentence=True)
    rows = np.arange(min(texts * devices * steps, _MOST_TEXTS))
    files = synthetic.write_split(scratch / "speed", len(rows))
    workload = Workload({**files, "model": model, "compute.dtype": dtype}, texts * devices)

    def texts_a_second(work: Callable[[np.ndarray], None]) -> float:
        work(rows[: texts * devices])  # This compiles it.
        return len(rows) / _seconds(lambda: work(rows))

    training, scoring = texts_a_second(workload.train), texts_a_second(workload.score)
    rate = product_rate(side, jnp.dtype(dtype)) * devices
    share = float(workload.flops.mean()) / rate
    figures = {
        "product_tflops": rate / 1e12,
        "training_texts_a_second": training,
        "training_share": 3 * training * share,  # The backward pass costs two forward passes.
        "scoring_texts_a_second": scoring,
        "scoring_share": scoring * share,
    }
    summary = (
        f"training reaches {figures['training_share']:.0%} and the pool pass "
        f"{figures['scoring_share']:.0%} of {figures['product_tflops']:.3g} TFLOP/s in {dtype}"
    )
    return Result("measured", summary, figures)


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
