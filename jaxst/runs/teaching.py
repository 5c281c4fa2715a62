"""Builds the teacher of a run without labels, from its entailment model and the pool's texts."""

import dataclasses

import jax
import numpy as np

from jaxst.config import Config
from jaxst.data.tables import Rows
from jaxst.data.tokenizing import tokenize_each
from jaxst.engine.teacher import Teacher
from jaxst.errors import JaxstError
from jaxst.models import Pretrained, load_pretrained
from jaxst.runs import heads
from jaxst.runs.saved_model import read_spec
from jaxst.training import passes
from jaxst.training.mesh import shard_state
from jaxst.training.model import Model


def make_teacher(config: Config, student: Pretrained, pool: Rows) -> Teacher:
    similar = student.architecture.is_sentence_encoder
    if config.teacher.model is None:
        if not similar:
            raise JaxstError(
                f"With teacher.model null, only similarity is left to teach, and {student.name} "
                f"is not a sentence model. Keep the teacher, or use --model {heads.SENTENCE_MODEL}."
            )
        return Teacher(config.teacher, None, similar)
    pretrained = load_pretrained(config.teacher.model)
    spec = heads.teacher_spec(heads.Base(pretrained, read_spec(pretrained.folder)), config)
    wording = spec.wording
    by_class = [dataclasses.replace(wording, descriptions=(one,)) for one in wording.descriptions]

    def judge(
        like: Model, rows: np.ndarray, classes: np.ndarray, track: passes.Track
    ) -> np.ndarray:
        asked = zip(pool.take(rows).each_text(), (by_class[c] for c in classes), strict=True)
        corpus = tokenize_each(asked, pretrained.tokenizer)
        transformer = config.compute.transformer(pretrained.architecture, like.mesh)
        params = shard_state(like.mesh, pretrained.params)
        model = Model(params, {}, transformer, spec.entailment, like.mesh)
        return passes.run_pass(model, corpus, _logits, config.compute, track=track)["logits"][:, 0]

    return Teacher(config.teacher, judge, similar)


def _logits(seen: passes.Seen) -> dict[str, jax.Array]:
    return {"logits": seen.logits}
