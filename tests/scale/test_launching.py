"""The launch scripts and `jaxst plan`, against stand-ins for programs that need real hardware."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from jaxst import JaxstError, config
from jaxst.cli import tpu_sizing as tpu

ARGUMENTS = ["--classes", "a=two words,b=it's", "--out", "run"]
EXPECTED = ["train", *ARGUMENTS, "--compute.distributed", "true"]


@pytest.fixture
def launch(tmp_path, pytestconfig):
    """Runs a script with cluster tools that only print their arguments."""
    for name in ("gcloud", "srun", "git"):
        (tmp_path / name).write_text('#!/bin/sh\nprintf "%s\\0" "$@"\n')
        (tmp_path / name).chmod(0o755)

    def run(script, *arguments):
        command = ["bash", pytestconfig.rootpath / "scripts" / script, *arguments]
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        environment["SLURM_CPUS_PER_TASK"] = "6"
        return subprocess.check_output(command, env=environment, text=True).split("\0")[:-1]

    return run


def test_slurm_starts_the_same_command_in_every_task(launch):
    words = launch("launch_slurm.sh", *ARGUMENTS)
    assert (words[:2], words[4:]) == (["--cpus-per-task", "6"], EXPECTED)


def test_a_pods_run_gets_its_arguments_and_outlives_the_connection(launch, tmp_path):
    words = launch("launch_tpu_pod.sh", "slice", "zone", *ARGUMENTS)
    assert words.count("all") == 3
    program = tmp_path / "jaxst" / ".venv" / "bin" / "jaxst"
    program.parent.mkdir(parents=True)
    os.mkfifo(tmp_path / "jaxst" / "pipe")
    program.write_text('#!/bin/sh\nprintf "%s\\0" "$@" >pipe\n')
    program.chmod(0o755)
    # The program blocks until its pipe is read, which happens after the remote shell has gone.
    subprocess.run(["bash", "-c", words[-1]], cwd=tmp_path, capture_output=True, timeout=30)
    assert (tmp_path / "jaxst" / "pipe").read_text().split("\0")[:-1] == EXPECTED


@pytest.mark.parametrize(
    ("peaks", "verdict"),
    [({"step": 15.0}, "It fits."), ({"step": 16.0}, "does not fit"), ({"step": None}, "not fit")],
)
def test_the_verdict_compares_each_step_with_a_chip(peaks, verdict):
    rendered = tpu.Estimate("v5e:4x4", {"data": 4, "fsdp": 4}, 15.75, peaks).render()
    assert "16 chips" in rendered
    assert verdict in rendered


@pytest.mark.parametrize("allow_network", [False, True])
def test_the_compiler_is_cut_off_from_the_network(task_files, monkeypatch, allow_network):
    calls = []

    def run(command, env=None, **_):
        if env:
            calls.append((command, env))
            answer = {"topology": "v4:2x2x4", "mesh": {}, "available": 2, "peaks": {"step": 1}}
            Path(command[-1]).write_text(json.dumps(answer))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(tpu, "_has_compiler", lambda: True)
    monkeypatch.setattr(tpu.shutil, "which", lambda name: name)
    monkeypatch.setattr(tpu.subprocess, "run", run)
    assert tpu.plan(config.combined(task_files["config"]), "v4:2x2x4", allow_network).fits
    [(command, environment)] = calls
    wrapper = command[: command.index(tpu.sys.executable)]
    assert wrapper == ([] if allow_network else ["unshare", "--map-root-user", "--net"])
    assert (environment["HF_HUB_OFFLINE"], environment["JAX_PLATFORMS"]) == ("1", "cpu")
    assert (environment["TPU_ACCELERATOR_TYPE"], environment["TPU_SKIP_MDS_QUERY"]) == (
        "v4-32",
        "1",
    )


def test_plan_refuses_without_a_compiler_or_without_isolation(monkeypatch):
    monkeypatch.setattr(tpu, "_has_compiler", lambda: False)
    with pytest.raises(JaxstError, match="needs its compiler"):
        tpu.plan(config.combined(), "v5e:4x4")
    monkeypatch.setattr(tpu, "_has_compiler", lambda: True)
    monkeypatch.setattr(tpu.shutil, "which", lambda name: None)
    with pytest.raises(JaxstError, match="--allow-network"):
        tpu.plan(config.combined(), "v5e:4x4")
