"""Applies a saved model to texts, in JAX."""

import functools
import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import jax
import numpy as np
from etils import epath

from jaxst.common.options import validated
from jaxst.data.templates import Text
from jaxst.data.tokenizing import Corpus, tokenize, tokenize_in_memory
from jaxst.errors import JaxstError, explaining_exhaustion
from jaxst.serving.base import Served, Track
from jaxst.store.card import example_text
from jaxst.store.examples import read_examples
from jaxst.store.folder import copy_tree, open_folder
from jaxst.store.locks import is_remote
from jaxst.store.saved_model import SPEC_FILE, SavedModel, Spec, read_model
from jaxst.training import forks, passes, serving
from jaxst.training.compute import ComputeConfig
from jaxst.training.mesh import make_mesh, shard_state
from jaxst.training.model import Model
from jaxst.training.seen import outputs

# A request is tokenised and run in parts of this many texts, to bound memory.
_TEXTS_AT_ONCE = 1024


class Predictor(Served):
    """A saved model, which moves to this host's devices when it is first used.

    A request is served in fixed shapes. For a file, the best shape for its texts is compiled.
    """

    spec: Spec

    def __init__(self, saved: SavedModel, dtype: str = "float32") -> None:
        self.saved, self.spec, self.examples = saved, saved.spec, saved.examples
        self.familiarity, self.reference = saved.familiarity, saved.reference
        self.width = saved.pretrained.architecture.embedding_size
        self.most_tokens = saved.spec.wording.most_tokens
        self._compute = validated(ComputeConfig, {"dtype": dtype})

    def compute(
        self, texts: Sequence[Text], track: Track | None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        with explaining_exhaustion():
            logits, embeddings, cut = self._of_file(texts, track) if track else self._serve(texts)
        passes.check_finite(logits)
        return logits, embeddings, cut

    def write(self, folder: Path, with_examples: bool) -> None:
        self.saved.write(folder, with_examples)

    def warm_up(self) -> None:
        example = example_text(self.spec)
        serving.warm_up(self._model(), self._tokenize([example]), self._shapes)
        self._serve([example])

    @property
    def _words_read(self) -> tuple[int, int]:
        wording = self.spec.wording
        reads_start = wording.truncation == "head" and wording.windows == 1
        return (self.most_tokens, 0) if reads_start else (self.most_tokens // 2,) * 2

    def _of_file(self, texts: Sequence[Text], track: Track) -> tuple[np.ndarray, np.ndarray, int]:
        corpus = tokenize(texts, self.saved.pretrained.tokenizer, self.spec.wording)
        seen = passes.run_pass(self._model(), corpus, outputs, self._compute, track=track)
        return seen["logits"], seen["embeddings"], corpus.truncated

    def _serve(self, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray, int]:
        parts, cut = [], 0
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            corpus = self._tokenize(texts[start : start + _TEXTS_AT_ONCE])
            parts.append(serving.serve(self._model(), corpus, self._shapes))
            cut += corpus.truncated
        logits, embeddings = map(np.concatenate, zip(*parts, strict=True))
        return logits, embeddings, cut

    def _tokenize(self, texts: Sequence[Text]) -> Corpus:
        return tokenize_in_memory(texts, self.saved.pretrained.tokenizer, self.spec.wording)

    def _model(self) -> Model:
        forks.check_usable()
        return self._placed

    @functools.cached_property
    def _placed(self) -> Model:
        pretrained, mesh = self.saved.pretrained, make_mesh(jax.local_devices(), fsdp=1)
        transformer = self._compute.transformer(pretrained.architecture, mesh)
        params = shard_state(mesh, pretrained.params)
        return Model(params, {}, transformer, self.spec.entailment, mesh)

    @functools.cached_property
    def _shapes(self) -> serving.Shapes:
        devices, wording = jax.local_devices(), self.spec.wording
        platform = devices[0].platform
        return serving.shapes_for(platform, len(devices), wording.max_length, wording.views)


def open_model(path: str | PathLike[str]) -> SavedModel:
    """Reads a finished run's folder or the model folder in it, from disk or from a bucket."""
    folder = open_folder(path)
    if not folder.is_dir():
        raise JaxstError(f"There is no folder {path}. Give the --out folder of a jaxst run.")
    is_run = (folder / "model" / SPEC_FILE).exists()
    if not is_run and (folder / "run.json").exists():
        raise JaxstError(f"The run in {path} has no model yet. Repeat its command to finish it.")
    model = _read_anywhere(folder / "model" if is_run else folder)
    return model._replace(examples=read_examples(folder)) if is_run else model


def _read_anywhere(folder: epath.Path) -> SavedModel:
    if not is_remote(folder):
        return read_model(Path(folder))
    with tempfile.TemporaryDirectory() as copy:
        copy_tree(folder, epath.Path(copy))
        return read_model(Path(copy))
