"""`embeddings.npz`: a run's embeddings under the pretrained encoder, for a later run to reuse."""

import dataclasses
import io
import zipfile
from collections.abc import Mapping

import numpy as np

from jaxst.errors import JaxstError
from jaxst.models import Pretrained
from jaxst.store.folder import open_folder
from jaxst.store.identity import describe_model

EMBEDDINGS_FILE = "embeddings.npz"


def encoder_digest(pretrained: Pretrained, dtype: str) -> str:
    """Identifies what decides an embedding, apart from the tokens."""
    encoder = {name: part for name, part in pretrained.params.items() if name != "head"}
    weights = describe_model(dataclasses.replace(pretrained, params=encoder))["sha256"]
    return f"{weights} {dtype} {dataclasses.replace(pretrained.architecture, num_labels=0)}"


def to_bytes(entries: Mapping[bytes, np.ndarray], encoder: str) -> bytes:
    keys = np.frombuffer(b"".join(entries), np.uint8).reshape(len(entries), -1)
    with io.BytesIO() as file:
        np.savez(file, encoder=encoder, keys=keys, embeddings=np.stack(list(entries.values())))
        return file.getvalue()


def read(run: str, encoder: str) -> dict[bytes, np.ndarray]:
    """Returns nothing if the run in that folder stored no embeddings, or had another encoder."""
    file = open_folder(run) / EMBEDDINGS_FILE
    if not file.exists():
        return {}
    try:
        with np.load(io.BytesIO(file.read_bytes())) as stored:
            if stored["encoder"] != encoder:
                return {}
            return dict(zip(map(bytes, stored["keys"]), stored["embeddings"], strict=True))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise JaxstError(f"{file} is damaged. Delete it, and repeat the command.") from error
