"""Turns a checked task into a job for the engine. Nothing here writes files or trains."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxst.common.accuracy import FEWEST_ROWS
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

_MANY_UNKNOWN = 0.05
_ROWS_FOR_UNKNOWN_SHARE = 2000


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
    config = _resolved(task, start, len(labeled.corpus) if labeled else 0, continues)
    descriptions = describe(config.classes or {})
    described = needs.uses_descriptions and linear_head and not spec.is_pair
    teacher = None
    if task.has_teacher and start.new_head and pool:
        teacher = make_teacher(config, pretrained, pool)
        config = dataclasses.replace(config, teacher=teacher.config)
    cache, unlabeled = None, corpus(pool.each_text()) if pool else None
    if needs.defaults.probe_only and linear_head and not (labeled and config.finetune.steps):
        cache = _cache(task, config, pretrained, unlabeled)
    job = Job(
        method=task.method,
        classes=len(spec.classes),
        labeled=labeled,
        pool=unlabeled,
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
        cache=cache,
    )
    if isinstance(job.method, Auto):  # Its loss cannot see the task.
        method = dataclasses.replace(job.method, contrastive=job.method.is_contrastive(job.task))
        job = dataclasses.replace(job, method=method)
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


def setup_notes(task: CheckedTask, setup: Setup) -> list[str]:
    """What the user should know about how the rows were prepared."""
    notes = [
        f"{corpus.truncated} {role} rows ({corpus.truncated / len(corpus):.1%}) are "
        f"truncated to {setup.spec.wording.most_tokens} tokens. See --max-length and --windows."
        for role, corpus in setup.corpora.items()
        if corpus.truncated
    ]
    job = setup.job
    notes += _none_class_notes(setup) + _unknown_token_notes(setup)
    if setup.continues and job.labeled and job.task.probe_c:
        notes.append(
            "The model comes from an earlier run. If that run trained on these labels, the "
            "held-out accuracy and the calibration are too optimistic. Check them with --test."
        )
    if job.labeled and job.fold_count == 1 < task.needs.defaults.folds and not job.task.probe_c:
        notes.append(
            "No labeled rows are held out, so nothing is calibrated or checked against them. "
            "That needs two rows of a class, folds, and a model that jaxst did not train."
        )
    if setup.pool_size > len(setup.sample):
        notes.append(
            f"Self-training works with a random {len(setup.sample)} of the {setup.pool_size} "
            "unlabeled rows."
        )
    return notes


def _none_class_notes(setup: Setup) -> list[str]:
    job = setup.job
    if job.none_class is None or job.task.sources:
        return []
    labels = job.labeled.labels if job.labeled else None
    if labels is not None:
        is_reference = (np.bincount(labels)[labels] > 1) & (labels != job.none_class)
        if np.sum(is_reference & (True if job.picked is None else ~job.picked)) >= FEWEST_ROWS:
            return []
    return [
        f"The share of {setup.config.none_class!r} is a guess. Measuring it needs {FEWEST_ROWS} "
        "labeled rows that are not from label_next.csv and not the only one of their class."
    ]


def _unknown_token_notes(setup: Setup) -> list[str]:
    """Warns of the rows in which many tokens are the tokenizer's "unknown" token."""
    token = setup.pretrained.special_tokens.get("unk_token")
    if token is None:
        return []
    unknown, found = setup.pretrained.tokenizer.token_to_id(token), []
    for role, corpus in setup.corpora.items():
        rows = np.arange(0, len(corpus), max(1, len(corpus) // _ROWS_FOR_UNKNOWN_SHARE))
        share = np.mean(corpus.gather(corpus.inputs(rows))[0] == unknown)
        if share >= _MANY_UNKNOWN:
            found.append(f"{share:.0%} of the tokens in the {role} rows")
    if not found:
        return []
    return [
        f"Warning: {' and '.join(found)} are unknown to the tokenizer of {setup.pretrained.name}, "
        "so the model cannot read those words. If the texts are not in English, use a multilingual "
        "model, such as --model sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
    ]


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


def _resolved(
    task: CheckedTask, start: heads.StartingModel, labeled: int, continues: bool
) -> Config:
    """Fills in the settings whose defaults depend on the model and on the number of labels."""
    config, defaults, spec = task.config, task.needs.defaults, start.spec
    architecture, entailment = start.pretrained.architecture, spec.entailment is not None
    if continues or spec.judges_suppositions:
        defaults = defaults._replace(folds=1)  # The model may have trained on the held-out rows.
    frozen, only_probes = 0, defaults.probe_only and task.needs_probe
    optimizer = config.optimizer
    # Pairs need fine-tuning, because a sentence encoder was not trained to compare two texts.
    if (
        defaults.probe_only
        and architecture.is_sentence_encoder
        and not (entailment or spec.is_pair)
    ):
        frozen = architecture.num_layers // 2
        asked = config.finetune
        is_plain = asked.head_init == "probe" and not asked.steps and (asked.folds or 1) == 1
        only_probes = only_probes or (start.new_head and is_plain)
        is_contrastive = isinstance(task.method, Auto) and task.method.contrastive
        if is_contrastive and not config.multi_label and (only_probes or not labeled):
            voted = int(task.votes.pool.any(axis=(1, 2)).sum()) if task.votes else 0
            voted += min(config.llm.budget, len(task.inputs.pool or ())) if config.llm.model else 0
            optimizer = optimizer.for_prototypes(architecture, labeled + voted)
    if only_probes:
        defaults = defaults._replace(folds=1, epochs=0, min_steps=0)
    has_nli_head = entailment or (spec.judges_suppositions and not start.new_head)
    new_cls_head = start.new_head and architecture.pooler_activation is not None
    return dataclasses.replace(
        config,
        revision=start.pretrained.revision,
        prefix=spec.wording.prefix,
        head="entailment" if entailment else "linear",
        data=dataclasses.replace(
            config.data,
            max_length=spec.wording.max_length,
            truncation=spec.wording.truncation,
            windows=spec.wording.windows,
            overlap=spec.wording.overlap,
        ),
        finetune=config.finetune.for_task(labeled, new_cls_head, defaults),
        optimizer=optimizer.for_model(architecture, has_nli_head, defaults.rate_factor, frozen),
    )
