"""Measures kernels.knn beside faiss, and prints the tables.

    pip install faiss-cpu
    python scripts/bench_kernels.py [knn] [scaling]

It takes 4 GB of memory. Run it on an idle machine. bench_solvers.py measures the robust fits.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from benchmarking import median_seconds, print_table, run_parts

from jaxst import kernels

K, FEATURES = 5, 384


@jax.jit
def blocked_top_k(queries: jax.Array, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    def search(block: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.lax.top_k(2 * block @ keys.T - jnp.sum(keys**2, axis=1), K)

    return jax.lax.map(search, queries.reshape(-1, 2000, FEATURES))


def vectors(count: int) -> np.ndarray:
    return np.random.default_rng(count).standard_normal((count, FEATURES), dtype=np.float32)


def knn() -> None:
    import faiss

    queries = vectors(100_000)
    on_device = jnp.asarray(queries)
    rows = []
    for keys in vectors(120), vectors(1000):
        index = faiss.IndexFlatL2(FEATURES)
        index.add(keys)
        calls: dict[str, Callable] = {
            "faiss IndexFlatL2": functools.partial(index.search, queries, K),
            "`knn`, JAX queries": functools.partial(kernels.knn, on_device, keys, K),
            "`knn`, NumPy queries": functools.partial(kernels.knn, queries, keys, K),
            "blocked `lax.top_k`": functools.partial(blocked_top_k, on_device, keys),
        }
        seconds = median_seconds(calls, repeats=7)
        _, expected = index.search(queries, K)
        for name, call in calls.items():
            agreement = np.mean(np.reshape(call()[1], expected.shape) == expected)
            speed = seconds["faiss IndexFlatL2"] / seconds[name]
            rows.append(
                [
                    f"{len(keys):,}",
                    name,
                    f"{seconds[name]:.3f}",
                    f"{speed:.2f}x",
                    f"{agreement:.3%}",
                ]
            )
    print_table(
        f"kNN, {len(queries):,} queries",
        ["keys", "method", "seconds", "speed over faiss", "same indices as faiss"],
        rows,
    )


def scaling() -> None:
    keys = vectors(1000)
    search = jax.jit(functools.partial(kernels.knn, k=K))
    pools = {f"{n:,}": jnp.asarray(vectors(n)) for n in (10_000, 100_000, 1_000_000)}
    calls = {name: functools.partial(search, pool, keys) for name, pool in pools.items()}
    seconds = median_seconds(dict(calls), repeats=3)
    rows = []
    for name, pool in pools.items():
        memory = search.lower(pool, keys).compile().memory_analysis()
        assert memory is not None
        each = 1e6 * seconds[name] / len(pool)
        rows.append(
            [name, f"{seconds[name]:.3f}", f"{each:.2f}", f"{memory.temp_size_in_bytes / 1e6:.1f}"]
        )
    print_table(
        f"kNN, {len(keys):,} keys",
        ["queries", "seconds", "microseconds a query", "working memory, MB"],
        rows,
    )


if __name__ == "__main__":
    run_parts(__doc__, knn, scaling)
