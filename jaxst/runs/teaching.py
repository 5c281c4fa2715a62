"""Builds the teacher of a run without labels, from its entailment model and the pool's texts."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jax.sharding import Mesh

from jaxst.config import Config
from jaxst.data.tables import Rows
from jaxst.data.tokenizing import Corpus, tokenize_each
from jaxst.engine.teacher import Judge, Teacher
from jaxst.errors import JaxstError
from jaxst.models import Pretrained, load_pretrained
from jaxst.store.saved_model import read_spec
from jaxst.task import heads
from jaxst.training.model import Model, Params


def make_teacher(config: Config, student: Pretrained, pool: Rows) -> Teacher:
    """The result's `config` has the commit of the model that was loaded, for the run's record."""
    similar = student.architecture.is_sentence_encoder
    if config.teacher.model is None:
        if not similar:
            raise JaxstError(
                f"With teacher.model null, only similarity is left to teach, and {student.name} "
                f"is not a sentence model. Keep the teacher, or use --model {heads.SENTENCE_MODEL}."
            )
        return Teacher(config.teacher, None, similar)
    pretrained = load_pretrained(config.teacher.model, config.teacher.revision)
    spec = heads.teacher_spec(heads.Base(pretrained, read_spec(pretrained.folder)), config)
    wording = spec.wording
    by_class = [dataclasses.replace(wording, descriptions=(one,)) for one in wording.descriptions]

    def model(mesh: Mesh, place: Callable[[Mesh, Params], Params]) -> Model:
        transformer = config.compute.transformer(pretrained.architecture, mesh)
        return Model(place(mesh, pretrained.params), {}, transformer, spec.entailment, mesh)

    def questions(rows: np.ndarray, classes: np.ndarray) -> Corpus:
        asked = zip(pool.take(rows).each_text(), (by_class[c] for c in classes), strict=True)
        return tokenize_each(asked, pretrained.tokenizer)

    pinned = dataclasses.replace(config.teacher, revision=pretrained.revision)
    return Teacher(pinned, Judge(model, questions), similar)
