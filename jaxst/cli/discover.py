"""Find the groups in a pool of texts, or in those that fit none of your classes."""

import argparse
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxst.cli.parsing import Parser, read_options, tell
from jaxst.common.atomic import replacing
from jaxst.data import tables
from jaxst.data.messages import counted
from jaxst.data.tables.formulas import visible
from jaxst.errors import JaxstError

_EXAMPLE_WIDTH = 100


def add_arguments(parser: Parser) -> None:
    parser.add_argument("pool", metavar="POOL", help="the texts")
    parser.flag("groups", type=int, metavar="N", help="how many; by default it follows the pool")
    parser.flag("out", metavar="FILE", help=".csv or .jsonl, with each text's group")
    parser.flag("force", action="store_true", help="replace --out if it exists")
    parser.flag("labeled", metavar="FILE", help="group only the texts that fit none of its classes")
    parser.flag("run", metavar="DIR", help="the same, with the classes and labels of a run")
    parser.flag("model", metavar="ID_OR_DIR", help="the encoder; by default that of jaxst train")
    parser.reading_flags()


def run(args: argparse.Namespace) -> None:
    out = Path(args.out).expanduser() if args.out else None
    if out and out.suffix.lower() not in (".csv", ".jsonl"):
        raise JaxstError(f"Cannot tell a format from {out}. End --out in .csv or .jsonl.")
    if out and out.exists() and (not args.force or out.is_dir() or _is_same(out, args.pool)):
        remedy = "" if args.force else ", or replace it with --force"
        raise JaxstError(f"{out} exists, and was left as it is. Give --out another name{remedy}.")

    from jaxst.session.discovery import discover

    found = discover(
        args.pool, args.groups, args.labeled, args.run, args.model, read_options(args), tell
    )
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.writelines(_lines(found.rows, out.suffix.lower()))
    print(*map(visible, _summary(found.groups, len(found.rows))), sep="\n")


def _is_same(out: Path, pool: str) -> bool:
    return out.resolve() == Path(pool).expanduser().resolve()


def _lines(rows: list[dict[str, Any]], suffix: str) -> Iterator[str]:
    if suffix == ".jsonl":
        return (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return tables.csv_lines([list(rows[0]), *(list(row.values()) for row in rows)])


def _summary(groups: list[dict[str, Any]], rows: int) -> Iterator[str]:
    grouped = sum(group["size"] for group in groups)
    if not groups:
        yield "Every text fits one of the classes."
        return
    yield f"{counted(len(groups), 'group')}, with {grouped:,} of the {counted(rows, 'text')}."
    for group in groups:
        yield f"\n{group['name']}: {counted(group['size'], 'text')} ({group['size'] / rows:.0%})"
        if group["words"]:
            yield f"  Words: {', '.join(group['words'])}"
        for text in (" ".join(example.split()) for example in group["examples"]):
            yield f"  - {text[:_EXAMPLE_WIDTH]}{'...' * (len(text) > _EXAMPLE_WIDTH)}"
    names = shlex.quote(",".join(group["name"] for group in groups))
    yield f"\nTo train on these groups, edit their names in: --classes {names}"
