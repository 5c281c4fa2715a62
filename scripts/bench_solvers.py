"""Measures kernels.gnc_solve beside RANSAC, and prints the tables behind docs/kernels.md.

    taskset -c 0 python scripts/bench_solvers.py [speed] [breakdown]

NumPy runs these small products on one core, so `taskset` holds JAX to one too. Run `speed` on an
idle machine.
"""

import functools
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from benchmarking import median_seconds, print_table, run_parts
from fitting_problems import Registration, Regression

from jaxst import kernels

Family = Regression | Registration
Fit = Callable[[np.ndarray, np.ndarray], np.ndarray]
JUNK_TARGETS, FAR_FEATURES, MATCHES = (
    Regression(leverage=1),
    Regression(leverage=10),
    Registration(),
)
# RANSAC, like GNC below, takes its problems in batches that fit in the processor's cache.
RESIDUALS_A_BATCH = 250_000


def gnc(
    family: Family,
    cost: str,
    factor: float = 2.8,
    starts: int = 0,
    max_steps: int = 200,
    estimate_c_bar: bool = False,
) -> Fit:
    schedule = kernels.gnc(cost, None if estimate_c_bar else family.c_bar, factor=factor)

    def fit(problem: tuple[jax.Array, jax.Array]) -> jax.Array:
        x, y = problem
        options = {}
        if starts:
            guesses = kernels.subset_starts(
                jax.random.key(0),
                lambda rows: family.fit_subset(jnp, x[rows], y[rows]),
                n=family.n,
                size=family.size,
                count=starts,
            )
            options = {"starts": guesses, "keep": 1}
        return kernels.gnc_solve(
            lambda params: family.residuals(params, x, y),
            lambda _, weights: family.fit(jnp, x, y, weights),
            family.zero,
            schedule,
            max_steps=max_steps,
            **options,
        ).params

    batch = 20 if starts < 500 else 2
    batched = jax.jit(lambda x, y: jax.lax.map(fit, (x, y), batch_size=batch))
    return lambda x, y: np.asarray(batched(x, y))


def ransac(family: Family, trials: int, refits: int = 3) -> Fit:
    """RANSAC, vectorised over trials and problems.

    It ranks the trials by truncated squares (MSAC) and refits the best to its inliers several
    times, both of which save trials. Its subsets are drawn once, outside the timing.
    """
    subsets = np.random.default_rng(0).random((trials, family.n)).argsort()[:, : family.size]
    bound = np.float32(family.c_bar**2)

    def fit(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        candidates = family.fit_subset(np, x.take(subsets, axis=1), y.take(subsets, axis=1))
        squares = family.squared_residuals(candidates, x, y)
        costs = np.minimum(squares, bound, out=squares) @ np.ones(family.n, np.float32)
        best = candidates[np.arange(len(x)), costs.argmin(axis=1)]
        for _ in range(refits):
            inliers = family.squared_residuals(best[:, None], x, y)[:, 0] <= bound
            # The floor keeps the fit defined when too few items are inliers.
            best = family.fit(np, x, y, np.maximum(inliers, np.float32(1e-9)))
        return best

    batch = max(RESIDUALS_A_BATCH // (trials * family.n), 1)
    return lambda x, y: np.concatenate(
        [fit(x[i : i + batch], y[i : i + batch]) for i in range(0, len(x), batch)]
    )


def race(title: str, family: Family, share: float, contenders: dict[str, Fit]) -> None:
    """Times the contenders in turns. The last one is RANSAC at about the first one's success."""
    x, y, truth = family.draw(1000, share)
    first_call, solved = {}, {}
    for name, fit in contenders.items():
        start = time.perf_counter()
        solved[name] = family.solved(fit(x, y), truth).mean()
        first_call[name] = time.perf_counter() - start
    calls = {name: functools.partial(fit, x, y) for name, fit in contenders.items()}
    seconds = median_seconds(dict(calls), repeats=11 if min(first_call.values()) < 0.2 else 2)
    *_, peer = seconds.values()
    print_table(
        f"{title}, {share:.0%} outliers",
        ["method", "solved", "ms a problem", "speed over RANSAC", "compilation, s"],
        [
            [
                name,
                f"{solved[name]:.1%}",
                f"{1000 * seconds[name] / len(x):.3f}",
                f"{peer / seconds[name]:.2f}x",
                f"{first_call[name] - seconds[name]:.1f}" if name.startswith("GNC") else "none",
            ]
            for name in contenders
        ],
    )


def speed() -> None:
    """The budgets were chosen on the problems of seed 10; these are of seed 0."""
    contenders = {
        "GNC, gm": gnc(JUNK_TARGETS, "gm"),
        "RANSAC, 2,200 trials, 6 refits": ransac(JUNK_TARGETS, 2200, 6),
    }
    race("Junk targets", JUNK_TARGETS, 0.7, contenders)
    for share, starts, steps, trials, refits in (0.2, 24, 2, 24, 2), (0.4, 64, 4, 64, 4):
        contenders = {
            f"GNC, {starts} starts, {steps} steps": gnc(FAR_FEATURES, "tls", 10, starts, steps),
            f"GNC, {starts} starts, until it settles": gnc(FAR_FEATURES, "tls", 10, starts),
            f"RANSAC, {trials} trials, {refits} refits": ransac(FAR_FEATURES, trials, refits),
        }
        race("Far features", FAR_FEATURES, share, contenders)
    contenders = {
        "GNC, tls, factor 1.4": gnc(MATCHES, "tls", 1.4),
        "RANSAC, 500 trials, 3 refits": ransac(MATCHES, 500),
    }
    race("Registration", MATCHES, 0.8, contenders)


def curve(
    title: str, family: Family, count: int, shares: list[float], contenders: dict[str, Fit]
) -> None:
    problems = [family.draw(count, share) for share in shares]
    print_table(
        f"{title}: solved of {count:,} problems, by the share of outliers",
        ["method", *(f"{share:.0%}" for share in shares)],
        [
            [name, *(f"{family.solved(fit(x, y), truth).mean():.1%}" for x, y, truth in problems)]
            for name, fit in contenders.items()
        ],
    )


def breakdown() -> None:
    contenders = {
        "GNC, gm": gnc(JUNK_TARGETS, "gm"),
        "GNC, gm, factor 1.4": gnc(JUNK_TARGETS, "gm", 1.4),
        "GNC, tls, factor 1.4": gnc(JUNK_TARGETS, "tls", 1.4),
        "GNC, gm, `c_bar` estimated": gnc(JUNK_TARGETS, "gm", estimate_c_bar=True),
        "GNC, tls, 128 starts": gnc(JUNK_TARGETS, "tls", starts=128),
        "RANSAC, 128 trials": ransac(JUNK_TARGETS, 128, 6),
    }
    curve("Junk targets", JUNK_TARGETS, 1000, [0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9], contenders)
    # The two kinds of regression differ only in their data, so they share the compiled fits.
    curve("Far features", FAR_FEATURES, 1000, [0.01, 0.1, 0.2, 0.4, 0.5, 0.6], contenders)
    contenders = {
        "GNC, gm, factor 1.4": gnc(MATCHES, "gm", 1.4),
        "GNC, tls, factor 1.4": gnc(MATCHES, "tls", 1.4),
        "GNC, tls, 2,000 starts": gnc(MATCHES, "tls", starts=2000),
        "RANSAC, 2,000 trials": ransac(MATCHES, 2000),
    }
    curve("Registration", MATCHES, 200, [0.7, 0.8, 0.85, 0.9, 0.95], contenders)


if __name__ == "__main__":
    run_parts(__doc__, speed, breakdown)
