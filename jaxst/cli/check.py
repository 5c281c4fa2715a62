"""Test this machine or pod with no download, and write a file to attach to a bug report."""

import argparse
from pathlib import Path

from jaxst.cli.compilation_cache import avoid_default_cache
from jaxst.cli.parsing import Parser
from jaxst.errors import JaxstError


def add_arguments(parser: Parser) -> None:
    parser.flag("out", default="jaxst-check.json", metavar="FILE", help="default: %(default)s")
    parser.flag("distributed", action="store_true", help="join the other hosts, as train does")
    parser.flag("folder", metavar="DIR", help="where to try saving; several hosts must share it")
    parser.flag("only", metavar="A,B", help="any of: parity, training, resume, hosts, speed")


def run(args: argparse.Namespace) -> None:
    from jaxst.checks import suite
    from jaxst.training import allocator, hosts

    groups = suite.chosen_groups(args.only)
    allocator.tune_process()
    if args.distributed:
        avoid_default_cache()
        hosts.join_cluster()
    out = Path(args.out).expanduser()
    results = suite.run_checks(groups, out, args.folder)
    if failed := [name for name, result in results.items() if result.status == "failed"]:
        raise JaxstError(f"These checks failed: {'; '.join(failed)}. Attach {out} to a bug report.")
    if hosts.is_leader():
        print(f"No check failed. The figures are in {out}.")
