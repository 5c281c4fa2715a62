"""The `jaxst` command. Results go to stdout, progress to stderr, and a user's mistake exits 2.

Commands import what they need when they run, so that `--help` and `inspect` start at once.
"""

import argparse
import dataclasses
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import jaxst
from jaxst.common.options import validated
from jaxst.data import tables
from jaxst.errors import JaxstError, explaining_exhaustion, suggest

_TRAIN_FLAGS = {
    "unlabeled": ("FILE", "the texts to self-train on"),
    "labeled": ("FILE", "texts with labels; rows with a blank label join the pool"),
    "classes": ("A,B,C", "class names, or name=description for each"),
    "class_prior": ("SHARES", "uniform, or a=0.7,b=0.3; by default the shares are estimated"),
    "test": ("FILE", "labeled rows to score, which never influence training"),
    "method": (
        "NAME",
        "auto (default), nest, gnc, st, supervised, zero-shot, mean-teacher, vat, uda, mixtext, "
        "ust, cest or suppositions",
    ),
    "model": ("ID_OR_DIR", "a BERT, RoBERTa or DeBERTa checkpoint"),
    "template": ("NAME", "an entailment template: sst2, qnli, qqp or rte"),
    "seed": ("N", "decides the draws, the order of rows and dropout"),
    "out": ("DIR", "the run's folder; the same command resumes it"),
    "optimizer.learning_rate": ("RATE", "by default it follows the model's width"),
    "data.max_length": ("N", "tokens read of each row; 128 by default"),
    "data.truncation": ("HOW", "head (default), or head-tail to keep both ends of a long text"),
}
_OTHER_SETTINGS = (
    "Any other setting of a config is a flag too: --auto.k 7, --compute.dtype bfloat16."
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise JaxstError(f"{message}. See {self.prog} --help.")


def main(argv: Sequence[str] | None = None) -> int:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "jaxst" / "xla"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    try:
        args = _parse(list(sys.argv[1:] if argv is None else argv))
        with explaining_exhaustion():
            args.command(args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except JaxstError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(f"{error}. Check the path, its permissions and the free space, and retry.", 2)
    except KeyboardInterrupt as stop:
        return _fail(str(stop) or "Stopped.", 128 + getattr(stop, "signal_number", 2))
    return 0


def _fail(message: str, status: int) -> int:
    print(f"jaxst: {message}", file=sys.stderr)
    return status


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="jaxst", description="Robust self-training for text classifiers.")
    parser.add_argument("--version", action="version", version=jaxst.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    flags: dict[str, list[str]] = {}

    def command(function: Any, name: str, **kwargs: Any) -> argparse.ArgumentParser:
        about = function.__doc__
        sub = commands.add_parser(name, help=about, description=about, **kwargs)
        sub.set_defaults(command=function, name=name)
        flags[name] = []
        return sub

    def flag(sub: argparse.ArgumentParser, key: str, **kwargs: Any) -> None:
        name = "--" + key.rpartition(".")[2].replace("_", "-")
        flags[sub.get_default("name")].append(name)
        sub.add_argument(name, dest=key, **kwargs)

    demo = command(_demo, "demo")
    train = command(_train, "train", epilog=_OTHER_SETTINGS)
    plan = command(_plan, "plan", epilog=_OTHER_SETTINGS)
    predict, evaluate = command(_predict, "predict"), command(_evaluate, "evaluate")
    inspect = command(_inspect, "inspect")
    experiment = command(_experiment, "experiment")

    experiment.add_argument("config", metavar="CONFIG.yaml")
    flag(experiment, "out", required=True, metavar="DIR", help="the same command resumes it")
    flag(experiment, "worker", default="0/1", metavar="I/N", help="run share I of N, from 0")
    flag(experiment, "keep_models", action="store_true", help="do not delete each scored model")
    flag(experiment, "plots", action="store_true", help="draw plots too; needs matplotlib")
    flag(experiment, "tables_only", action="store_true", help="check and write, but run no cell")
    flag(demo, "out", metavar="DIR", help="keep the run in this folder")
    flag(plan, "topology", required=True, metavar="SLICE", help="such as v5e:4x4 or v4:2x2x4")
    flag(plan, "allow_network", action="store_true", help="do not isolate the TPU compiler")
    for sub in (train, plan):
        sub.add_argument("config", nargs="?", metavar="CONFIG.yaml", help="flags override it")
        for key, (metavar, about) in _TRAIN_FLAGS.items():
            flag(sub, key, metavar=metavar, help=about)
    for sub in (predict, evaluate):
        sub.add_argument("folder", metavar="DIR", help="a run's folder, or its model folder")
        flag(sub, "min_confidence", type=float, default=0.0, metavar="P", help="abstain below it")
    for sub in (predict, evaluate, inspect):
        sub.add_argument("file", metavar="FILE")
    flag(predict, "out", metavar="FILE", help=".csv, .tsv, .jsonl or .parquet; else stdout")
    flag(inspect, "rows", action="store_true", help="print the rows as read, as JSON Lines")
    for sub in (train, plan, predict, evaluate, inspect):
        for field in dataclasses.fields(tables.ReadOptions):
            about = getattr(field.default, "description", "")
            flag(sub, f"data.{field.name}", metavar=field.name.split("_")[-1].upper(), help=about)

    if argv and not argv[0].startswith("-") and argv[0] not in flags:
        raise JaxstError(f"Unknown command {argv[0]!r}. {suggest(argv[0], flags)}")
    settings: dict[str, Any] = {}
    if argv and argv[0] in ("train", "plan"):
        argv, settings = _take_settings(argv, flags[argv[0]])
    args, unknown = parser.parse_known_args(argv or ["--help"])
    if unknown:
        raise JaxstError(
            f"Unknown argument {unknown[0]!r}. {suggest(unknown[0], flags[args.name])}"
        )
    named = {key: value for key, value in vars(args).items() if value is not None}
    args.settings = settings | {
        key: value for key, value in named.items() if key in _TRAIN_FLAGS or "." in key
    }
    return args


def _take_settings(argv: list[str], known: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Separates `--key value` for the settings that have no flag of their own."""
    rest: list[str] = []
    settings: dict[str, Any] = {}
    words = list(argv)
    while words:
        word = words.pop(0)
        name, equals, value = word.partition("=")
        spelt = name.replace("_", "-")
        if not word.startswith("--") or word in ("--", "--help"):
            rest.append(word)
        elif spelt in known:
            rest.append(spelt + equals + value)
        else:
            if not equals:  # A switch may stand alone.
                value = words.pop(0) if words and not words[0].startswith("--") else "true"
            settings[name[2:]] = None if value == "null" else value
    return rest, settings


def _read_options(args: argparse.Namespace) -> tables.ReadOptions:
    given = {key[5:]: value for key, value in args.settings.items() if key.startswith("data.")}
    return validated(tables.ReadOptions, given)


def _show(result: Any) -> None:
    print(json.dumps(result, indent=2))


def _tell(notes: Sequence[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def _demo(args: argparse.Namespace) -> None:
    """Self-train on example support messages, and show what it gained."""
    from jaxst.demo import run_demo

    print(run_demo(args.out))


def _train(args: argparse.Namespace) -> None:
    """Train a classifier from unlabeled texts and a few labels, or only class names."""
    from jaxst import config
    from jaxst.training.hosts import is_leader

    settings = config.parse(args.config, args.settings)
    if not settings.out:
        raise JaxstError("Say where the run should go, with --out DIR.")
    metrics = jaxst.train(config.as_dict(settings)).metrics
    if is_leader():
        shown = ("method", "classes", "start", "test", "stopped", "seconds")
        said = {"out": settings.out, "verdict": metrics["verdict"]["headline"]}
        _show(said | {key: metrics[key] for key in shown if key in metrics})


def _experiment(args: argparse.Namespace) -> None:
    """Compare methods over tasks and seeds, and write the tables."""
    from jaxst.experiments.cells import parse_worker
    from jaxst.experiments.running import Flags, run_experiment

    flags = Flags(parse_worker(args.worker), args.keep_models, args.plots, args.tables_only)
    tables, failures = run_experiment(args.config, args.out, flags, lambda note: _tell([note]))
    encoding = sys.stdout.encoding or "utf-8"
    print(tables.encode(encoding, "replace").decode(encoding), end="")
    if failures:
        raise JaxstError(
            f"{len(failures)} of the cells did not finish; the others are in the tables. "
            f"The first was {failures[0]}"
        )


def _plan(args: argparse.Namespace) -> None:
    """Compile a run's steps for a TPU slice, without one, and say whether they fit."""
    from jaxst import config
    from jaxst.tpu import plan

    settings = config.parse(args.config, args.settings)
    print(plan(settings, args.topology, args.allow_network).render())


def _predict(args: argparse.Namespace) -> None:
    """Label a file of any size, keeping its rows, their order and their other columns."""
    from jaxst.predicting import predict_file

    predict_file(args.folder, args.file, args.out, _read_options(args), _tell, args.min_confidence)


def _evaluate(args: argparse.Namespace) -> None:
    """Print accuracy, macro-F1 and calibration error on a labeled file."""
    from jaxst.predicting import evaluate_file

    _show(evaluate_file(args.folder, args.file, _read_options(args), _tell, args.min_confidence))


def _inspect(args: argparse.Namespace) -> None:
    """Show how a file is read: columns, classes, duplicates, conflicts and lengths."""
    rows = tables.read(args.file, _read_options(args))
    if not args.rows:
        print(tables.summarize(rows).render())
        return
    _tell(rows.notes)
    escape = (sys.stdout.encoding or "utf-8").lower() != "utf-8"
    for batch in rows.batches():
        for row in batch.to_pylist():
            print(json.dumps(row, ensure_ascii=escape))
