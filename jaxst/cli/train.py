"""Train a classifier from unlabeled texts and a few labels, or only class names."""

import argparse

import jaxst
from jaxst.cli.compilation_cache import avoid_default_cache
from jaxst.cli.parsing import Parser, show
from jaxst.errors import JaxstError

_FLAGS = {
    "unlabeled": ("FILE", "the texts to self-train on"),
    "labeled": ("FILE", "texts with labels; rows with a blank label join the pool"),
    "classes": ("A,B,C", "class names, or name=description for each"),
    "class_prior": ("SHARES", "uniform, or a=0.7,b=0.3; by default the shares are estimated"),
    "test": ("FILE", "labeled rows to score, which never influence training"),
    "method": ("NAME", "auto (default), nest, gnc, st, supervised or another; `?` lists them all"),
    "effort": ("LEVEL", "quick (no training of the encoder), normal (default) or thorough"),
    "model": ("ID_OR_DIR", "an encoder on the Hugging Face hub, or its folder"),
    "prefix": ("TEXT", "put before each text; by default the checkpoint's own, and '' for none"),
    "template": ("NAME", "an entailment template: sst2, qnli, qqp or rte"),
    "seed": ("N", "decides the draws, the order of rows and dropout"),
    "out": ("DIR", "the run's folder; the same command resumes it"),
    "optimizer.learning_rate": ("RATE", "by default it follows the model's width"),
    "data.max_length": ("N", "tokens read of each row; 128 by default"),
    "data.truncation": ("HOW", "head (default), or head-tail to keep both ends of a long text"),
}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("config", nargs="?", metavar="CONFIG.yaml", help="flags override it")
    for key, (metavar, about) in _FLAGS.items():
        parser.setting(key, metavar, about)
    parser.reading_flags()
    parser.takes_any_setting = True
    parser.epilog = "Any other setting is a flag too: --nest.k 7, --compute.dtype bfloat16."


def run(args: argparse.Namespace) -> None:
    from jaxst import config
    from jaxst.training import allocator, hosts

    allocator.tune_process()
    settings = config.combined(args.config, args.settings)
    asked = config.parse(settings)
    if not (out := asked.out):
        raise JaxstError("Say where the run should go, with --out DIR.")
    if asked.compute.distributed:
        avoid_default_cache()
    metrics = jaxst.train(settings).metrics
    if hosts.is_leader():
        shown = ("summary", "warnings", "method", "classes", "start", "test", "stopped", "seconds")
        summary = {"out": out, "verdict": metrics["verdict"]["headline"]}
        show(summary | {key: metrics[key] for key in shown if key in metrics})
