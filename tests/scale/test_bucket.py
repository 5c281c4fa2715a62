"""A run's folder in a bucket, against a mock of Google Cloud Storage."""

import json
import signal
import time
import types

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import jaxst
from jaxst import JaxstError
from jaxst.runs.monitor import Monitor
from jaxst.store import locks
from jaxst.store.folder import RunFolder, open_folder
from jaxst.store.identity import RunRecord
from jaxst.teachers.journal import Journal
from tests import toy
from tests.scale.bucket import serving

OUT = "gs://bucket/run"
STOP = 13  # In the middle of round 2.


@pytest.fixture(scope="session")
def server():
    with serving() as server:
        yield server


@pytest.fixture(autouse=True)
def bucket(server):
    yield server
    server.objects.clear()
    server.refusals.clear()
    assert server.unserved == []


@pytest.fixture(scope="module")
def story(server, task):
    """The run's objects when a signal had stopped it, and when it had been resumed to the end."""
    seen = types.SimpleNamespace()

    def train(**more):
        log = {"tensorboard": True}
        return jaxst.train(task["config"], **task["rows"], out=OUT, log=log, **more)

    def intrude_and_stop(event):
        if (event["event"], event["step"]) == ("step", STOP):
            seen.before_intruder = server.under("run/")
            with pytest.raises(JaxstError) as seen.refusal:
                train()
            seen.after_intruder = server.under("run/")
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt, match="Run the same command again"):
        train(callback=intrude_and_stop)
    seen.stopped = server.under("run/")

    # What a kill during the next save leaves: its objects, without the one that commits them.
    [number] = checkpoints(seen.stopped)
    for name in server.under(f"run/checkpoints/{number}/"):
        if name != "commit_success.txt":
            server.put(f"run/checkpoints/{int(number) + 1}/{name}", b"half written")
    time.sleep(1)  # TensorBoard's files are named by the second.
    seen.run, seen.finished, seen.train = train(), server.under("run/"), train
    server.objects.clear()
    return seen


@pytest.fixture
def finished_in_bucket(bucket, story):
    bucket.objects.update({found.name: found for found in story.finished.values()})


def checkpoints(objects):
    return {name.split("/")[1] for name in objects if name.startswith("checkpoints/")}


def lease():
    return locks.locked(open_folder(OUT), f"Another run is using {OUT}.")


def test_a_live_run_keeps_others_out(story):
    story.refusal.match("Another run is using gs://bucket/run")
    assert story.before_intruder.pop(".lock")
    assert story.after_intruder.pop(".lock")
    assert story.after_intruder == story.before_intruder
    assert ".lock" not in story.stopped | story.finished


def test_it_resumes_from_the_committed_checkpoint_to_the_same_weights(story, finished):
    assert story.run.metrics["resumed_from_step"] == STOP
    assert story.run.metrics["rounds"] == finished[1].metrics["rounds"]
    files = list((finished[0] / "model").rglob("*.safetensors"))
    assert files
    for file in files:
        assert story.finished[str(file.relative_to(finished[0]))].data == file.read_bytes()


def test_old_and_uncommitted_checkpoints_are_removed(story):
    [before], [after] = checkpoints(story.stopped), checkpoints(story.finished)
    assert int(after) > int(before) > 1
    assert b"half written" not in [found.data for found in story.finished.values()]


def test_the_log_is_whole(story, finished):
    assert story.finished["log.jsonl"].data == (finished[0] / "log.jsonl").read_bytes()


def test_tensorboard_has_every_step(story):
    steps = []
    for name, found in story.finished.items():
        data = found.data if name.startswith("tensorboard/") else b""
        while data:  # A record is its length, a checksum, an event and another checksum.
            end = 12 + int.from_bytes(data[:8], "little")
            event, data = Event.FromString(data[12:end]), data[end + 4 :]
            steps += [event.step for value in event.summary.value if value.tag == "step/loss"]
    assert steps == list(range(1, story.run.metrics["steps"] + 1))


@pytest.mark.usefixtures("finished_in_bucket")
def test_the_model_loads(finished):
    texts = toy.texts(toy.rows(12, seed=9))
    expected = finished[1].model.predict_proba(texts)
    np.testing.assert_array_equal(jaxst.load(OUT).predict_proba(texts), expected)


def test_a_half_uploaded_model_does_not_load(bucket, story):
    model = [found for name, found in story.finished.items() if name.startswith("model/")]
    last = max(found.generation for found in model)
    bucket.objects.update({f.name: f for f in story.finished.values() if f.generation < last})
    with pytest.raises(JaxstError, match="no model yet"):
        jaxst.load(OUT)


@pytest.mark.usefixtures("finished_in_bucket")
def test_a_rerun_changes_nothing(bucket, story):
    assert story.train().metrics == story.run.metrics
    assert bucket.under("run/") == story.finished


def test_a_flush_sends_the_steps_so_far(bucket):
    monitor = Monitor(False, open_folder(OUT))
    monitor.begin(0, 0)
    monitor.record({"event": "step", "step": 1})
    assert bucket.objects["run/log.jsonl"].data == b""
    monitor.flush()
    assert json.loads(bucket.objects["run/log.jsonl"].data)["step"] == 1


