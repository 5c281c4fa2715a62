"""However a run stops, the same command finishes it, and nothing else may touch its folder."""

import dataclasses
import resource
import shutil
import signal

import jax
import numpy as np
import pytest

import jaxst
from jaxst import JaxstError, cli
from jaxst.engine import trainer
from jaxst.models import load_pretrained
from jaxst.runs import pipeline
from jaxst.runs.monitor import Monitor
from jaxst.store.saved_model import SavedModel
from tests import toy
from tests.resuming import assert_unbroken, at_step, interrupt
from tests.scale import worker

EVERY_STEP = {"checkpoint": {"every_seconds": 0}}
# Step 9 is in round 1 and step 13 in round 2, when the scores already matter.
EARLY, LATE = 9, 13


def checkpoints(folder):
    return sorted(entry.name for entry in (folder / "checkpoints").iterdir())


@pytest.fixture(scope="module")
def interrupted_once(task_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted") / "run"
    interrupt(task_files["config"], folder, LATE)
    return folder


@pytest.fixture
def interrupted(interrupted_once, tmp_path):
    return shutil.copytree(interrupted_once, tmp_path / "run")


def test_sigkill_between_checkpoints_loses_only_that_round(task_files, finished, tmp_path):
    killed = worker.start(config=task_files["config"], out=tmp_path, kill_at=LATE)
    worker.finish(killed, status=-signal.SIGKILL)
    jaxst.train(task_files["config"], out=tmp_path)
    first_rounds = sum(summary["steps"] for summary in finished[1].metrics["rounds"][:2])
    assert_unbroken(tmp_path, finished[0], resumed_from=first_rounds)


def test_sigkill_during_a_save_leaves_the_one_before(task_files, finished, tmp_path):
    spec = {"config": task_files["config"], "out": tmp_path, "settings": EVERY_STEP}
    worker.finish(worker.start(**spec, kill_save=3), status=-signal.SIGKILL)
    assert [name.isdigit() for name in checkpoints(tmp_path)] == [True, False]
    jaxst.train(task_files["config"], out=tmp_path)
    assert_unbroken(tmp_path, finished[0], resumed_from=2)
    assert len(checkpoints(tmp_path)) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_exits(task_files, finished, tmp_path, monkeypatch, capsys, number):
    command = ["train", task_files["config"], "--out", str(tmp_path)]
    record, stop = Monitor.record, at_step(EARLY, lambda: signal.raise_signal(number))
    handler = signal.getsignal(number)
    with monkeypatch.context() as patched:
        patched.setattr(Monitor, "record", lambda self, event: record(self, event) or stop(event))
        assert cli.main(command) == 128 + number
    assert "same command" in capsys.readouterr().err
    assert signal.getsignal(number) == handler
    assert cli.main(command) == 0
    assert_unbroken(tmp_path, finished[0], resumed_from=EARLY)


def test_gnc_gets_back_its_mu_and_weights(task_files, tmp_path):
    settings = {"method": "gnc", "gnc": {"factor": 20}}
    whole = jaxst.train(task_files["config"], **settings, out=tmp_path / "whole").metrics
    step = sum(summary["steps"] for summary in whole["rounds"][:2]) + 2
    assert whole["rounds"][2]["weight"] < 1
    assert len(whole["rounds"]) > 3
    interrupt(task_files["config"], tmp_path / "broken", step, **settings)
    jaxst.train(task_files["config"], **settings, out=tmp_path / "broken")
    assert_unbroken(tmp_path / "broken", tmp_path / "whole", resumed_from=step)


def test_a_checkpoint_restores_on_another_device_count(task_files, finished, interrupted):
    spec = {"config": task_files["config"], "settings": {"compute": {"fsdp": 2}}}
    [seen] = worker.finish(worker.start(**spec, out=interrupted, devices=4))
    assert (seen["metrics"]["devices"], seen["metrics"]["resumed_from_step"]) == (4, LATE)
    texts = toy.texts(toy.rows(12, seed=9))
    expected = finished[1].model.predict_proba(texts)
    np.testing.assert_allclose(jaxst.load(interrupted).predict_proba(texts), expected, atol=1e-4)


def test_a_full_disk_leaves_the_last_checkpoint_whole(task_files, finished, interrupted):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill = at_step(LATE + 1, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, limits[1])))
    try:
        with pytest.raises(JaxstError, match="free some space"):
            jaxst.train(task_files["config"], **EVERY_STEP, out=interrupted, callback=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    jaxst.train(task_files["config"], out=interrupted)
    assert_unbroken(interrupted, finished[0], resumed_from=LATE)


def test_old_checkpoints_are_pruned(task_files, finished, interrupted):
    jaxst.train(task_files["config"], checkpoint={"keep": 2}, out=interrupted)
    assert (len(checkpoints(finished[0])), len(checkpoints(interrupted))) == (1, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed = 0, not 1"),
        ({"nest": {"k": 3}}, "nest.k = 5, not 3"),
        ({"method": "st"}, "method = 'nest', not 'st'"),
        ({"classes": ["weather", "sport", "fruit"]}, "classes"),
        ({"unlabeled": ["rain", "golf"]}, "other unlabeled rows"),
        ({"test": [("rain", "weather")]}, "jaxst evaluate"),
    ],
)
def test_another_run_is_refused(task_files, finished, interrupted, change, message):
    for folder in (interrupted, finished[0]):
        before = toy.snapshot(folder)
        with pytest.raises(JaxstError, match=message):
            jaxst.train(task_files["config"], **change, out=folder)
        assert toy.snapshot(folder) == before


