"""Serves the page on the loopback address, to a browser that has the token in its address.

Any website can make a browser send requests to loopback. So every path starts with a random token,
and a request must name loopback as its host and come from the page's own origin.
"""

import contextlib
import json
import re
import secrets
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

import pydantic
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jaxst.errors import JaxstError
from jaxst.page.actions import ACTIONS, Actions
from jaxst.page.background import in_words
from jaxst.session.session import Session

_MOST_BYTES = 16_000_000
# Any port passes, since an SSH tunnel may give the page another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


def listen(port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise JaxstError(
            f"Cannot listen on port {port} ({error}). Choose another, or leave out --port."
        ) from None


@contextlib.contextmanager
def page_of(session: Session, listener: socket.socket) -> Iterator[tuple[str, uvicorn.Server]]:
    """Yields the page's address, and the server, which is started with `run([listener])`."""
    token = secrets.token_urlsafe(18)
    # Without this, the second packet of each reply would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.closing(Actions(session)) as actions:
        config = uvicorn.Config(
            _guarded(_application(actions, token), token),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/", uvicorn.Server(config)


def _application(actions: Actions, token: str) -> Starlette:
    checked = pydantic.validate_call(config=pydantic.ConfigDict(strict=True))
    calls = {name: checked(getattr(actions, name)) for name in ACTIONS}

    async def act(request: Request) -> Response:
        if (name := request.path_params["name"]) not in calls:
            raise HTTPException(404)
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > _MOST_BYTES:
                return JSONResponse({"error": "The request is too large. Send fewer rows."}, 413)
        try:
            arguments = dict(**json.loads(body))
            json.dumps(arguments, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
        except (ValueError, TypeError, RecursionError):
            return JSONResponse({"error": "The request must be a JSON object, in UTF-8."}, 400)
        try:
            return JSONResponse(await run_in_threadpool(lambda: calls[name](**arguments)))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            return JSONResponse({"error": f"{first['loc'][0]}: {first['msg']}."}, 400)
        except Exception as error:
            return JSONResponse(
                {"error": in_words(error)}, 400 if isinstance(error, JaxstError) else 500
            )

    def download(name: str, lines: Callable[[], Iterator[str]]) -> Route:
        def respond(_: Request) -> Response:
            headers = {"Content-Disposition": f'attachment; filename="{name}"'}
            # The mark at the start tells Excel that the file is in UTF-8.
            return Response("".join(lines()).encode("utf-8-sig"), 200, headers, "text/csv")

        return Route(f"/{name}", respond)

    def of_run(request: Request) -> Response:
        run, name = actions.training.run, request.path_params["name"]
        if not run or not re.fullmatch(r"report\.html|\w+\.csv", name) or not (run / name).exists():
            raise HTTPException(404, "There is no such file. Train a model first.")
        return FileResponse(run / name, headers={"Content-Security-Policy": _REPORT_POLICY})

    routes = [
        Route("/api/{name}", act, methods=["POST"]),
        download("labels.csv", actions.labels_table),
        download("predictions.csv", actions.predictions_table),
        Route("/run/{name}", of_run),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)])


def _guarded(application: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers, refusal = Headers(scope=scope), None
        own = f"http://{headers.get('host', '')}"
        if not _LOOPBACK.fullmatch(headers.get("host", "")) or headers.get("origin", own) != own:
            refusal = "This page answers only its own requests, at 127.0.0.1 or localhost."
        elif not secrets.compare_digest(scope["path"][1:].split("/")[0].encode(), token.encode()):
            refusal = "Open the whole address that `jaxst label` printed. It is new at each start."
        chosen = PlainTextResponse(refusal, 403) if refusal else application
        await chosen(scope, receive, with_headers)

    return guard
