"""Puts a survey into words, and writes its folder: JSON, one HTML page and two tables to label."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxst.common import atomic
from jaxst.data import tables
from jaxst.data.messages import quoted
from jaxst.data.tables.formulas import visible
from jaxst.data.templates import Text
from jaxst.errors import JaxstError
from jaxst.evaluation.label_spaces import Answer
from jaxst.evaluation.reference import Tally
from jaxst.report.rendering import template
from jaxst.serving import counting
from jaxst.serving.base import Served
from jaxst.serving.monitoring import Survey
from jaxst.serving.shares import Interval, Shares
from jaxst.store.interface import Interface
from jaxst.store.locks import is_remote

Record = dict[str, Any]

_JSON, _PAGE, _SAMPLE, _LABEL_NEXT = "monitor.json", "monitor.html", "sample.csv", "label_next.csv"
_CLASSES_SAID, _GROUPS_SAID = 4, 4


def as_record(model: Served, found: Survey, name: str) -> Record:
    """The contents of `monitor.json`. `name` is that of the file which was read."""
    pool, drift, classes = model.reference and model.reference.pool, found.drift, model.spec.classes

    def unfamiliar(tally: Tally | None) -> float | None:
        return float(tally.unfamiliar.sum() / tally.rows) if tally and model.familiarity else None

    accuracy = _entry(found.shares.accuracy)
    if accuracy and not found.labeled:  # Without labels, its interval is too often wrong.
        accuracy |= {"low": None, "high": None}
    return {
        "file": name,
        "rows": int(found.tally.rows),
        "labeled": found.labeled,
        "drift": drift and drift.found,
        "unfamiliar": {
            "share": unfamiliar(found.tally),
            "pool": unfamiliar(pool),
            "drift": drift and drift.unfamiliar,
        },
        "no_class": _entry(found.shares.no_class),
        "accuracy": accuracy,
        "classes": {
            name: {
                "share": _entry(found.shares.classes, at),
                "pool": found.pool_shares and _entry(found.pool_shares.classes, at),
                "answers": float(found.tally.answers[at] / found.tally.rows),
                "pool_answers": pool and float(pool.answers[at] / pool.rows),
                "drift": drift and bool(drift.classes[at]),
            }
            for at, name in enumerate(classes)
        },
        "groups": [group._asdict() for group in found.groups],
        "periods": {
            period: {"rows": int(tally.rows), "unfamiliar": unfamiliar(tally)}
            | {"shares": _by_class(shares, classes)}
            for period, (tally, shares) in found.periods.items()
        },
    }


def sentences(record: Record) -> Iterator[str]:
    """The first is the verdict."""
    texts, unfamiliar = f"{record['rows']:,} texts of {record['file']}", record["unfamiliar"]
    yield {
        True: f"Drift: the {texts} differ from the training pool.",
        False: f"No drift was found in the {texts}.",
        None: f"The {texts} were not tested for drift. {counting.NO_REFERENCE}.",
    }[record["drift"]]
    if unfamiliar["share"] is not None:
        usual = unfamiliar["pool"]
        against = "" if usual is None else f", against {usual:.0%} of the pool"
        yield f"{unfamiliar['share']:.0%} of them are unfamiliar{against}."
    if (strays := record["no_class"]) and strays["low"] > 0:
        yield f"About {_with_interval(strays)} are of no class."
    for group in record["groups"][:_GROUPS_SAID] if unfamiliar["drift"] is not False else ():
        example = quoted(_joined(group["examples"][0]), 100)
        yield (
            f"An unfamiliar group, {group['share']:.0%} of the texts, is answered "
            f"{quoted(group['answer'])}. An example: {example}"
        )
    for name, entry in _most_notable(record)[:_CLASSES_SAID]:
        line = f"{quoted(name)} has a share of {_with_interval(entry['share'])}"
        line += f", and had {entry['pool']['estimate']:.0%} in the pool." if entry["pool"] else "."
        if entry["drift"]:
            line += f" It is the answer for {entry['answers']:.0%}, and was for "
            line += f"{entry['pool_answers']:.0%}."
        yield line
    if (accuracy := record["accuracy"]) and record["labeled"]:
        yield f"On the {record['labeled']:,} labeled rows, {_with_interval(accuracy)} are right."
    elif accuracy:
        yield f"Expect about {accuracy['estimate']:.0%} of the answers to be right."
    if not record["labeled"]:
        yield counting.ASSUMPTION


def check_folder(path: str) -> Path:
    """Refuses a folder in which anything but an earlier survey would be replaced."""
    if is_remote(path):
        raise JaxstError(f"{path} is not a local path. Give --out a local folder, and copy it.")
    folder = Path(path).expanduser()
    atomic.remove_abandoned(folder)
    if folder.exists() and not (
        folder.is_dir() and (_digests(folder) or not any(folder.iterdir()))
    ):
        raise JaxstError(f"{path} exists, and monitor did not write it. Give --out a new folder.")
    return folder


def write_folder(
    folder: Path, spec: Interface, options: tables.ReadOptions, found: Survey, record: Record
) -> list[str]:
    """Returns notes on the tables that were kept, because someone had edited them."""
    made = {
        _SAMPLE: _table(spec, options, [(text, None) for text in found.sample]),
        _LABEL_NEXT: _table(spec, options, list(found.to_label.items())),
    }
    earlier = _digests(folder)
    edited = [
        name
        for name in made
        if (folder / name).exists() and _digest((folder / name).read_bytes()) != earlier.get(name)
    ]
    record = record | {"tables": {name: _digest(table.encode()) for name, table in made.items()}}
    files = {_JSON: json.dumps(record, indent=2, ensure_ascii=False) + "\n"} | made
    files[_PAGE] = template("monitor.html.j2").render(
        record, sentences=list(sentences(record)), ranked=_most_notable(record), joined=_joined
    )
    folder.mkdir(parents=True, exist_ok=True)
    for name in (name for name in files if name not in edited):
        with atomic.replacing(folder / name) as partial:
            partial.write_bytes(files[name].encode())
    return [f"{folder / name} was edited, so it is left as it is." for name in edited]


def _table(
    spec: Interface, options: tables.ReadOptions, rows: list[tuple[Text, Answer | None]]
) -> str:
    """It has the columns that the command or the run named. A joined text fills only the first."""
    named = spec.columns or tables.Roles(())
    first = list(options.text_column or named.text) or ["text_a" if spec.is_pair else "text"]
    second = [options.pair_column or named.pair or "text_b"] if spec.is_pair else []
    label = options.label_column or named.label or "label"
    lines: list[list[Any]] = [[*first, *second, label, tables.GUESS_COLUMN]]
    for text, guess in rows:
        start, *rest = [text] if isinstance(text, str) else text
        lines.append([start, *[None] * (len(first) - 1), *rest, None, guess])
    return "".join(tables.csv_lines(lines))


def _digests(folder: Path) -> Mapping[str, str]:
    """Of the tables, as an earlier survey wrote them."""
    try:
        return dict(json.loads((folder / _JSON).read_bytes())["tables"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _most_notable(record: Record) -> list[tuple[str, Record]]:
    """The classes that drifted, and then the largest."""
    entries = record["classes"].items()
    return sorted(
        entries, key=lambda entry: (not entry[1]["drift"], -entry[1]["share"]["estimate"])
    )


def _entry(interval: Interval | None, at: Any = ()) -> Record | None:
    if interval is None:
        return None
    return {name: round(float(np.asarray(v)[at]), 6) for name, v in interval._asdict().items()}


def _by_class(shares: Shares, classes: tuple[str, ...]) -> Record:
    return {name: _entry(shares.classes, at) for at, name in enumerate(classes)}


def _with_interval(entry: Record) -> str:
    return f"{entry['estimate']:.0%} ({entry['low']:.0%} to {entry['high']:.0%})"


def _joined(text: Text) -> str:
    return visible(text if isinstance(text, str) else " | ".join(text))
