"""A run is the same on one device, on four, and on two hosts with two each."""

import socket
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

import jaxst
from jaxst.engine import loop
from jaxst.engine.tracing import abstract_state, traced_steps
from jaxst.runs.pipeline import dry_run
from jaxst.training import mesh
from tests import toy
from tests.scale import worker

PROBES = toy.texts(toy.rows(12, seed=9))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def assert_same_model(folder, run):
    predicted = jaxst.load(folder).predict_proba(PROBES)
    np.testing.assert_allclose(predicted, run.model.predict_proba(PROBES), atol=1e-4)


def test_one_device_four_devices_and_two_hosts_agree(task_files, tmp_path, monkeypatch):
    chosen, describe = [], loop.plan_stats
    monkeypatch.setattr(
        loop, "plan_stats", lambda plan, n: chosen.append(plan.chosen.tolist()) or describe(plan, n)
    )
    one = jaxst.train(task_files["config"])

    common = {"config": task_files["config"], "settings": {"compute": {"fsdp": 2}}}
    [four] = worker.finish(worker.start(**common, out=tmp_path / "four", devices=4))
    pod = {"out": tmp_path / "pod", "devices": 2, "port": free_port()}
    hosts = worker.finish(*(worker.start(**common, **pod, host=host) for host in (0, 1)))

    assert len(chosen) == 2
    for seen in (four, *hosts):
        assert seen["chosen"] == chosen
        assert seen["metrics"]["devices"] == 4
        assert seen["metrics"]["test"] == pytest.approx(one.metrics["test"], abs=1e-5)
        assert seen["split_arrays"] > 0
    assert_same_model(tmp_path / "four", one)
    assert_same_model(tmp_path / "pod", one)
    assert [seen["rows_built"] for seen in hosts] == [four["rows_built"] / 2] * 2
    assert [seen["events"] for seen in hosts] == [four["events"], 0], "one host reports"


@pytest.mark.parametrize(
    ("devices", "parameters", "fsdp"), [(16, 23e6, 1), (16, 355e6, 4), (6, 355e6, 3), (2, 9e9, 2)]
)
def test_state_is_split_only_as_far_as_it_needs(devices, parameters, fsdp):
    assert mesh.mesh_shape(devices, None, parameters) == (devices // fsdp, fsdp)


@pytest.fixture(scope="module")
def steps(task_files):
    setup = dry_run(task_files["config"], {"compute.dtype": "bfloat16"})
    return traced_steps(setup.job, setup.model(jax.devices()[:1], place=abstract_state))


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("name", ["training step", "pool pass"])
def test_the_steps_lower_for_accelerators(steps, name, platform):
    program = steps[name].lower(lowering_platforms=(platform,)).as_text()
    assert "dot_general" in program
    assert "bf16" in program
    assert "callback" not in program
    assert ("buffer_donor" in program or "aliasing_output" in program) == (name == "training step")


def test_gpus_get_cudnn_attention_and_larger_passes(task_files):
    setup = dry_run(task_files["config"])
    compute, architecture = setup.config.compute, setup.pretrained.architecture
    cpu, gpu = (
        SimpleNamespace(devices=np.array([SimpleNamespace(platform=platform)]), size=1)
        for platform in ("cpu", "gpu")
    )
    assert [compute.transformer(architecture, m).attention for m in (cpu, gpu)] == ["xla", "cudnn"]
    assert compute.pass_rows(cpu, 128) < compute.pass_rows(gpu, 128)


def test_distributed_joins_the_cluster_or_says_why_not(task, monkeypatch):
    def initialize():
        raise ValueError("coordinator_address should be defined")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    with pytest.raises(jaxst.JaxstError, match="hosts could not be joined"):
        jaxst.train(task["config"], **task["rows"], compute={"distributed": True})


def test_the_default_method_agrees_on_two_hosts(task_files, tmp_path):
    settings = {"method": "auto", "auto": {"batch_size": 9, "drawn_rows": 60, "pool_rows": 90}}
    one = jaxst.train(task_files["config"], **settings, out=tmp_path / "one")
    pod = {"config": task_files["config"], "out": tmp_path / "pod", "port": free_port()}
    pod["settings"] = settings | {"compute": {"fsdp": 2}}
    hosts = worker.finish(*(worker.start(**pod, host=host) for host in (0, 1)))
    assert hosts[0]["chosen"] == hosts[1]["chosen"]
    assert hosts[0]["metrics"]["verdict"] == one.metrics["verdict"]
    assert_same_model(tmp_path / "pod", one)
    audits = (pd.read_csv(tmp_path / name / "audit.csv") for name in ("one", "pod"))
    pd.testing.assert_frame_equal(*audits, atol=1e-3)
