"""Two families of problems with outliers, each with its residuals and its solvers.

The functions take any leading batch axes and either array library, so that GNC in JAX and RANSAC
in NumPy run the same formulas.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

Array = Any  # Of NumPy or of JAX.


class Problems(NamedTuple):
    """Inputs, targets and true parameters, each with a leading axis of problems."""

    x: np.ndarray
    y: np.ndarray
    truth: np.ndarray


def _shuffled(rng: np.random.Generator, x: Array, y: Array, truth: Array) -> Problems:
    order = np.arange(len(x))[:, None], rng.random(x.shape[:2]).argsort(axis=1)
    return Problems(x[order].astype(np.float32), y[order].astype(np.float32), truth)


class Regression:
    """200 points and 5 features. An outlier has a junk target, and features times `leverage`."""

    n, size, c_bar, zero = 200, 5, 0.15, np.zeros(5, np.float32)

    def __init__(self, leverage: float) -> None:
        self.leverage = leverage

    def draw(self, count: int, share: float, seed: int = 0) -> Problems:
        rng, outliers = np.random.default_rng(seed), round(share * self.n)
        x, truth = rng.standard_normal((count, self.n, 5)), rng.standard_normal((count, 5))
        y = np.einsum("pnd,pd->pn", x, truth) + 0.05 * rng.standard_normal((count, self.n))
        y[:, :outliers] = rng.uniform(-10, 10, (count, outliers))
        x[:, :outliers] *= self.leverage
        return _shuffled(rng, x, y, truth)

    def solved(self, estimates: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.abs(estimates - truth).max(axis=1) <= 0.05

    def squared_residuals(self, candidates: Array, x: Array, y: Array) -> Array:
        """`[..., candidates, n]`."""
        residuals = candidates @ x.mT
        residuals -= y[..., None, :]
        residuals *= residuals
        return residuals

    def residuals(self, params: Array, x: Array, y: Array) -> Array:
        return x @ params - y

    def fit_subset(self, xp: Any, x: Array, y: Array) -> Array:
        return xp.linalg.solve(x, y[..., None])[..., 0]

    def fit(self, xp: Any, x: Array, y: Array, weights: Array) -> Array:
        weighted = x.mT * weights[..., None, :]
        return xp.linalg.solve(weighted @ x, weighted @ y[..., None])[..., 0]


class Registration:
    """100 points of a unit cube, rotated and moved. The parameters are `[rotation | shift]`.

    A wrong match points to a random place in the moved cube, so its position does not betray it.
    """

    n, size, c_bar, zero = 100, 3, 0.04, np.zeros((3, 4), np.float32)

    def draw(self, count: int, share: float, seed: int = 0) -> Problems:
        rng, outliers = np.random.default_rng(seed), round(share * self.n)
        rotations = Rotation.from_quat(rng.standard_normal((count, 4))).as_matrix()
        x = rng.random((count, self.n, 3))
        matched = np.concatenate([rng.random((count, outliers, 3)), x[:, outliers:]], axis=1)
        y = matched @ rotations.mT + rng.uniform(-1, 1, (count, 1, 3))
        return _shuffled(rng, x, y + 0.01 * rng.standard_normal(y.shape), rotations)

    def solved(self, estimates: np.ndarray, truth: np.ndarray) -> np.ndarray:
        cosines = (np.sum(estimates[..., :3] * truth, axis=(1, 2)) - 1) / 2
        return cosines >= np.cos(np.radians(5))

    def squared_residuals(self, candidates: Array, x: Array, y: Array) -> Array:
        """`[problems, candidates, n]`, with one matrix product for each problem."""
        homogeneous = np.concatenate([x, np.ones_like(x[..., :1])], axis=-1)
        moved = candidates.reshape(len(x), -1, 4) @ homogeneous.mT
        gaps = moved.reshape(len(x), -1, 3, self.n)
        gaps -= y.mT[:, None]
        return np.einsum("pcdn,pcdn->pcn", gaps, gaps)

    def residuals(self, params: Array, x: Array, y: Array) -> Array:
        gaps = params[:, :3] @ x.T + params[:, 3:] - y.T
        return (gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2) ** 0.5

    def fit_subset(self, xp: Any, x: Array, y: Array) -> Array:
        return self.fit(xp, x, y, xp.ones_like(x[..., 0]))

    def fit(self, xp: Any, x: Array, y: Array, weights: Array) -> Array:
        """The weighted Kabsch algorithm."""
        shares = (weights / weights.sum(axis=-1, keepdims=True))[..., None, :]
        x_mean, y_mean = shares @ x, shares @ y
        u, _, vt = xp.linalg.svd(((y - y_mean).mT * shares) @ (x - x_mean))
        flip = xp.sign(xp.linalg.det(u @ vt))[..., None, None]
        rotation = xp.concatenate([u[..., :2], flip * u[..., 2:]], axis=-1) @ vt
        return xp.concatenate([rotation, y_mean.mT - rotation @ x_mean.mT], axis=-1)
