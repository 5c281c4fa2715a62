"""A run is the same on one device, on four, and on two hosts with two each."""

from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

import jaxst
from jaxst import cli
from jaxst.engine import loop, trainer
from jaxst.engine.tracing import abstract_state, idle_bytes, traced_steps
from jaxst.runs.pipeline import dry_run
from jaxst.training import mesh
from jaxst.training.compute import ComputeConfig, product_precision
from tests import toy
from tests.resuming import assert_unbroken
from tests.scale import worker

PROBES = toy.texts(toy.rows(12, seed=9))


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
    pod = {"out": tmp_path / "pod", "devices": 2, "port": worker.free_port()}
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


def encoder_shapes(width, layers, words):
    return [(words, width), *layers * [*4 * [(width, width)], *2 * [(width, 4 * width)]]]


MINILM, ROBERTA_LARGE = encoder_shapes(384, 6, 30522), encoder_shapes(1024, 24, 50265)


@pytest.mark.parametrize(
    ("devices", "shapes", "fsdp"),
    [(16, MINILM, 1), (16, ROBERTA_LARGE, 4), (6, ROBERTA_LARGE, 2)]
    + [(devices, ROBERTA_LARGE, 4) for devices in (12, 24, 48)],
)
def test_state_is_split_only_as_far_as_it_needs_and_by_a_size_that_divides_it(
    devices, shapes, fsdp
):
    assert mesh.mesh_shape(devices, None, shapes) == (devices // fsdp, fsdp)


def test_a_size_that_leaves_most_parameters_whole_gets_a_warning():
    with pytest.warns(UserWarning, match="split 3 ways, which does not divide the sizes of 85%"):
        mesh.mesh_shape(6, 3, ROBERTA_LARGE)


def test_a_plan_counts_the_teacher_and_what_the_warm_start_keeps(task_files, checkpoint):
    def planned(settings):
        setup = dry_run(task_files["config"], settings)
        return setup.job, setup.model(jax.devices()[:1], place=abstract_state)

    job, model = planned({"finetune.folds": 3})
    trained = sum(4 * leaf.size for leaf in jax.tree.leaves(model.params))
    assert idle_bytes(job, model, "training step") == trained
    assert idle_bytes(*planned({}), "training step") == 0
    named = {"labeled": None, "classes": list(toy.TOPICS), "teacher.model": checkpoint("bert-nli")}
    job, model = planned(named | {"method": "auto"})
    assert "teacher's pass" in traced_steps(job, model)
    assert idle_bytes(job, model, "teacher's pass") > idle_bytes(job, model, "pool pass") > 0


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


def fake_mesh(platform, capability=None):
    device = SimpleNamespace(platform=platform, compute_capability=capability)
    return SimpleNamespace(devices=np.array([device]), size=1)


def test_only_recent_nvidia_gpus_get_cudnn_attention_and_it_can_be_refused(task_files):
    architecture = dry_run(task_files["config"]).pretrained.architecture
    meshes = [fake_mesh("cpu"), *(fake_mesh("gpu", kind) for kind in ("7.5", "gfx942", "8.0"))]
    chosen = [ComputeConfig().transformer(architecture, m).attention for m in meshes]
    assert chosen == ["xla", "xla", "xla", "cudnn"]
    assert ComputeConfig(attention="xla").transformer(architecture, meshes[-1]).attention == "xla"


def test_accelerators_get_larger_passes_and_full_float32_products():
    cpu, gpu, compute = fake_mesh("cpu"), fake_mesh("gpu", "9.0"), ComputeConfig()
    assert compute.pass_rows(cpu, 128) < compute.pass_rows(gpu, 128)
    assert (compute.runs_ahead(cpu), compute.runs_ahead(gpu)) == (False, True)
    for dtype, is_full in ((np.float32, True), (jax.numpy.bfloat16, False)):
        with product_precision(gpu, dtype):
            assert ("HIGHEST" in str(jax.make_jaxpr(lambda a: a @ a)(np.eye(2)))) == is_full


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_step_need_not_wait_for_the_one_before(
    task, finished, monkeypatch, tmp_path, asynchronous
):
    launched, lags, step, read = [], [], trainer.train_step, trainer.to_host

    def guarded_step(*args):
        with jax.transfer_guard_device_to_host("disallow_explicit"):
            state, metrics = step(*args)
        launched.append(metrics)
        return state, metrics

    def spied_read(tree):
        if isinstance(tree, dict) and "loss" in tree:
            lags.append(len(launched) - len(lags) - 1)
        return read(tree)

    monkeypatch.setattr(trainer, "train_step", guarded_step)
    monkeypatch.setattr(trainer, "to_host", spied_read)
    monkeypatch.setattr(trainer, "_STEPS_AHEAD", 3)
    settings = {"compute.asynchronous": asynchronous, "out": tmp_path}
    jaxst.train(task["config"], **task["rows"], **settings)
    assert lags[:6] == ([3, 3, 3, 2, 1, 0] if asynchronous else [0] * 6)
    assert_unbroken(tmp_path, finished[0], resumed_from=0)


def test_distributed_joins_the_cluster_or_says_why_not(task, monkeypatch):
    def initialize():
        assert not jax.config.values["jax_enable_preemption_service"], "it would swallow SIGTERM"
        raise ValueError("coordinator_address should be defined")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    with pytest.raises(jaxst.JaxstError, match="hosts could not be joined"):
        jaxst.train(task["config"], **task["rows"], compute={"distributed": True})
    assert jax.config.values["jax_enable_preemption_service"]


@pytest.mark.parametrize("command", ["train", "check"])
def test_hosts_that_have_not_joined_are_refused(command, task_files, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(jax, "process_count", lambda: 4)  # As on a TPU pod.
    config = [task_files["config"]] * (command == "train")
    assert cli.main([command, *config, "--out", str(tmp_path / "out")]) == 2
    assert "--compute.distributed true" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_cudnn_gets_whole_heads_when_fsdp_does_not_divide_them():
    [splits] = worker.finish(worker.start("cudnn_shardings"))
    assert len(splits) == 4 + 1 + 3 + 1, "q, k, v, the mask, the output, and their gradients"
    assert splits == [[4, 1, 1, 1]] * len(splits)


def test_the_default_method_agrees_on_two_hosts(task_files, tmp_path):
    settings = {"method": "auto", "auto": {"batch_size": 9, "drawn_rows": 60, "pool_rows": 90}}
    settings["finetune.steps"] = None  # The toy task's own value would choose a fine-tuned start.
    one = jaxst.train(task_files["config"], **settings, out=tmp_path / "one")
    pod = {"config": task_files["config"], "out": tmp_path / "pod", "port": worker.free_port()}
    pod["settings"] = settings | {"compute": {"fsdp": 2}}
    hosts = worker.finish(*(worker.start(**pod, host=host) for host in (0, 1)))
    assert hosts[0]["chosen"] == hosts[1]["chosen"]
    assert hosts[0]["metrics"]["verdict"] == one.metrics["verdict"]
    assert_same_model(tmp_path / "pod", one)
    audits = (pd.read_csv(tmp_path / name / "audit.csv") for name in ("one", "pod"))
    pd.testing.assert_frame_equal(*audits, atol=1e-3)
