"""Finds a checkpoint on disk, or downloads those of its files that jaxst reads."""

import contextlib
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


def locate(name: str, revision: str | None) -> tuple[Path, str | None]:
    """The local folder of a checkpoint, and its commit if it came from the hub."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").exists():
            hint = folder / "model" if (folder / "model").is_dir() else "the model's own folder"
            raise JaxstError(f"{name} has no config.json, so it is not a model. Give {hint}.")
        return folder, None
    if folder.exists() or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise JaxstError(f"There is no folder {name}. Give a model's folder or its hub name.")

    from huggingface_hub import hf_hub_download

    with _explaining_failure(name, revision):
        folder = Path(hf_hub_download(name, "config.json", revision=revision)).parent
    # Refuse an unsupported model before downloading its weights.
    read_architecture(read_json(folder / "config.json"))
    commit = folder.name
    _download(name, commit, _FILES)
    if not (folder / "tokenizer.json").exists():
        _download(name, commit, [*VOCABULARIES, "merges.txt", "added_tokens.json"])
    return folder, commit


def _download(name: str, commit: str, files: list[str]) -> None:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        """A progress bar that appears after two seconds, so that cached files show none."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"delay": 2})

    with _explaining_failure(name, commit):
        snapshot_download(name, revision=commit, allow_patterns=files, tqdm_class=Bar)


@contextlib.contextmanager
def _explaining_failure(name: str, revision: str | None) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.RevisionNotFoundError as error:
        raise JaxstError(
            f"The model {name} has no revision {revision!r}. Give a branch, tag or commit of it."
        ) from error
    except errors.GatedRepoError as error:
        raise JaxstError(
            f"The model {name} is gated. Accept its terms on the hub, then run `hf auth login`."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise JaxstError(
            f"{name} is neither a folder nor a model on the Hugging Face hub. "
            "Check the spelling, or run `hf auth login` if it is private."
        ) from error
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        raise JaxstError(
            f"The model {name} is not in the cache, and the Hugging Face hub is unreachable or "
            "refuses it. Check the name, the network and HF_HUB_OFFLINE, or give a local folder."
        ) from error
    except Exception as error:  # A full disk, or a lost connection in the hub's HTTP library.
        raise JaxstError(
            f"Downloading {name} failed ({error}). Check the network and the free space, and retry."
        ) from error
