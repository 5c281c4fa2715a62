"""Loading by name, from a stand-in for the hub."""

import contextlib
import json
from unittest import mock

import huggingface_hub
import pytest

import jaxst
from jaxst.errors import JaxstError
from jaxst.models import load_pretrained
from jaxst.runs import pipeline
from tests import toy
from tests.models.stand_in_hub import files_in, serving
from tests.models.support import edit_json
from tests.tiny import write_checkpoint

NAME = "someone/e5-small"
AUTO_MODEL_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(tmp_path / "cache", monkeypatch) as hub:
        yield hub


@pytest.fixture
def repo(hub, tmp_path):
    hub.publish(NAME, folder := write_checkpoint(tmp_path / "repo", "sentence"))
    return folder


def fetch(files):
    """Fills the cache a file at a time, as transformers and sentence-transformers do."""
    for file in files:
        with contextlib.suppress(huggingface_hub.errors.RemoteEntryNotFoundError):
            huggingface_hub.hf_hub_download(NAME, file)


def break_hub(hub, how):
    if how == "offline":
        huggingface_hub.constants.HF_HUB_OFFLINE = True  # The fixture restores it.
    else:
        hub.failures = dict.fromkeys(("listing", "files"), (how, ""))


def assert_is_e5(pretrained):
    assert (pretrained.architecture.pooling, pretrained.prefix) == ("mean", "query: ")


def test_only_the_needed_files_are_fetched(hub, repo):
    (repo / "jaxst.json").write_text("{}")
    needed, commit = files_in(repo), hub.publish(NAME, repo, "v1")
    (repo / "onnx").mkdir()
    for name in ["pytorch_model.bin", "modeling.py", "vocab.txt", "onnx/config.json"]:
        (repo / name).touch()
    pretrained = load_pretrained(NAME, revision="v1")
    assert (pretrained.name, pretrained.revision) == (NAME, commit)
    assert files_in(pretrained.folder) == needed


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(repo, tmp_path):
    edit_json(repo / "config.json", model_type="llama")
    with pytest.raises(JaxstError, match="llama"):
        load_pretrained(NAME)
    [snapshot] = tmp_path.glob("cache/*/snapshots/*")
    assert files_in(snapshot) == {"config.json"}


@pytest.mark.parametrize("cached", [[], AUTO_MODEL_FILES, [*AUTO_MODEL_FILES, "modules.json"]])
@pytest.mark.parametrize(
    ("how", "cause"),
    [("offline", "HF_HUB_OFFLINE"), (429, "limiting your requests"), (503, r"failed \(HTTP 503")],
)
def test_a_part_of_a_model_is_refused_until_the_hub_completes_it(hub, repo, cached, how, cause):
    fetch(cached)
    break_hub(hub, how)
    with pytest.raises(JaxstError, match=f"only a part of it.*{cause}"):
        load_pretrained(NAME)
    hub.failures, huggingface_hub.constants.HF_HUB_OFFLINE = {}, False
    assert_is_e5(load_pretrained(NAME))


def test_a_part_of_a_model_is_not_accepted_as_a_folder_either(hub, repo, tmp_path):
    fetch(AUTO_MODEL_FILES)
    [snapshot] = (tmp_path / "cache").rename(tmp_path / "copied").glob("*/snapshots/*")
    break_hub(hub, 429)
    with pytest.raises(JaxstError, match="only a part of it"):
        load_pretrained(snapshot)
    hub.failures = {}
    assert_is_e5(load_pretrained(snapshot))


@pytest.mark.parametrize("limited", ["listing", "files"])
def test_a_limit_on_one_kind_of_request_gives_no_part_of_a_model(hub, repo, limited):
    fetch(AUTO_MODEL_FILES)
    hub.failures = {limited: (429, "")}
    with pytest.raises(JaxstError, match="limiting your requests"):
        load_pretrained(NAME)


@pytest.mark.parametrize("how", ["offline", 429])
@pytest.mark.parametrize("kind", ["sentence", "bert"])
@pytest.mark.parametrize("filled_by", ["jaxst", "sentence-transformers"])
def test_a_whole_model_in_the_cache_needs_no_hub(hub, tmp_path, how, kind, filled_by):
    hub.publish(NAME, repo := write_checkpoint(tmp_path / "repo", kind))
    if filled_by == "jaxst":
        load_pretrained(NAME)
    else:
        asked = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"]
        fetch([*files_in(repo), *AUTO_MODEL_FILES, *asked])
    break_hub(hub, how)
    assert load_pretrained(NAME).architecture == load_pretrained(repo).architecture


@pytest.mark.parametrize(
    ("name", "revision", "failure", "message"),
    [
        ("someone/else", None, None, "Check the spelling"),
        (NAME, None, (404, ""), "Check the spelling"),
        (NAME, "v2", None, "no revision 'v2'"),
        (NAME, None, (403, "GatedRepo"), "Accept its terms"),
        (NAME, None, (404, "EntryNotFound"), "lacks a file"),
    ],
)
def test_a_refusal_gives_its_cause_and_fix(hub, repo, name, revision, failure, message):
    hub.failures = {"files": failure}
    with pytest.raises(JaxstError, match=message):
        load_pretrained(name, revision)


def test_a_full_disk_is_named(monkeypatch):
    full = mock.Mock(side_effect=OSError(28, "No space left on device"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", full)
    with pytest.raises(JaxstError, match=r"No space left.*free space"):
        load_pretrained(NAME)


@pytest.mark.parametrize("given", [{}, {"teacher.revision": "main"}])
def test_a_run_keeps_its_teacher_when_the_hub_gets_a_newer(
    hub, checkpoint, tmp_path, monkeypatch, given
):
    def stop(task, setup, *rest):
        used.append(setup.job.teacher.config.revision)
        raise KeyboardInterrupt

    used, commits, out = [], [], tmp_path / "run"
    monkeypatch.setattr(pipeline, "_train", stop)
    settings = {"model": checkpoint("sentence"), "teacher.model": "someone/nli", **given}
    for version in ("old", "new"):
        commits.append(hub.publish("someone/nli", write_checkpoint(tmp_path / version, "bert-nli")))
        with pytest.raises(KeyboardInterrupt):
            jaxst.train(settings, unlabeled=["rain", "golf"], classes=list(toy.TOPICS), out=out)
    recorded = json.loads((out / "run.json").read_text())["resolved"]["teacher.revision"]
    assert [recorded, *used] == [commits[0]] * 3
