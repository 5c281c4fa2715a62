"""What the benchmarks of jaxst.kernels share: timing, tables and the command line."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterable

import jax
import numpy as np


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    header = list(header)
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def median_seconds(calls: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Takes turns, so that a busy spell slows every contender. The first turn warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + repeats):
        for name, call in calls.items():
            time.sleep(0.05)  # Lets the last contender's threads stop spinning.
            start = time.perf_counter()
            jax.block_until_ready(call())
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def run_parts(description: str | None, *functions: Callable[[], None]) -> None:
    """Runs the functions that the command line names, or all of them."""
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(parts)}")

    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}, numpy {np.__version__}")
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}")
    for name in chosen:
        parts[name]()
