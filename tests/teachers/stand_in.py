"""An OpenAI-compatible server on loopback, which knows the toy task and misbehaves on request."""

import http.server
import json
import threading

from tests import toy


def topics(text):
    return [name for name, words in toy.TOPICS.items() if set(words) & set(text.split())]


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 5}}


def error(status, message, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


def text_of(request):
    return request["messages"][-1]["content"]


def rightly(request):
    found = topics(text_of(request))
    is_list = "every class that applies" in request["messages"][0]["content"]
    return completion(json.dumps({"label": found if is_list else [*found, "other"][0]}))


class StandIn(http.server.ThreadingHTTPServer):
    """`respond(request)` returns (status, body[, headers]), or None to drop the connection.

    Attributes:
      requests: every request, with its "key".
      paid: the text of each request that got no error status.
      models: the response to a request for the list of models.
    """

    request_queue_size = 64

    def __init__(self, respond=rightly):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.requests, self.paid = respond, [], []
        self.models = 200, {"data": []}
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def die(self):
        self.shutdown()
        self.socket.close()

    def __exit__(self, *_):
        self.die()

    def handle_error(self, *_):
        """A client that has timed out, or was killed, no longer reads."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(self.server.models if self.path == "/v1/models" else error(404, "No such page"))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"key": self.headers["Authorization"]})
        is_known = self.path == "/v1/chat/completions"
        response = self.server.respond(request) if is_known else error(404, "No such page")
        if response is None or response[0] == 200:
            self.server.paid.append(text_of(request))
        self._send(response)

    def _send(self, response):
        if response is None:
            return
        status, body, headers = (*response, {})[:3]
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
