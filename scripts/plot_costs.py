"""Draws docs/img/costs.png: each robust cost and its weights, at four values of GNC's mu.

pip install matplotlib
python scripts/plot_costs.py
"""

import functools
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from jaxst import kernels

C_BAR, EPS = 1.0, 0.7
# GNC lowers mu for the Geman-McClure costs, and raises it for truncated least squares.
FALLING, RISING = (100, 10, 3, 1), (0.1, 0.5, 3, 1000)
PANELS: dict[str, tuple[Callable, Callable, tuple[float, ...]]] = {
    "Geman-McClure": (kernels.sgm_cost, kernels.sgm_weights, FALLING),
    f"Shifted Geman-McClure, eps = {EPS}": (
        functools.partial(kernels.sgm_cost, eps=EPS),
        functools.partial(kernels.sgm_weights, eps=EPS),
        FALLING,
    ),
    "Truncated least squares": (kernels.tls_cost, kernels.tls_weights, RISING),
}


def main() -> None:
    loss = np.linspace(0, 4, 801)
    colors = plt.colormaps["Blues"](np.linspace(0.4, 1, 4))
    figure, axes = plt.subplots(2, 3, figsize=(10, 5), sharex=True, layout="constrained")
    for (title, (cost, weights, mus)), (top, bottom) in zip(PANELS.items(), axes.T, strict=True):
        for mu, color in zip(mus, colors, strict=True):
            top.plot(loss, cost(loss, mu, C_BAR), color=color, label=f"mu = {mu}")
            bottom.plot(loss, weights(loss, mu, C_BAR), color=color)
        top.set(title=title, xlim=(0, 4), ylim=(0, 2 if mus is RISING else 6))
        top.legend(frameon=False, loc="upper left")
        bottom.set_xlabel("loss, in units of c_bar")
    axes[0, 0].set_ylabel("cost")
    axes[1, 0].set_ylabel("weight")
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs/img/costs.png", dpi=110)


if __name__ == "__main__":
    main()
