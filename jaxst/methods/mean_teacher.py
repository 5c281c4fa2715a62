"""Consistency with a moving average of the weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxst.common.options import NonNegative, ProperFraction, options
from jaxst.data.batches import Batch
from jaxst.methods.base import cross_entropy
from jaxst.methods.consistency import Consistency
from jaxst.methods.records import Array, Task
from jaxst.training.model import Model, Params
from jaxst.training.step import Metrics, Step

_RAMP_SHARE = 0.25


class MeanTeacherState(NamedTuple):
    """The teacher's parameters, and how many students they average."""

    teacher: Params
    count: Array  # type: ignore[assignment]  # It hides `tuple.count`, but checkpoints name it.


@options
class MeanTeacher(Consistency):
    """Mean teacher (Tarvainen and Valpola 2017).

    The student's probabilities are drawn towards the teacher's, each under its own dropout. The
    teacher is an exponential moving average of the student's weights, and is the run's result.
    """

    weight: NonNegative = 10.0
    decay: ProperFraction = 0.99

    def init(self, task: Task, params: Params, key: jax.Array) -> MeanTeacherState:
        return MeanTeacherState(teacher=params, count=np.ones((), np.int32))

    def loss(
        self,
        model: Model,
        state: MeanTeacherState,
        batches: dict[str, Batch],
        key: jax.Array,
        step: Step,
    ) -> tuple[jax.Array, Metrics]:
        student_key, teacher_key = jax.random.split(key)
        labeled, texts = batches["labeled"], self._all_texts(batches)
        student = model(texts, student_key).logits
        teacher = model.replace(params=state.teacher)(texts, teacher_key).logits
        known = labeled.mean(cross_entropy(student[: len(labeled.index)], labeled.labels))
        gaps = jnp.square(jax.nn.softmax(student) - jax.nn.softmax(teacher)).mean(axis=-1)
        consistency = texts.mean(texts.weights * gaps)
        ramp = jnp.exp(-5 * jnp.square(1 - jnp.minimum(step.progress / _RAMP_SHARE, 1)))
        return known + ramp * self.weight * consistency, {"consistency": consistency}

    def after_step(self, state: MeanTeacherState, params: Params) -> MeanTeacherState:
        # The first steps use a plain mean. With `decay` alone, a short run would barely move.
        count = state.count + 1
        rate = jnp.maximum(1 / count, 1 - self.decay)
        teacher: Any = optax.incremental_update(params, state.teacher, rate)
        return MeanTeacherState(teacher, count)

    def final_params(self, state: MeanTeacherState, params: Params) -> Params:
        return state.teacher
