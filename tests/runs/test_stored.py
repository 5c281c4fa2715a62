"""Stored formats carry a version, and a newer or damaged one is refused by name."""

import json
import shutil

import pytest

import jaxst
from jaxst import JaxstError


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run")


def make_newer(file):
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"format": stored["format"] + 1}))


def test_a_newer_model_is_refused(copy):
    make_newer(copy / "model" / "jaxst.json")
    with pytest.raises(JaxstError, match="Upgrade jaxst"):
        jaxst.load(copy)


@pytest.mark.parametrize("pattern", ["run.json", "checkpoints/*/record/metadata"])
def test_a_newer_run_or_checkpoint_is_refused(copy, task_files, pattern):
    (copy / "metrics.json").unlink()
    [file] = copy.glob(pattern)
    make_newer(file)
    with pytest.raises(JaxstError, match="Upgrade jaxst"):
        jaxst.train(task_files["config"], out=copy)


@pytest.mark.parametrize("name", ["jaxst.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_model_file_is_named(copy, name):
    file = copy / "model" / name
    file.write_bytes(file.read_bytes()[:40])
    with pytest.raises(JaxstError, match=name):
        jaxst.load(copy)


def test_a_model_does_not_need_the_rest_of_its_run(copy, finished, tmp_path):
    model = (copy / "model").rename(tmp_path / "elsewhere")
    shutil.rmtree(copy)
    assert jaxst.load(model).predict(["rain fog"]) == finished[1].model.predict(["rain fog"])
