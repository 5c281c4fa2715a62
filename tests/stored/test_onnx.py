"""An ONNX folder that an earlier release wrote still gives its model's probabilities."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxst
from jaxst.export.standalone import OnnxClassifier
from tests.stored.make_onnx import TEXTS


def unpacked(number, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"onnx-{number}.tar.xz"), folder)
    return folder


def card_class(folder):
    """The class that a user copied from the folder's README.md."""
    code = (folder / "README.md").read_text(encoding="utf-8").partition("```python")[2]
    exec(code.partition("\nmodel = ")[0], names := {})
    return names["OnnxClassifier"]


@pytest.mark.parametrize(
    ("number", "name"),
    [
        (1, "plain"),
        (1, "windows"),
        (1, "entailment"),
        (2, "head-tail"),
        (3, "whole"),
        (3, "windows"),
    ],
)
def test_a_folder_runs_with_todays_code_and_with_its_own(number, name, tmp_path):
    folder = unpacked(number, tmp_path) / name
    assert json.loads((folder / "classifier.json").read_text())["format"] == number
    expected = json.loads((folder / "expected.json").read_text())
    for kind in (jaxst.load, OnnxClassifier, card_class(folder)):
        np.testing.assert_allclose(kind(folder).predict_proba(TEXTS), expected, atol=1e-4)


def test_the_code_of_format_1_refuses_a_folder_whose_cut_it_would_ignore(tmp_path):
    with pytest.raises(KeyError):
        card_class(unpacked(1, tmp_path) / "plain")(unpacked(2, tmp_path) / "head-tail")


def test_the_code_of_format_1_reads_the_first_window_of_a_text(tmp_path):
    folder = unpacked(3, tmp_path) / "whole"
    found = card_class(unpacked(1, tmp_path) / "plain")(folder).predict_proba(TEXTS)
    expected = json.loads((folder / "expected.json").read_text())
    np.testing.assert_allclose(found[:-1], expected[:-1], atol=1e-4)
