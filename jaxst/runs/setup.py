"""Turns a checked task into a job for the engine. Nothing here writes files or trains."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxst.config import Config
from jaxst.data import paraphrases
from jaxst.data.batches import Source
from jaxst.data.tables import Rows
from jaxst.data.templates import Text, describe
from jaxst.data.tokenizing import Corpus, tokenize, tokenize_each
from jaxst.engine.job import Job, derive_key
from jaxst.errors import JaxstError
from jaxst.methods import Auto
from jaxst.models import Pretrained, load_pretrained
from jaxst.runs.resolving import resolved, with_recipe
from jaxst.runs.teaching import make_teacher
from jaxst.store import stored_embeddings
from jaxst.store.saved_model import Spec, read_spec
from jaxst.task import heads
from jaxst.task.checking import CheckedTask
from jaxst.task.inputs import named_columns
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.frozen import FrozenOutputs
from jaxst.training.mesh import make_mesh, shard_state
from jaxst.training.model import Model
from jaxst.training.optimizer import split_frozen


@dataclasses.dataclass(frozen=True)
class Setup:
    """A run that is ready to start.

    Attributes:
      config: the resolved settings, in which every default that depends on the task is filled in.
      pretrained, spec: the starting model with the task's head, and how it reads rows.
      sample: which of the user's `pool_size` unlabeled rows the job works with.
      continues: whether the starting model is the result of an earlier run.
    """

    config: Config
    pretrained: Pretrained
    spec: Spec
    job: Job
    test: Source | None
    sample: np.ndarray
    pool_size: int
    continues: bool

    @property
    def corpora(self) -> dict[str, Corpus]:
        labeled, test = (part and part.corpus for part in (self.job.labeled, self.test))
        corpora = {"labeled": labeled, "unlabeled": self.job.pool, "test": test}
        return {role: corpus for role, corpus in corpora.items() if corpus}

    @property
    def truncated(self) -> dict[str, float]:
        """The share of each set's rows that was cut to the maximum length."""
        return {role: corpus.truncated / len(corpus) for role, corpus in self.corpora.items()}

    def model(
        self, devices: Sequence[jax.Device], place: Callable[[Mesh, Any], Any] = shard_state
    ) -> Model:
        """Builds the starting model on a mesh of `devices`."""
        mesh = make_mesh(devices, self.config.compute.fsdp, self.pretrained.params)
        params, frozen = place(mesh, split_frozen(self.pretrained.params, self.config.optimizer))
        transformer = self.config.compute.transformer(self.pretrained.architecture, mesh)
        return Model(params, frozen, transformer, self.spec.entailment, mesh)


def prepare(
    task: CheckedTask, pretrained: Pretrained | None = None, picked: np.ndarray | None = None
) -> Setup:
    """Loads the model unless it is given, fits its head to the task, and tokenises every row.

    `picked` is as in `Evidence`.
    """
    config, needs, inputs = task.config, task.needs, task.inputs
    pretrained = pretrained or load_pretrained(str(config.model), config.revision)
    base = heads.Base(pretrained, task.saved or read_spec(pretrained.folder))
    start = _starting_model(task, base)
    spec, linear_head = start.spec, not start.spec.entailment

    def corpus(texts: Iterable[Text]) -> Corpus:
        return tokenize(texts, pretrained.tokenizer, spec.wording)

    labeled = _labeled_rows(task, start) if needs.uses_labels else None
    test = inputs.test and Source(corpus(inputs.test.each_text()), task.labels["test"])
    pool, sample = _sampled_pool(task)
    continues = bool(base.saved and base.saved.has_task)
    config = resolved(task, start, len(labeled.corpus) if labeled else 0, continues)
    descriptions = describe(config.classes or {})
    described = needs.uses_descriptions and linear_head and not spec.is_pair
    teacher = None
    if task.has_teacher and start.new_head and pool:
        teacher = make_teacher(config, pretrained, pool)
        config = dataclasses.replace(config, teacher=teacher.config)
    job = Job(
        method=task.method,
        classes=len(spec.classes),
        labeled=labeled,
        pool=corpus(pool.each_text()) if pool else None,
        augmented=_augmented(task, pool, corpus) if pool else None,
        probe=start.new_head and config.finetune.head_init == "probe",
        seed=config.seed,
        finetune=config.finetune,
        optimizer=config.optimizer,
        compute=config.compute,
        checkpoint=config.checkpoint,
        descriptions=corpus(descriptions) if described and heads.are_words(descriptions) else None,
        teacher=teacher,
        prior=task.prior,
        linear_head=linear_head,
        sentence_encoder=linear_head and pretrained.architecture.is_sentence_encoder,
        picked=picked,
        votes=task.votes and task.votes.for_training(sample),
        none_class=task.none_class,
        multi_label=config.multi_label,
    )
    job = with_recipe(job, task, start)
    config = dataclasses.replace(config, optimizer=job.optimizer)
    if needs.defaults.probe_only and linear_head and not (labeled and config.finetune.steps):
        job = dataclasses.replace(job, cache=_cache(task, config, pretrained, job.pool))
    spec = dataclasses.replace(spec, columns=named_columns(config.data), clean=config.data.clean)
    size = len(inputs.pool or ()) if pool else 0
    return Setup(config, start.pretrained, spec, job, test or None, sample, size, continues)


