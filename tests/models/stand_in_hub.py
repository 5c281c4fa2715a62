"""A Hugging Face hub on loopback, for the real client library to talk to."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from huggingface_hub import constants
from huggingface_hub.hf_api import api

_ROUTE = re.compile(r"(?:/api/models)?/([^/]+/[^/]+)/(tree|revision|resolve)/([^/]+)/?(.*)")


class Hub:
    """Serves folders as commits.

    Attributes:
      commits: {(model, commit): folder}.
      branches: {(model, branch): commit}.
      failures: {"listing" or "files": (status, the hub's code for the error)}.
    """

    def __init__(self):
        self.commits, self.branches, self.failures = {}, {}, {}

    def publish(self, name, folder, branch="main"):
        commit = hashlib.sha1(str(folder).encode()).hexdigest()
        self.commits[name, commit], self.branches[name, branch] = folder, commit
        return commit

    def answer(self, path):
        """Returns the status, the headers and the body."""
        if not (found := _ROUTE.fullmatch(path)):
            return 404, {}, b""
        name, kind, revision, file = found.groups()
        if failure := self.failures.get("files" if kind == "resolve" else "listing"):
            return failure[0], {"X-Error-Code": failure[1]}, b""
        commit = self.branches.get((name, revision), revision)
        if not (folder := self.commits.get((name, commit))):
            is_known = any(name == known for known, _ in self.commits)
            return 404, {"X-Error-Code": "RevisionNotFound" if is_known else "RepoNotFound"}, b""
        if kind == "revision":
            return 200, {}, json.dumps({"id": name, "sha": commit}).encode()
        if kind == "tree":
            entries = [{"type": "file", "path": f, "size": 1, "oid": "0"} for f in files_in(folder)]
            return 200, {}, json.dumps(entries).encode()
        if not (folder / file).is_file():
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        content = (folder / file).read_bytes()
        return 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()}, content


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def serving(cache, monkeypatch):
    """Points the client at a new `Hub` and an empty cache, and has it retry without waiting."""
    hub = Hub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = hub.answer(urlsplit(self.path).path)
            self.send_response(status)
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(api, "endpoint", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        server.shutdown()
