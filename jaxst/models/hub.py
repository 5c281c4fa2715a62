"""Finds a checkpoint on disk, or downloads those of its files that jaxst reads."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxst.errors import JaxstError
from jaxst.models.families import read_architecture
from jaxst.models.files import read_json

_WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"]
_TOKENIZER = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
_SENTENCE_CONFIGS = ["sentence_bert_config.json", "config_sentence_transformers.json"]
_SENTENCE_MODULES = ["modules.json", "[0-9]_*/config.json", "[0-9]_Dense/model.safetensors"]
_FILES = [*_WEIGHTS, *_TOKENIZER, *_SENTENCE_CONFIGS, *_SENTENCE_MODULES, "jaxst.json"]
VOCABULARIES = ["vocab.txt", "vocab.json", "spm.model", "sentencepiece.bpe.model"]
_SNAPSHOT = re.compile(r".*/models--([^/]+)/snapshots/[0-9a-f]{40}")


def locate(name: str, revision: str | None) -> tuple[Path, str | None]:
    """The local folder of a checkpoint, and its commit if it came from the hub."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").exists():
            hint = folder / "model" if (folder / "model").is_dir() else "the model's own folder"
            raise JaxstError(f"{name} has no config.json, so it is not a model. Give {hint}.")
        # A folder in the hub's cache may hold only the encoder of a sentence model.
        cached = _SNAPSHOT.fullmatch(folder.absolute().as_posix())
        if cached and not (folder / "modules.json").exists():
            _download(cached[1].replace("--", "/"), folder.absolute(), _FILES)
        return folder, None
    if folder.exists() or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise JaxstError(f"There is no folder {name}. Give a model's folder or its hub name.")

    from huggingface_hub import hf_hub_download

    with _explaining_failure(name, revision):
        folder = Path(hf_hub_download(name, "config.json", revision=revision)).parent
    # Refuse an unsupported model before downloading its weights.
    read_architecture(read_json(folder / "config.json"))
    _download(name, folder, _FILES)
    if not (folder / "tokenizer.json").exists():
        _download(name, folder, [*VOCABULARIES, "merges.txt", "added_tokens.json"])
    return folder, folder.name


def _download(name: str, folder: Path, patterns: list[str]) -> None:
    """Completes the snapshot `folder` with the files that match, or raises."""
    import huggingface_hub as hub

    class Bar(hub.utils.tqdm):
        """A progress bar that appears after two seconds, so that cached files show none."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"delay": 2})

    commit = folder.name
    with _explaining_failure(name, commit):
        hub.snapshot_download(name, **_place(folder), allow_patterns=patterns, tqdm_class=Bar)
        # If that call cannot list the repository, it accepts whatever the cache has. These raise.
        if not _is_known_whole(name, folder):
            files = hub.list_repo_files(name, revision=commit)
            for file in hub.utils.filter_repo_objects(files, allow_patterns=patterns):
                hub.hf_hub_download(name, file, **_place(folder))


def _place(snapshot: Path) -> dict[str, Any]:
    """The hub client's arguments for the folder CACHE/models--OWNER--NAME/snapshots/COMMIT."""
    return {"revision": snapshot.name, "cache_dir": snapshot.parents[2]}


def _is_known_whole(name: str, folder: Path) -> bool:
    """Whether the cache shows that the snapshot lacks no file that decides what the model is.

    It shows that by the repository's list of files, which `snapshot_download` checks. Other
    libraries fetch single files, and the cache records those for which the hub answered 404.
    """
    import huggingface_hub as hub

    with contextlib.suppress(hub.errors.CachedRepoTreeNotFoundError):
        hub.get_cached_repo_tree(name, **_place(folder))
        return True
    deciding = ["model.safetensors", "modules.json", "tokenizer.json", "tokenizer_config.json"]
    if (folder / "modules.json").exists():
        deciding += _SENTENCE_CONFIGS
    if read_json(folder / "config.json").get("id2label"):  # Every model of jaxst's has classes.
        deciding.append("jaxst.json")
    return all(hub.try_to_load_from_cache(name, file, **_place(folder)) for file in deciding)


@contextlib.contextmanager
def _explaining_failure(name: str, revision: str | None) -> Iterator[None]:
    try:
        yield
    except JaxstError:
        raise
    except Exception as error:  # The hub's client, its HTTP library and the disk share no class.
        raise JaxstError(_explanation(error, name, revision)) from error


def _explanation(error: BaseException, name: str, revision: str | None) -> str:
    from huggingface_hub import errors

    is_uncached = isinstance(error, errors.LocalEntryNotFoundError | errors.OfflineModeIsEnabled)
    if is_uncached and error.__cause__:  # The cause says why the hub did not supply the file.
        error = error.__cause__
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    lacking = f"The model {name} is not in the cache, or only a part of it is, and"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The model {name} has no revision {revision!r}. Give a branch, tag or commit of it."
    if isinstance(error, errors.GatedRepoError):
        return f"The model {name} is gated. Accept its terms on the hub, then run `hf auth login`."
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return f"{name} is on the hub, but lacks a file that a model needs, such as config.json."
    if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        return (
            f"{name} is neither a folder nor a model that the Hugging Face hub gives you. "
            "Check the spelling, or run `hf auth login` if it is private."
        )
    if status == 429:
        return (
            f"{lacking} the Hugging Face hub is limiting your requests (HTTP 429). Retry in a few "
            "minutes, or run `hf auth login` for a higher limit."
        )
    if status:
        return f"{lacking} the Hugging Face hub failed (HTTP {status}). Retry later."
    if isinstance(error, OSError) and error.strerror and not is_uncached:
        return f"Downloading {name} failed ({error}). Check the free space, and retry."
    return (
        f"{lacking} the Hugging Face hub cannot be reached ({error}). Check the network and "
        "HF_HUB_OFFLINE, or give a local folder. Once downloaded, a model works offline."
    )