def _cache(
    task: CheckedTask, config: Config, pretrained: Pretrained, pool: Corpus | None
) -> EmbeddingCache:
    stored = frozen = None
    if config.embeddings_from:
        encoder = stored_embeddings.encoder_digest(pretrained, config.compute.dtype)
        stored = stored_embeddings.read(config.embeddings_from, encoder)
    trains = isinstance(task.method, Auto) and task.method.rounds
    # An accelerator has less memory to spare, and its passes take little time.
    if trains and config.optimizer.freeze_layers and jax.default_backend() == "cpu":
        frozen = FrozenOutputs(config.optimizer.freeze_layers)
    return EmbeddingCache(stored, pool.lengths if pool else None, frozen)


def _starting_model(task: CheckedTask, base: heads.Base) -> heads.StartingModel:
    config, inputs = task.config, task.inputs
    is_pair = inputs.is_pair if inputs.parts else config.template.completed().takes_pairs
    key = derive_key(config.seed, "head")
    # Long windows would take too much memory where every layer is fine-tuned.
    probes = task.needs.defaults.probe_only and base.pretrained.architecture.is_sentence_encoder
    sets = (inputs.labeled, inputs.pool) if probes and not config.finetune.steps else ()
    texts = [text for rows in sets if rows for text in rows.spaced_texts()]
    start = heads.fit_to_task(
        base, config, is_pair, texts, _learnable(task), key, task.has_teacher, task.needs_probe
    )
    if not task.rewordings:
        return start
    spec = start.spec.with_template(task.rewordings[0].template)
    return start._replace(spec=dataclasses.replace(spec, is_pretraining=True))


def _learnable(task: CheckedTask) -> set[int]:
    """The classes that a new head can learn from the labels."""
    # With several labels, every row says something of every class. An LLM may name any class.
    if task.config.multi_label or task.config.llm.model:
        return set(range(len(task.config.classes or ())))
    labels = task.labels.get("labeled") if task.needs.uses_labels else None
    seen = set() if labels is None else set(labels.tolist())
    if task.votes:
        is_voted = task.votes.pool[:, task.votes.varies].any(axis=(0, 1))
        seen |= set(np.flatnonzero(is_voted).tolist())
    return seen if task.none_class is None else seen | {task.none_class}


def _labeled_rows(task: CheckedTask, start: heads.StartingModel) -> Source | None:
    """Tokenises each labeled row once, or once for each of the method's rewordings."""
    if (rows := task.inputs.labeled) is None:
        return None
    labels, tokenizer = task.labels["labeled"], start.pretrained.tokenizer
    if not task.rewordings:
        return Source(tokenize(rows.each_text(), tokenizer, start.spec.wording), labels)
    wordings = [start.spec.with_template(way.template).wording for way in task.rewordings]
    corpus = tokenize_each(((text, w) for text in rows.each_text() for w in wordings), tokenizer)
    return Source(corpus, np.stack([way.classes[labels] for way in task.rewordings], 1).ravel())


def _sampled_pool(task: CheckedTask) -> tuple[Rows | None, np.ndarray]:
    """Returns the pool rows that the method works with, and their indices in the whole pool."""
    pool = task.inputs.pool if task.needs.uses_pool else None
    limit = task.method.pool_limit()
    if pool is None or limit is None or len(pool) <= limit:
        return pool, np.arange(len(pool or ()))
    entropy = np.asarray(jax.random.key_data(derive_key(task.config.seed, "pool")))
    sample = np.sort(np.random.default_rng(entropy).choice(len(pool), limit, replace=False))
    return pool.take(sample), sample


def _augmented(
    task: CheckedTask, pool: Rows, corpus: Callable[[Iterable[Text]], Corpus]
) -> Corpus | None:
    method = task.method
    texts = method.augment(pool.each_text(), derive_key(task.config.seed, "augment"))
    augmented = None if texts is None else corpus(paraphrases.preferred(pool, texts))
    if augmented is not None and len(augmented) != len(pool):
        raise JaxstError(
            f"{type(method).__name__}.augment gave {len(augmented)} texts. "
            f"It must give one for each of the {len(pool)} pool rows."
        )
    return augmented
