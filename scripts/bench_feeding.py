"""Times how many texts a second one host can feed, with the model's step stubbed out.

    python scripts/bench_feeding.py --devices 4

The rest is a run's own code: packing an epoch, building batches, placing them and logging.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from jaxst.checks import speed, synthetic
from jaxst.engine import trainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--devices", type=int, default=4, help="CPU devices that stand in for chips"
    )
    parser.add_argument("--texts", type=int, default=300_000)
    parser.add_argument("--words", type=int, default=12, help="the median length of a text")
    parser.add_argument("--batch-size", type=int, default=4096)
    args = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", args.devices)

    with tempfile.TemporaryDirectory() as folder:
        model = synthetic.write_model(Path(folder, "model"), synthetic.SMALL, sentence=True)
        files = synthetic.write_split(Path(folder), args.texts, args.words)
        settings = {**files, "model": model, "compute.asynchronous": True}
        workload = speed.Workload(settings, args.batch_size)
    rows, metrics, rates = np.arange(args.texts), {"loss": jax.numpy.zeros(())}, []
    with mock.patch.object(trainer, "train_step", lambda state, *_: (state, metrics)):
        for _ in range(6):
            began = time.perf_counter()
            workload.train(rows)
            rates.append(args.texts / (time.perf_counter() - began))
    rates = rates[1:]  # The first epoch also searches for the row length.
    print(
        f"{statistics.median(rates):,.0f} texts a second ({min(rates):,.0f} to {max(rates):,.0f}), "
        f"of {workload.pool.lengths.mean():.1f} tokens each"
    )


if __name__ == "__main__":
    main()
