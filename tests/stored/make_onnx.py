"""Writes an archive of ONNX folders, with the JAX model's probabilities for each.

    python -m tests.stored.make_onnx tests/stored/onnx-N.tar.xz [EXPORT ...]

Add an archive when the ONNX folder's format number rises. Never rewrite one that was released.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import jaxst
from jaxst import cli
from tests.stored.make import PROBES, pack

TEXTS = [*PROBES, " ".join(PROBES * 6)]
# Each export's model in format-2.tar.xz, and the changes to how it reads a text.
EXPORTS = {
    "plain": ("finished/model", {}),
    "windows": ("finished/model", {"windows": 3}),
    "whole": ("finished/model", {"windows": 16, "overlap": False, "max_length": 32}),
    "entailment": ("entailment", {}),
    "head-tail": ("finished/model", {"truncation": "head-tail"}),
}


def write_exports(names):
    for name in names:
        with tempfile.TemporaryDirectory() as models:
            shutil.unpack_archive(Path(__file__).with_name("format-2.tar.xz"), models)
            model, wording = Path(models, EXPORTS[name][0]), EXPORTS[name][1]
            spec = json.loads((model / "jaxst.json").read_text())
            spec["wording"] |= wording
            (model / "jaxst.json").write_text(json.dumps(spec))
            assert cli.main(["export", str(model), "--out", name]) == 0
            expected = jaxst.load(model).predict_proba(TEXTS).tolist()
            Path(name, "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    pack(lambda: write_exports(sys.argv[2:] or EXPORTS), sys.argv[1])
