"""Compiles a run's steps for a TPU slice, to see whether they fit its chips.

The TPU compiler may look for a cloud metadata server, so it runs in a process with no network.
"""

import dataclasses
import importlib.util
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from jax.experimental import topologies

from jaxst import config as configs
from jaxst.engine.tracing import abstract_state, idle_bytes, traced_steps
from jaxst.errors import JaxstError
from jaxst.runs.pipeline import dry_run

_WITHOUT_NETWORK = ["unshare", "--map-root-user", "--net"]


@dataclasses.dataclass(frozen=True)
class Chip:
    """A TPU generation: its name in slice names, its memory, and how its slices are counted."""

    family: str
    memory_gib: float
    dimensions: int
    cores: int


CHIPS = {
    "v4": Chip("v4", 30.75, 3, 2),
    "v5e": Chip("v5litepod", 15.75, 2, 1),
    "v5p": Chip("v5p", 95.0, 3, 2),
    "v6e": Chip("v6e", 31.25, 2, 1),
}


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Peak GiB on each chip for each step; None where the compiler found that it cannot fit."""

    topology: str
    mesh: dict[str, int]
    available: float
    peaks: dict[str, float | None]

    @property
    def fits(self) -> bool:
        return all(peak is not None and peak <= self.available for peak in self.peaks.values())

    def render(self) -> str:
        axes = ", ".join(f"{name} {size}" for name, size in self.mesh.items())
        lines = [f"{self.topology}: {math.prod(self.mesh.values())} chips ({axes})"]
        for name, peak in self.peaks.items():
            needed = "more than all" if peak is None else f"{peak:.2f}"
            lines.append(f"  {name:<18}{needed} of {self.available} GiB a chip")
        advice = "Try --compute.remat true, --compute.accumulation 4 or a higher --compute.fsdp."
        return "\n".join([*lines, "It fits." if self.fits else f"It does not fit. {advice}"])


def plan(settings: Mapping[str, Any], topology: str, allow_network: bool = False) -> Estimate:
    """Reads the run's rows and model, since they decide the shapes, and trains nothing."""
    chip, chips = parse_topology(topology)
    if not _has_compiler():
        raise JaxstError("Compiling for a TPU needs its compiler. Run: pip install 'jax[tpu]'")
    isolation = [] if allow_network else _isolation()
    jax.config.update("jax_platforms", "cpu")
    # This also downloads the model for the offline process.
    resolved = dry_run(settings, accelerators=chips).config
    environment = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "JAX_PLATFORMS": "cpu",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "TPU_SKIP_MDS_QUERY": "1",
        "TPU_WORKER_ID": "0",
        "TPU_WORKER_HOSTNAMES": "localhost",
        "TPU_ACCELERATOR_TYPE": f"{chip.family}-{chip.cores * chips}",
    }
    with tempfile.TemporaryDirectory() as folder:
        request, answer = Path(folder, "request.json"), Path(folder, "answer.json")
        request.write_text(json.dumps(configs.as_dict(resolved)))
        command = [*isolation, sys.executable, "-m", __name__, topology, str(request), str(answer)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if not answer.exists():
            cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
            raise JaxstError(f"Compiling for {topology} failed: {cause} Check the topology.")
        return Estimate(**json.loads(answer.read_text()))


def parse_topology(topology: str) -> tuple[Chip, int]:
    """The kind of chip, and how many."""
    generation, _, grid = topology.partition(":")
    chip = CHIPS.get(generation)
    if chip is None or not re.fullmatch("x".join([r"[1-9]\d*"] * chip.dimensions), grid):
        raise JaxstError(
            f"{topology!r} is not a TPU slice. Give a generation and its grid of chips, such as "
            "v4:2x2x4, v5e:4x4, v5p:2x2x4 or v6e:4x4."
        )
    return chip, math.prod(map(int, grid.split("x")))


def _has_compiler() -> bool:
    return importlib.util.find_spec("libtpu") is not None


def _isolation() -> list[str]:
    trial = [*_WITHOUT_NETWORK, "true"]
    if not shutil.which(trial[0]) or subprocess.run(trial, capture_output=True).returncode:
        raise JaxstError(
            "The TPU compiler may ask a cloud metadata server about this machine, and `unshare` "
            "cannot cut it off from the network here. If that is fine, add --allow-network."
        )
    return _WITHOUT_NETWORK


def _estimate(settings: Mapping[str, Any], topology: str) -> Estimate:
    chip, _ = parse_topology(topology)
    fused = {"chip_config_name": "megacore", "chips_per_host_bounds": (2, 2, 1), "num_slices": 1}
    found = topologies.get_topology_desc(topology, "tpu", **(fused if chip.cores == 2 else {}))
    setup = dry_run(settings)
    model = setup.model(found.devices, place=abstract_state)
    steps = traced_steps(setup.job, model)
    peaks = {
        name: _peak_gib(step.lower(), idle_bytes(setup.job, model, name))
        for name, step in steps.items()
    }
    return Estimate(topology, dict(model.mesh.shape), chip.memory_gib, peaks)


def _peak_gib(lowered: Any, idle: int) -> float | None:
    try:
        return (lowered.compile().memory_analysis().peak_memory_in_bytes + idle) / 2**30
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            return None
        raise


if __name__ == "__main__":
    _topology, _request, _answer = sys.argv[1:]
    _result = _estimate(json.loads(Path(_request).read_text()), _topology)
    Path(_answer).write_text(json.dumps(dataclasses.asdict(_result)))
