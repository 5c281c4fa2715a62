"""A page that is served from this process, and a real browser."""

import contextlib
import os
import shutil
import threading
import time

import pytest

import jaxst
from jaxst.page import server
from tests import toy

ROWS = toy.rows(101, 1, topical=6)


@pytest.fixture
def serve(checkpoint, tmp_path):
    """Starts a session's page, and gives the session and the address."""
    with contextlib.ExitStack() as stack:

        def start(texts=toy.texts(ROWS), **arguments):  # noqa: B008
            arguments = {"out": tmp_path / "labels", "model": checkpoint("sentence")} | arguments
            session = stack.enter_context(jaxst.Session(texts, **arguments))
            listener = stack.enter_context(server.listen(0))
            address, page = stack.enter_context(server.page_of(session, listener))
            thread = threading.Thread(target=page.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, page, "should_exit", True)
            while not page.started:
                time.sleep(0.01)
            return session, address

        yield start


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        missing = pytest.fail if os.environ.get("JAXST_NEEDS_BROWSER") else pytest.skip
        missing("These tests need chromium or google-chrome on the PATH.")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)  # The first fit is compiled meanwhile.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a tab. A script's error, or a request to another address, fails the test."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(120_000)

    def open(address):
        page, root = context.new_page(), address.partition("#")[0]
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(root) or faults.append(r.url))
        page.goto(address)
        return page

    yield open
    context.close()
    assert not faults
