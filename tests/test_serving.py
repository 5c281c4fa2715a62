"""A loaded model in a service: fixed shapes, threads, forks, embeddings and explanations."""

import contextlib
import json
import pickle
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import jaxst
from jaxst.evaluation import explaining
from tests import toy

TEXTS = [" ".join(toy.texts(toy.rows(1 + i % 23 // 4 * i % 19, i))) for i in range(150)]


@pytest.fixture(scope="module")
def model(finished):
    loaded = jaxst.load(finished[0])
    loaded.warm_up()
    return loaded


@contextlib.contextmanager
def compilations():
    seen = []

    def listen(event, seconds, **_):
        seen.extend([event] if "/compile/" in event else [])

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_a_warm_model_compiles_nothing_and_needs_no_temporary_file(model, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    with compilations() as seen:
        for size in (1, 2, 3, 7, 16, 40, 150):
            model.predict(TEXTS[-size:])
        model.embed([*TEXTS[:5], ""])
        model.explain(TEXTS[:2])
        assert not seen
        jax.jit(lambda x: x + 1)(0.0)
        assert seen, "the listener does hear a compilation"


def test_an_answer_does_not_depend_on_the_request_or_the_thread(model):
    whole = model._predictor.probabilities(TEXTS)
    np.testing.assert_allclose(model.predict_proba(TEXTS), whole, atol=1e-5)
    requests = [TEXTS[start : start + 1 + start % 5] for start in range(40)]
    with ThreadPoolExecutor(4) as threads:
        for start, found in enumerate(threads.map(model.predict_proba, requests)):
            np.testing.assert_allclose(found, whole[start : start + len(found)], atol=1e-5)


def test_bfloat16_predicts_roughly_the_same(model, finished):
    rough = jaxst.load(finished[0], dtype="bfloat16").predict_proba(TEXTS[:1])
    assert 1e-6 < np.abs(rough - model.predict_proba(TEXTS[:1])).max() < 0.05
    with pytest.raises(jaxst.JaxstError, match="'float32' or 'bfloat16'"):
        jaxst.load(finished[0], dtype="half")


FORKING = """
import os, sys, jaxst
model = jaxst.load(sys.argv[1])
for _ in range(2):
    if not os.fork():
        try:
            print(*model.predict(["rain fog"]), flush=True)
        except jaxst.JaxstError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    model.predict(["rain fog"])
"""


def test_a_fork_works_before_the_first_prediction_and_says_what_to_do_after_it(finished):
    command = [sys.executable, "-c", FORKING, finished[0]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    before, after = done.stdout.splitlines()
    assert before == "weather"
    assert "'spawn'" in after


def test_the_head_reads_the_embeddings(model):
    vectors, head = model.embed([*TEXTS[:3], " "]), model._predictor.saved.pretrained.params["head"]
    expected = jax.nn.softmax(vectors[:3] @ head["kernel"] + head["bias"])
    np.testing.assert_allclose(model.predict_proba(TEXTS[:3]), expected, atol=1e-5)
    assert np.isnan(vectors[3]).all()


def test_an_explanation_names_the_deciding_word_and_similar_examples(model, task):
    known, label = task["rows"]["labeled"][4]
    weather, blank, labeled = model.explain(["w3 Rain w7, w12 rain w1", "", known])
    assert (weather["label"], weather["words"][0]["word"], blank) == ("weather", "Rain", None)
    odds = [p / (1 - p) for p in model.predict_proba(["w3 Rain w7, w12 rain w1", "w3 w7, w12 w1"])]
    assert weather["words"][0]["weight"] == pytest.approx(np.log(odds[0] / odds[1])[2], rel=1e-2)
    assert labeled["examples"][0] == {"text": known, "label": label, "similarity": pytest.approx(1)}


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("Don't stop, don't", "don't", "stop,"),
        ("a cat scattered", "cat", "a scattered"),
        ("股票NBA上涨", "票", "股NBA上涨"),
        ("late😡again", "😡", "lateagain"),
        (("no rain", "Rain"), "rain", ("no", "")),
    ],
)
def test_occlusion_deletes_whole_words(text, word, expected):
    assert explaining.without(text, word) == expected


def test_a_saved_model_holds_the_users_texts_only_when_asked(model, finished, task, tmp_path):
    known = task["rows"]["labeled"][0][0]
    model.save(tmp_path / "plain")
    model.save(tmp_path / "full", with_examples=True)
    files = [*(finished[0] / "model").rglob("*.*"), *(tmp_path / "plain").rglob("*.*")]
    assert not any(known.encode() in data for data in [pickle.dumps(model), *map(read, files)])
    assert jaxst.load(tmp_path / "plain").explain([known])[0]["examples"] == []
    assert jaxst.load(tmp_path / "full").explain([known])[0]["examples"][0]["text"] == known


def read(file):
    return file.read_bytes()


def test_the_documented_service_answers_on_loopback(model, finished, pytestconfig):
    page = (pytestconfig.rootpath / "docs/guides/shipping.md").read_text()
    service = {"__name__": "service"}
    exec(page.split("```python\n# service.py\n")[1].split("```")[0], service)
    server = service["make_server"](finished[0], port=0)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def post(body):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{server.server_port}", body.encode(), 60) as reply:
            return json.load(reply)

    try:
        assert post('["rain fog", "golf judo", ""]') == ["weather", "sport", None]
        with pytest.raises(urllib.error.HTTPError, match="400"):
            post('"rain"')
    finally:
        server.shutdown()
        server.server_close()