def test_a_changed_starting_model_is_refused(task_files, checkpoint, finished, tmp_path):
    model = shutil.copytree(checkpoint("sentence"), tmp_path / "model")
    interrupt(task_files["config"], tmp_path / "run", 2, model=model)
    toy.write_model(model, "sentence", seed=1)
    for folder in (tmp_path / "run", finished[0]):
        with pytest.raises(JaxstError, match="has changed"):
            jaxst.train(task_files["config"], model=model, out=folder)


def test_another_spelling_of_the_same_inputs_resumes(task_files, checkpoint, finished, interrupted):
    respelt = {"model": checkpoint("sentence") + "/", "data": {"encoding": "utf-8"}}
    folder = interrupted.rename(interrupted.with_name("run [1]"))
    jaxst.train(task_files["config"], **respelt, out=folder)
    assert_unbroken(folder, finished[0], resumed_from=LATE)


def test_a_hub_model_resumes_at_the_revision_that_it_began_with(
    task_files, checkpoint, tmp_path, monkeypatch
):
    asked = []

    def load(name, revision):
        asked.append(revision)
        return dataclasses.replace(load_pretrained(checkpoint("sentence")), revision="c0ffee")

    monkeypatch.setattr(pipeline, "load_pretrained", load)
    settings = {"model": "owner/model", "revision": "v1"}
    interrupt(task_files["config"], tmp_path, 2, **settings)
    jaxst.train(task_files["config"], **settings, out=tmp_path)
    assert asked == ["v1", "c0ffee"]


def test_a_lost_model_is_written_again(task_files, finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "run")
    shutil.rmtree(folder / "model")
    jaxst.train(task_files["config"], out=folder)
    np.testing.assert_array_equal(toy.weights(folder), toy.weights(finished[0]))


def test_a_failed_first_write_of_the_model_frees_the_folder(task_files, tmp_path, monkeypatch):
    def fill_the_disk(model, folder):
        folder.mkdir()
        raise OSError(28, "No space left on device")

    settings = {"method": "supervised", "finetune": {"steps": 0}, "out": tmp_path}
    with monkeypatch.context() as patched:
        patched.setattr(SavedModel, "write", fill_the_disk)
        with pytest.raises(JaxstError, match="free space"):
            jaxst.train(task_files["config"], **settings)
    jaxst.train(task_files["config"], **settings)
    assert jaxst.load(tmp_path).classes == list(toy.TOPICS)


@pytest.mark.parametrize("name", ["a?b", "a|b", "a\\b"])
def test_a_path_that_checkpoints_cannot_use_is_refused(task_files, tmp_path, name):
    with pytest.raises(JaxstError, match="another path"):
        jaxst.train(task_files["config"], out=tmp_path / name)


def test_a_live_run_keeps_others_out(task_files, finished, interrupted):
    refusals = []

    def intrude():
        before = toy.snapshot(interrupted)
        with pytest.raises(JaxstError, match="Another run is using"):
            jaxst.train(task_files["config"], out=interrupted)
        refusals.append(toy.snapshot(interrupted) == before)

    jaxst.train(task_files["config"], out=interrupted, callback=at_step(LATE + 1, intrude))
    assert refusals == [True]
    assert_unbroken(interrupted, finished[0], resumed_from=LATE)


def test_a_folder_of_other_things_is_refused(task_files, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    for out in (tmp_path, tmp_path / "config.yaml"):
        with pytest.raises(JaxstError, match="not a jaxst run"):
            jaxst.train(task_files["config"], out=out)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_damaged_checkpoint_is_named_and_left(task_files, interrupted):
    for file in (interrupted / "checkpoints").glob("*/arrays/**/d/*"):
        file.write_bytes(file.read_bytes()[:10])
    before = toy.snapshot(interrupted)
    with pytest.raises(JaxstError, match="is damaged"):
        jaxst.train(task_files["config"], out=interrupted)
    assert toy.snapshot(interrupted) == before
    with pytest.raises(JaxstError, match="no model yet"):
        jaxst.load(interrupted)


def test_running_out_of_memory_is_explained_and_frees_the_folder(task_files, tmp_path, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(trainer, "train_step", lambda *_: jax.numpy.ones((2**24, 2**24)))
        with pytest.raises(JaxstError, match=r"Out of memory.*accumulation"):
            jaxst.train(task_files["config"], out=tmp_path)
    assert jaxst.train(task_files["config"], method="supervised", out=tmp_path).metrics["steps"]


@pytest.mark.parametrize("steps", [1, 6], ids=["at the last step", "earlier"])
def test_a_diverging_run_stops_with_advice(task_files, steps):
    with pytest.raises(JaxstError, match="Lower --learning-rate"):
        jaxst.train(
            task_files["config"], optimizer={"learning_rate": 1e30}, finetune={"steps": steps}
        )