def test_credentials_that_lapse_during_a_run_are_explained(bucket):
    folder = RunFolder(OUT)
    bucket.refusals["POST"] = 401
    for write in (
        lambda: Monitor(False, folder.path).record({"event": "end", "step": 1}),
        lambda: folder.write_model(lambda staged: (staged / "weights").write_bytes(b"0")),
        lambda: folder.write_json("metrics.json", {}),
    ):
        with pytest.raises(JaxstError, match="gcloud auth"):
            write()


def test_a_model_of_several_chunks_arrives_whole(bucket):
    weights = np.random.default_rng(0).bytes(12 * 2**20)
    RunFolder(OUT).write_model(lambda staged: (staged / "weights").write_bytes(weights))
    assert (open_folder(OUT) / "model" / "weights").read_bytes() == weights


def test_a_run_that_fails_before_it_begins_keeps_the_log(bucket):
    log = bucket.put("run/log.jsonl", b'{"event": "step", "step": 1}\n')
    Monitor(False, open_folder(OUT), tensorboard=True).close()
    assert bucket.under("run/") == {"log.jsonl": log}


def test_a_run_that_fails_with_no_checkpoint_frees_the_folder(bucket):
    record = RunRecord({}, {}, {}, {}, None)
    with pytest.raises(ZeroDivisionError), RunFolder(OUT).claimed(record, {}, lambda: None):
        _ = 1 / 0
    assert bucket.objects == {}


def test_an_empty_folder_from_the_console_is_free_until_another_writes_there(bucket):
    bucket.put("run/")
    bucket.put("run-2/notes.txt")
    folder = RunFolder(OUT)
    assert folder.record() is None
    bucket.put("run/notes.txt")
    with pytest.raises(JaxstError, match="not a jaxst run"):
        folder.record()


def test_a_killed_runs_lease_expires(bucket):
    held = bucket.put("run/.lock", age=locks.LEASE_SECONDS - 10)
    with pytest.raises(JaxstError, match="lets go of a bucket after 60 seconds"), lease():
        pass
    assert bucket.objects == {"run/.lock": held}
    bucket.put("run/.lock", age=locks.LEASE_SECONDS + 1)
    with lease():
        assert time.time() - bucket.objects["run/.lock"].updated < 10
    assert bucket.objects == {}


@pytest.mark.parametrize("expired", [False, True])
def test_of_two_runs_that_find_the_lease_free_one_gets_it(bucket, monkeypatch, expired):
    if expired:
        bucket.put("run/.lock", age=locks.LEASE_SECONDS + 1)
    answer = bucket.answer

    def let_a_rival_write_first(method, *request):
        if method == "POST":
            bucket.put("run/.lock", b"rival")
        return answer(method, *request)

    monkeypatch.setattr(bucket, "answer", let_a_rival_write_first)
    with pytest.raises(JaxstError, match="Another run is using"), lease():
        pass
    assert bucket.objects["run/.lock"].data == b"rival"


def test_a_live_run_renews_its_lease_even_after_a_failure(bucket, monkeypatch, caplog):
    def wait_for(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.15)
    with lease():
        bucket.refusals["POST"] = 401
        wait_for(lambda: "Anonymous caller" in caplog.text)
        stale = bucket.put("run/.lock", age=1000)
        bucket.refusals.clear()
        wait_for(lambda: bucket.objects["run/.lock"].updated > stale.updated)


@pytest.mark.parametrize(
    ("out", "refusals", "message"),
    [
        (OUT, {"GET": 401}, "Anonymous caller.*gcloud auth application-default login"),
        (OUT, {"POST": 403}, "storage.objects.create.*Storage Object User"),
        ("gs://absent/run", {}, "bucket of gs://absent/run does not exist. Check its name"),
        ("gs://", {}, "gs://BUCKET/FOLDER"),
        ("memory://bucket/run", {}, "gs://BUCKET/FOLDER"),
    ],
)
def test_a_bucket_that_cannot_be_used_is_explained(bucket, task, caplog, out, refusals, message):
    bucket.refusals.update(refusals)
    with pytest.raises(JaxstError, match=message) as refusal:
        jaxst.train(task["config"], **task["rows"], out=out)
    assert len(str(refusal.value)) < 400
    assert "Traceback" not in caplog.text
    assert bucket.objects == {}


def test_an_llms_journal_keeps_its_budget_and_leaves_the_folder_free():
    def reopened():
        return Journal(open_folder(OUT) / "llm.jsonl")

    call = reopened().begin("m", "question", "first", budget=2)
    reopened().write([call._replace(outcome="answered", labels=["fruit"])])
    assert reopened().begin("m", "question", "second", budget=2)
    assert not reopened().begin("m", "question", "third", budget=2)
    assert [call.labels for call in reopened().calls.values()] == [["fruit"], None]
    assert RunFolder(OUT).record() is None
