"""Train a static student that gives a model's answers far faster."""

import argparse
from typing import Any

from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.common.atomic import temporary_path
from jaxst.data import tables
from jaxst.errors import JaxstError

_AGREEMENT = 0.98


def add_arguments(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the teacher: a run's folder, or its model's")
    parser.flag("unlabeled", metavar="POOL", required=True, help="texts like those to predict")
    parser.flag("out", metavar="FOLDER", required=True, help="a new or empty folder")
    parser.flag("alone", action="store_true", help="never hand a text to the teacher")
    parser.flag(
        "agreement",
        type=float,
        metavar="P",
        help=f"hand over unsure texts, to agree this often with the teacher; default {_AGREEMENT}",
    )
    parser.flag("max_rows", type=int, default=200_000, metavar="N", help="use at most this many")
    parser.reading_flags()


def run(args: argparse.Namespace) -> None:
    from jaxst.classifier import open_predictor
    from jaxst.serving.distilling import distill
    from jaxst.serving.predictor import Predictor
    from jaxst.serving.student import STUDENT_FILE
    from jaxst.store.interface import new_folder

    agreement, folder = _agreement(args), new_folder(args.out)
    teacher = open_predictor(args.folder)
    if not isinstance(teacher, Predictor):
        raise JaxstError(f"{args.folder} is a student or an export. Give the run that made it.")
    options, columns = teacher.spec.reading(read_options(args)), teacher.spec.columns
    files = args.unlabeled if isinstance(args.unlabeled, list) else [args.unlabeled]
    parts = [tables.read(file, options, labels="ignored", trained=columns) for file in files]
    for rows in parts:
        tell(rows.notes)
        teacher.check_kind(rows.is_pair)
    folder.mkdir(parents=True, exist_ok=True)  # A place that cannot be written fails early.
    pool = tables.concat(parts).without_blanks()
    student = distill(teacher, pool, agreement, max(args.max_rows, 0), tell)
    with temporary_path(folder) as draft:
        student.write(draft, with_examples=False)
        for file in sorted(draft.iterdir(), key=lambda file: file.name == STUDENT_FILE):
            file.rename(folder / file.name)
    print(f"Wrote the student to {args.out}. {_summary(student.spec.figures, args.alone)}")


def _agreement(args: argparse.Namespace) -> float | None:
    if args.agreement is None:
        return None if args.alone else _AGREEMENT
    if args.alone:
        raise JaxstError("--agreement sets the hand-over, which --alone turns off. Give only one.")
    if not 0 < args.agreement < 1:
        raise JaxstError(
            f"--agreement is {args.agreement}. Give a number between 0 and 1, like 0.98."
        )
    return float(args.agreement)


def _summary(figures: dict[str, Any], is_alone: bool) -> str:
    alone = (
        f"On {figures['held_out']:,} texts that it did not train on, it gives the teacher's answer "
        f"for {figures['agreement_alone']:.1%}."
    )
    if is_alone:
        return alone
    return (
        f"{alone}\nIt hands {figures['handed_over']:.0%} of them to the teacher, and then agrees "
        f"on {figures['agreement']:.1%}. With --alone it would hand over none, and need no JAX."
    )
