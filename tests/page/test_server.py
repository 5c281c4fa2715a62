import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

import jaxst
from jaxst import cli
from jaxst.page import server
from jaxst.session.learner import Learner


def request(address, path="", body=None, **headers):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=120)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", parts.path + path, body, headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode("utf-8-sig")


def label(row, name="a", **more):
    return {"rows": [row], "label": name, "seen": [None], "new": [name]} | more


@pytest.fixture
def served(serve, monkeypatch):
    monkeypatch.setattr(Learner, "embed", lambda *_: False)
    return serve(["=1+1", "two", "three"])


def test_a_request_needs_the_token_and_the_pages_own_host_and_origin(served):
    session, address = served
    root = f"http://{urlsplit(address).netloc}"
    assert request(address)[0] == 200
    for status, _ in [
        request(root, "/"),
        request(root, "/wrong/api/label", label(0)),
        request(address, "api/label", label(0), Host="example.invalid"),
        request(address, "api/label", label(0), Origin="http://example.invalid"),
        request(address, "api/label", label(0), Origin="null"),
    ]:
        assert status == 403
    assert request(address, "api/close", {})[0] == request(address, "run/report.html")[0] == 404
    assert session.labels == {}
    assert request(address, "api/label", label(0), Origin=root)[0] == 200
    assert request(address, "labels.csv")[1].splitlines()[1].startswith("1,'=1+1,a,")


def test_bad_requests_get_a_clear_error_and_change_nothing(served):
    session, address = served
    for body, message in [
        ("{", "JSON object"),
        ("[1]", "JSON object"),
        (label(0, "\ud800"), "UTF-8"),
        ({}, "rows: Missing"),
        (label("0"), "rows: Input should be"),
        (label(3), "no row 3"),
        (label(0, new=[]), "no longer a class"),
        (" " * 16_000_001, "too large"),
    ]:
        status, reply = request(address, "api/label", body)
        assert (status // 100, message in json.loads(reply)["error"]) == (4, True), reply
    assert (session.labels, session.classes) == ({}, {})


def test_a_port_in_use_is_refused_before_anything_is_written(tmp_path, capsys):
    with server.listen(0) as taken:
        host, port = taken.getsockname()
        assert host == "127.0.0.1"
        assert cli.main(["demo", "--label", "--port", str(port), "--out", str(tmp_path / "d")]) == 2
    assert "Cannot listen" in capsys.readouterr().err
    assert not (tmp_path / "d").exists()


def test_the_demo_locks_its_folder_and_keeps_an_acknowledged_label_when_killed(
    tmp_path, checkpoint
):
    from jaxst.cli.demo import example_split

    labeled, unlabeled, test = example_split()
    texts = [*unlabeled, *(text for text, _ in labeled + test)]
    jaxst.Session(texts, out=tmp_path / "jaxst-demo", model=checkpoint("sentence")).close()
    command = [sys.executable, "-m", "jaxst", "demo", "--label", "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert request(process.stdout.readline().strip(), "api/label", label(7))[0] == 200
            with pytest.raises(jaxst.JaxstError, match="Another process"):
                jaxst.Session(out=tmp_path / "jaxst-demo")
        finally:
            process.kill()
    with jaxst.Session(out=tmp_path / "jaxst-demo") as session:
        assert session.labels == {7: "a"}
