"""Train a classifier from unlabeled texts and a few labels, or only class names."""

import argparse

import jaxst
from jaxst.cli.compilation_cache import avoid_default_cache
from jaxst.cli.parsing import Parser, show
from jaxst.errors import JaxstError

_EXAMPLES = """\
examples:
  jaxst train --unlabeled tickets.csv --labeled few.csv --out runs/tickets
  jaxst train --unlabeled tickets.csv --classes billing,delivery,returns --out runs/names"""
_COMMON_FLAGS = {
    "unlabeled": ("FILE", "the texts to self-train on; repeat it for several files"),
    "labeled": ("FILE", "texts with labels; blank rows join the pool; repeat it for several files"),
    "classes": ("A,B,C", "class names, or name=description for each"),
    "test": ("FILE", "labeled rows to score; their texts are left out of training"),
    "out": ("DIR", "the run's folder; the same command resumes it"),
    "effort": ("LEVEL", "quick (the encoder is not trained), normal (default) or thorough"),
    "update": ("DIR", "an earlier run, to which the labels typed into its files are added"),
    "rename": ("OLD=NEW", "with --update, renames a class, or merges it into another"),
    "weak_labels": ("COLUMNS", "the pool's untrusted labels, such as an LLM's or a rule's"),
    "llm": ("MODEL", "an LLM to ask about the most useful rows; see --llm.base_url, --llm.budget"),
    "none_class": ("NAME", "the answer for a text of no known class"),
}
_OTHER_FLAGS = {
    "class_prior": ("SHARES", "uniform, or a=0.7,b=0.3; by default the shares are estimated"),
    "method": ("NAME", "auto (default), nest, gnc, st, supervised or another; `?` lists them all"),
    "model": ("ID_OR_DIR", "an encoder on the Hugging Face hub, or its folder"),
    "prefix": ("TEXT", "put before each text; by default the checkpoint's own, and '' for none"),
    "template": ("NAME", "an entailment template: sst2, qnli, qqp or rte"),
    "seed": ("N", "decides the draws, the order of rows and dropout"),
    "optimizer.learning_rate": ("RATE", "by default it follows the model's width"),
    "data.max_length": ("N", "cut each row to N tokens; by default texts are read whole"),
    "data.truncation": ("HOW", "head (default), or head-tail to keep both ends of a long text"),
    "data.windows": ("N", "read a long text in up to N windows of --max-length tokens"),
}


def add_arguments(parser: Parser) -> None:
    parser.usage = f"%(prog)s [CONFIG.yaml] [flags]\n\n{_EXAMPLES}"
    parser.add_argument("config", nargs="?", metavar="CONFIG.yaml", help="flags override it")
    parser.section("common flags")
    for key, (metavar, about) in _COMMON_FLAGS.items():
        parser.setting(key, metavar, about)
    parser.switch("multi_label", "a text may have several classes; a row with several implies it")
    parser.section("the model and its training")
    for key, (metavar, about) in _OTHER_FLAGS.items():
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
