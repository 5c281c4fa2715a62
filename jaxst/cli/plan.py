"""Compile a run's steps for a TPU slice, without one, and say whether they fit."""

import argparse

from jaxst.cli import train
from jaxst.cli.parsing import Parser


def add_arguments(parser: Parser) -> None:
    parser.flag("topology", required=True, metavar="SLICE", help="such as v5e:4x4 or v4:2x2x4")
    parser.flag("allow_network", action="store_true", help="do not isolate the TPU compiler")
    train.add_arguments(parser)
    parser.usage = "%(prog)s [CONFIG.yaml] --topology SLICE [flags of train]"


def run(args: argparse.Namespace) -> None:
    from jaxst import config
    from jaxst.cli.tpu_sizing import plan

    settings = config.combined(args.config, args.settings)
    print(plan(settings, args.topology, args.allow_network).render())
