"""Loading by name, from a stand-in for the hub."""

import shutil
from unittest import mock

import huggingface_hub
import pytest
from huggingface_hub import errors
from huggingface_hub.utils import filter_repo_objects

from jaxst.errors import JaxstError
from jaxst.models import load_pretrained
from tests.models.support import edit_json
from tests.tiny import write_checkpoint

COMMIT = "c0ffee" * 6 + "c0de"


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A repository whose revision "v1" downloads to `tmp_path / COMMIT`."""
    source, snapshot = write_checkpoint(tmp_path / "repo", "sentence"), tmp_path / COMMIT

    def download(name, revision, allow_patterns, tqdm_class):
        assert revision in ("v1", COMMIT)
        for file in filter_repo_objects(files_in(source), allow_patterns=allow_patterns):
            (snapshot / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / file, snapshot / file)
        return str(snapshot)

    def download_one(name, file, revision):
        return f"{download(name, revision, [file], None)}/{file}"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_one)
    return source


def test_only_the_needed_files_are_fetched(repo):
    (repo / "jaxst.json").write_text("{}")
    needed = files_in(repo)
    (repo / "onnx").mkdir()
    for name in ["pytorch_model.bin", "modeling.py", "vocab.txt", "onnx/config.json"]:
        (repo / name).touch()
    pretrained = load_pretrained("someone/model", revision="v1")
    assert (pretrained.name, pretrained.revision) == ("someone/model", COMMIT)
    assert files_in(pretrained.folder) == needed


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(repo, tmp_path):
    edit_json(repo / "config.json", model_type="llama")
    with pytest.raises(JaxstError, match="llama"):
        load_pretrained("someone/model", revision="v1")
    assert files_in(tmp_path / COMMIT) == {"config.json"}


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.RepositoryNotFoundError("", response=mock.MagicMock()), "Check the spelling"),
        (errors.RevisionNotFoundError("", response=mock.MagicMock()), "no revision 'v1'"),
        (errors.GatedRepoError("", response=mock.MagicMock()), "Accept its terms"),
        (OSError(28, "No space left on device"), "No space left"),
    ],
)
def test_a_failed_download_gives_its_cause_and_fix(error, message, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.Mock(side_effect=error))
    with pytest.raises(JaxstError, match=message):
        load_pretrained("someone/model", revision="v1")


def test_offline_without_a_cached_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(JaxstError, match=r"not in the cache.*network"):
        load_pretrained("someone/model")
