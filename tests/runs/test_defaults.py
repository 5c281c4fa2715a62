"""A stored run keeps its settings when defaults change, and refuses only what a user changes."""

import json
import shutil

import pytest

import jaxst
from jaxst import JaxstError, config
from jaxst.methods import Nest
from jaxst.store import first_release, settings
from jaxst.task import heads
from tests import toy
from tests.resuming import assert_unbroken, interrupt

LATER = {"nest.k": 1, "nest.lam": 0.9, "optimizer.schedule": "constant", "seed": 5}
OWN_METHOD = """
from jaxst.methods import Supervised, options

@options
class Own(Supervised):
    strength: float = {default}
"""


def test_the_record_tells_given_settings_from_defaults(finished):
    record = json.loads((finished[0] / "run.json").read_text())
    assert (record["given"]["nest.rounds"], record["resolved"]["nest.k"]) == (2, 5)
    assert not {"nest.k", "classes", "data.max_length"} & record["given"].keys()
    assert record["resolved"]["finetune.probe_c"] == 100


def test_a_run_resumes_with_the_defaults_that_it_began_with(
    task_files, finished, change_defaults, tmp_path
):
    interrupt(task_files["config"], tmp_path / "old", 8)
    change_defaults(LATER)
    jaxst.train(task_files["config"], out=tmp_path / "old")
    assert_unbroken(tmp_path / "old", finished[0], 8)
    new = config.parse(task_files["config"])
    assert (new.nest.k, new.seed) == (1, 5), "a new run does get the later defaults"


def test_a_finished_run_refuses_only_what_the_user_changed(task, finished, change_defaults):
    def reopen(settings=task["config"], **changes):
        return jaxst.train(settings, **task["rows"], **changes, out=finished[0]).metrics

    change_defaults(LATER)
    before = toy.snapshot(finished[0])
    assert reopen() == reopen(nest={"k": 5}) == reopen(revision=None) == finished[1].metrics
    rest = {key: value for key, value in task["config"].items() if key != "nest"}
    assert reopen(rest, method=Nest(**task["config"]["nest"])) == finished[1].metrics
    with pytest.raises(JaxstError, match=r"nest\.k = 5, not 1"):
        reopen(nest={"k": 1})
    with pytest.raises(JaxstError, match=r"nest\.rounds = 2, not 3"):
        reopen(rest)
    assert toy.snapshot(finished[0]) == before


def test_a_run_keeps_its_default_model(task, checkpoint, tmp_path, monkeypatch):
    asked = {"method": "supervised", "finetune": {"steps": 0}, "labeled": task["rows"]["labeled"]}
    monkeypatch.setattr(heads, "SENTENCE_MODEL", checkpoint("sentence"))
    first = jaxst.train(**asked, out=tmp_path).metrics
    monkeypatch.setattr(heads, "SENTENCE_MODEL", checkpoint("bert"))
    assert jaxst.train(**asked, out=tmp_path).metrics == first


@pytest.mark.parametrize("method", ["uda", "mixtext", "cest", "nest", "vat"])
def test_accumulation_decides_only_the_methods_that_mix_rows(method):
    def deciding(steps):
        request = settings.Request({"method": method, "compute": {"accumulation": steps}})
        return settings.deciding(*request.resolve())

    changed = settings.first_difference(settings.Stored({}, deciding(1)), deciding(2))
    mixes_rows = method in ("uda", "mixtext", "cest")
    assert changed == ("compute.accumulation = 1, not 2" if mixes_rows else None)


def test_a_first_release_run_takes_its_accumulation_from_its_config(tmp_path):
    (tmp_path / "config.yaml").write_text("compute: {accumulation: 4}")
    asked = {"method": "uda", "uda.weight": 1.0, "uda.epochs": 5, "gnc.c_bar": None, "head": None}
    stored = first_release.upgraded(asked, asked, tmp_path)
    expected = {"method": "uda", "uda.epochs": 5, "gnc.c_bar": None, "compute.accumulation": 4}
    assert stored.given == expected
    assert stored.resolved.items() >= (asked | expected).items()


def test_an_edited_method_file_gets_a_warning_and_keeps_its_options(task_files, tmp_path, recwarn):
    def train(default):
        (tmp_path / "own.py").write_text(OWN_METHOD.format(default=default))
        shutil.rmtree(tmp_path / "__pycache__", ignore_errors=True)
        asked = {"method": f"{tmp_path}/own.py:Own", "finetune": {"steps": 0}}
        jaxst.train(task_files["config"], **asked, out=tmp_path / "run")
        return [str(found.message) for found in recwarn if "own.py" in str(found.message)]

    assert train(1.0) == train(1.0) == []
    [warning] = train(2.0)
    assert "has changed since the run" in warning
