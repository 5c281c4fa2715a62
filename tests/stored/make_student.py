"""Writes an archive of students' folders, with their probabilities.

    python -m tests.stored.make_student tests/stored/student-N.tar.xz

Add an archive when the student's format number rises. Never rewrite one that was released.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import jaxst
from jaxst import cli
from tests import toy
from tests.stored.make import pack

TEXTS = toy.texts(toy.rows(40, 21, topical=1))


def write_students():
    with tempfile.TemporaryDirectory() as models:
        shutil.unpack_archive(Path(__file__).with_name("format-2.tar.xz"), models)
        texts = toy.texts(toy.rows(600, 20, topical=1))
        pool = toy.write_csv(Path(models, "pool.csv"), zip(texts), ["text"])
        for name, flags in {"alone": ["--alone"], "handing-over": []}.items():
            command = ["distill", f"{models}/finished/model", "--unlabeled", pool, "--out", name]
            assert cli.main([*command, *flags]) == 0
            expected = jaxst.load(name).predict_proba(TEXTS).tolist()
            Path(name, "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    pack(write_students, sys.argv[1])
