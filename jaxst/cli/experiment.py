"""Compare methods over tasks and seeds, and write the tables."""

import argparse
import sys

from jaxst.cli.parsing import Parser, tell
from jaxst.errors import JaxstError


def add_arguments(parser: Parser) -> None:
    parser.add_argument("config", metavar="CONFIG.yaml")
    parser.flag("out", required=True, metavar="DIR", help="the same command resumes it")
    parser.flag("worker", default="0/1", metavar="I/N", help="run share I of N, from 0")
    parser.flag("keep_models", action="store_true", help="do not delete each scored model")
    parser.flag("plots", action="store_true", help="draw plots too; needs matplotlib")
    parser.flag("tables_only", action="store_true", help="check and write, but run no cell")


def run(args: argparse.Namespace) -> None:
    from jaxst.experiments.cells import parse_worker
    from jaxst.experiments.running import Flags, run_experiment
    from jaxst.training import allocator

    allocator.tune_process()
    flags = Flags(parse_worker(args.worker), args.keep_models, args.plots, args.tables_only)
    tables, failures = run_experiment(args.config, args.out, flags, lambda note: tell([note]))
    encoding = sys.stdout.encoding or "utf-8"
    print(tables.encode(encoding, "replace").decode(encoding), end="")
    if failures:
        raise JaxstError(
            f"{len(failures)} of the cells did not finish; the others are in the tables. "
            f"The first was {failures[0]}"
        )
