"""The flags by which a command other than `train` names an LLM."""

import argparse
import contextlib
import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING

from jaxst.cli.parsing import Parser, tell
from jaxst.common.options import validated
from jaxst.errors import JaxstError
from jaxst.teachers.options import LLMConfig

if TYPE_CHECKING:
    from jaxst.serving.base import Served
    from jaxst.serving.cascade import Cascade

_ABOUT = {
    "base_url": "an OpenAI-compatible server; by default OPENAI_BASE_URL, or OpenAI's",
    "budget": f"the most calls, counting those in the journal; {LLMConfig().budget} by default",
}
_NAMES = [f.name for f in dataclasses.fields(LLMConfig) if f.name not in ("model", "stop_early")]


def add_llm_flags(parser: Parser, about: str) -> None:
    parser.flag("llm", metavar="MODEL", help=about)
    for name in _NAMES:
        metavar = name.split("_")[-1].upper()
        parser.dotted_flag(f"llm.{name}", metavar=metavar, help=_ABOUT.get(name, "as in train"))


def llm_config(args: argparse.Namespace) -> LLMConfig:
    given = {"model": args.llm} | {name: getattr(args, f"llm.{name}") for name in _NAMES}
    config = validated(LLMConfig, {k: v for k, v in given.items() if v is not None}, "llm.")
    config.check()
    return config


def cascade_of(
    args: argparse.Namespace, model: "Served"
) -> contextlib.AbstractContextManager["Cascade | None"]:
    """The LLM that `predict` sends its unsure rows to, if the flags name one."""
    config = llm_config(args)
    if not config.model:
        if args.journal:
            raise JaxstError("--journal keeps an LLM's answers. Name the LLM with --llm MODEL.")
        return contextlib.nullcontext()
    if not args.min_confidence:
        raise JaxstError(
            "--llm gets the rows that are below --min-confidence. Give that too, like 0.8."
        )
    if not (args.journal or args.out or os.path.isfile(os.path.expanduser(args.file))):
        raise JaxstError("Say where the LLM's answers are kept, with --journal FILE or --out FILE.")
    from jaxst.serving.cascade import open_cascade
    from jaxst.serving.progress import batch_bar

    journal = Path(args.journal or f"{args.out or args.file}.llm.jsonl").expanduser()
    if args.out and journal.resolve() == Path(args.out).expanduser().resolve():
        raise JaxstError("--out would replace the journal. Give the two different names.")
    track = functools.partial(batch_bar, label="asking the LLM", unit="call")
    return open_cascade(config, model, args.folder, journal, lambda note: tell([note]), track)
