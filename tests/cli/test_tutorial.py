"""Follows docs/tutorial.md, with a tiny model in place of the default one."""

import csv
import json
import re
import shlex
from pathlib import Path

from jaxst.cli import label, main
from jaxst.session.session import Session
from jaxst.task import heads


def fill_in(file, count):
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader(lines))
    for row in rows[:count]:
        row["label"] = row["model_guess"] or row["choose_from"].split(" | ")[0]
    with file.open("w", encoding="utf-8", newline="") as lines:
        writer = csv.DictWriter(lines, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def test_the_tutorials_commands_run(pytestconfig, checkpoint, tmp_path, monkeypatch):
    page = (pytestconfig.rootpath / "docs/tutorial.md").read_text()
    monkeypatch.setattr(heads, "SENTENCE_MODEL", str(checkpoint("sentence")))
    # The page would wait for Ctrl-C, so its session is only opened and closed.
    monkeypatch.setattr(label, "serve", lambda _, **arguments: Session(**arguments).close())
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            if "--update first" in line:
                fill_in(Path("first/label_next.csv"), 10)
            # The tiny model's pseudo-labels are near chance, so the guard may refuse to train.
            more = ["--auto.guard", "false"] * ("--effort normal" in line)
            assert main(shlex.split(line)[1:] + more) == 0, line

    first, final = (json.loads(Path(run, "metrics.json").read_text()) for run in ("first", "final"))
    assert final["rows"]["labeled"] == first["rows"]["labeled"] + 10
    assert first["steps"] == 0 < final["steps"]
    assert len(Path("labeled.csv").read_text().splitlines()) == 1 + first["rows"]["unlabeled"]
