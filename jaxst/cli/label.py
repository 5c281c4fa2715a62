"""Label texts in a page in your browser, with a model that learns from each label."""

import argparse
import sys
import threading
import webbrowser
from typing import Any

from jaxst.cli.llm import add_llm_flags, llm_config
from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.errors import JaxstError


def add_arguments(parser: Parser) -> None:
    parser.add_argument("pool", nargs="?", metavar="POOL", help="the texts; needed the first time")
    parser.flag("out", metavar="DIR", help="keeps the labels; the same command opens it again")
    parser.flag("labeled", metavar="FILE", help="labels to start from")
    parser.flag("classes", metavar="A,B,C", help="classes to start from, or name=description")
    parser.flag("multi_label", action="store_true", help="a text may have several classes")
    parser.flag("model", metavar="ID_OR_DIR", help="the encoder; by default that of jaxst train")
    add_page_flags(parser)
    parser.section("an LLM")
    add_llm_flags(parser, "an LLM that proposes labels and names groups when you click")
    parser.reading_flags()


def add_page_flags(parser: Parser) -> None:
    parser.flag("port", type=int, default=0, metavar="N", help="by default any free one")
    parser.flag("no_browser", action="store_true", help="only print the page's address")


def run(args: argparse.Namespace) -> None:
    if not args.out:
        raise JaxstError("Say where the labels should be kept, with --out DIR.")
    read_options(args)
    data = {key.removeprefix("data."): value for key, value in args.settings.items()}
    names = ("out", "labeled", "classes", "multi_label", "model")
    given = {name: getattr(args, name) for name in names}
    serve(args, unlabeled=args.pool, data=data, llm=llm_config(args), **given)


def serve(args: argparse.Namespace, **arguments: Any) -> None:
    """Opens the `Session` with these arguments, and serves its page until Ctrl-C."""
    from jaxst.page import server
    from jaxst.session.session import Session

    with (
        server.listen(args.port) as listener,
        Session(**arguments) as session,
        server.page_of(session, listener) as (address, page),
    ):
        tell([*session.notes, f"Each label is saved in {arguments['out']}. Ctrl-C stops the page."])
        if llm := session.assistant.status():
            tell([llm["notice"]])
        print(address, flush=True)
        if not args.no_browser:  # A terminal's own browser would block until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        try:
            page.run([listener])
        except KeyboardInterrupt:
            waits = " Calls to the LLM that are under way end first." if llm else ""
            print(f"Stopping. Every label is saved.{waits}", file=sys.stderr)
