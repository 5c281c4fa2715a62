"""The `jaxst` command. Results go to stdout, progress to stderr, and a user's mistake exits 2.

A command is a module with `add_arguments(parser)` and `run(args)`. The first line of its docstring
is its help. It imports JAX only inside `run`, so that `--help` and `inspect` start at once. `run`
may return an exit status.
"""

import os
import sys
import warnings
from collections.abc import Sequence

import jaxst
from jaxst.cli import (
    check,
    demo,
    discover,
    distill,
    evaluate,
    experiment,
    export,
    inspect,
    label,
    monitor,
    plan,
    predict,
    train,
)
from jaxst.cli.compilation_cache import default_cache
from jaxst.cli.parsing import Parser
from jaxst.errors import JaxstError, explaining_exhaustion, suggest

COMMANDS = (
    demo,
    discover,
    label,
    train,
    plan,
    predict,
    evaluate,
    monitor,
    distill,
    export,
    inspect,
    experiment,
    check,
)


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", default_cache())
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    warnings.formatwarning = lambda message, *where: f"Warning: {message}\n"
    status = None
    try:
        with explaining_exhaustion():
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe on purpose.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except JaxstError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(f"{error}. Check the path, its permissions and the free space, and retry.", 2)
    except KeyboardInterrupt as stop:
        return _fail(str(stop) or "Stopped.", 128 + getattr(stop, "signal_number", 2))
    return status or 0


def _dispatch(argv: list[str]) -> int | None:
    parser = Parser(prog="jaxst", description="Robust self-training for text classifiers.")
    parser.add_argument("--version", action="version", version=jaxst.__version__)
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    commands = {command.__name__.rpartition(".")[2]: command for command in COMMANDS}
    for name, command in commands.items():
        about = (command.__doc__ or "").partition("\n")[0]
        command.add_arguments(subparsers.add_parser(name, help=about, description=about))

    if not argv or argv[0].startswith("-"):
        parser.parse_args(argv or ["--help"])  # It prints the help or the version, and exits.
    name, *words = argv
    if name not in commands:
        raise JaxstError(f"Unknown command {name!r}. {suggest(name, commands)}")
    return commands[name].run(subparsers.choices[name].parse(words))


def _fail(message: str, status: int) -> int:
    print(f"jaxst: {message}", file=sys.stderr)
    return status
