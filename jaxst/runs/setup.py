"""From settings and rows to a job for the loop. Nothing here writes or trains."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxst.config import Config
from jaxst.data import paraphrases
from jaxst.data.batches import Source
from jaxst.data.tables import Roles, Rows
from jaxst.data.templates import describe
from jaxst.data.tokenizing import Corpus, tokenize
from jaxst.errors import JaxstError
from jaxst.methods import Method, Suppositions
from jaxst.methods.job import Job, derive_key
from jaxst.models import Pretrained
from jaxst.runs import heads, pretraining
from jaxst.runs.inputs import Inputs, choose_classes, class_shares, label_indices
from jaxst.runs.saved_model import Spec, earlier_task
from jaxst.runs.teaching import make_teacher
from jaxst.training.mesh import make_mesh, shard_state
from jaxst.training.model import Model
from jaxst.training.optimizer import split_frozen


@dataclasses.dataclass(frozen=True)
class Setup:
    """A run that is ready to start. `config` has every open setting filled in.

    `sample` numbers those of the user's `pool_size` unlabeled rows that the job works with.
    """

    config: Config
    pretrained: Pretrained
    spec: Spec
    job: Job
    test: Source | None
    sample: np.ndarray
    pool_size: int

    @property
    def corpora(self) -> dict[str, Corpus]:
        labeled, test = (part and part.corpus for part in (self.job.labeled, self.test))
        corpora = {"labeled": labeled, "unlabeled": self.job.pool, "test": test}
        return {role: corpus for role, corpus in corpora.items() if corpus}

    @property
    def continues(self) -> bool:
        """Whether the starting model is an earlier run's."""
        return earlier_task(self.pretrained.folder) is not None

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the rows were prepared."""
        notes = [
            f"{corpus.truncated} {role} rows ({corpus.truncated / len(corpus):.1%}) are "
            f"truncated to {self.config.data.max_length} tokens. See --max-length and --truncation."
            for role, corpus in self.corpora.items()
            if corpus.truncated
        ]
        if self.job.labeled and self.job.fold_count == 1 < self.job.method.defaults.folds:
            notes.append(
                "No labeled rows are held out, so nothing is calibrated or checked against them. "
                "That needs two rows of a class, folds, and a model that jaxst did not train."
            )
        if self.job.pool and self.pool_size > len(self.sample):
            notes.append(
                f"Self-training works with a random {len(self.sample)} of the {self.pool_size} "
                "unlabeled rows."
            )
        return notes

    def model(self, devices: Sequence[Any], place: Any = shard_state) -> Model:
        """The starting model on a mesh of `devices`."""
        parameters = sum(leaf.size for leaf in jax.tree.leaves(self.pretrained.params))
        mesh = make_mesh(devices, self.config.compute.fsdp, parameters)
        params, frozen = place(mesh, split_frozen(self.pretrained.params, self.config.optimizer))
        transformer = self.config.compute.transformer(self.pretrained.architecture, mesh)
        return Model(params, frozen, transformer, self.spec.entailment, mesh)


def settle_task(config: Config, method: Method, inputs: Inputs) -> Config:
    """Checks that the rows suit the method, and fills in the classes and the model."""
    if method.needs_labels and inputs.labeled is None:
        raise JaxstError(
            f"The method {config.method} needs labeled rows. Give some with --labeled, "
            "or leave out --method: the default needs only --classes."
        )
    if method.uses_pool and inputs.pool is None:
        raise JaxstError(
            f"The method {config.method} needs unlabeled texts, and the pool is empty. Give some "
            "with --unlabeled, or use --method supervised or zero-shot, which need none."
        )
    if isinstance(method, Suppositions):
        config = pretraining.settled(config, inputs.is_pair)
    usual = config.template.default_classes or _classes_of(config.model)
    classes = choose_classes(config.classes, inputs.labeled, usual)
    for rows in (inputs.labeled, inputs.test):
        if rows is not None:
            label_indices(rows, list(classes))
    if config.class_prior and not method.uses_prior:
        raise JaxstError(
            f"The method {config.method} has no use for --class-prior. Remove it, or use "
            "--method auto."
        )
    class_shares(config.class_prior, list(classes))
    has_labels = method.uses_labels and inputs.labeled is not None
    model = config.model or heads.default_model(config, has_labels or _has_teacher(method, inputs))
    return dataclasses.replace(config, classes=classes, model=model)


def _has_teacher(method: Method, inputs: Inputs) -> bool:
    """Pairs are not like or unlike a description, so only a template can teach them."""
    return method.uses_descriptions and inputs.labeled is None and not inputs.is_pair


def _classes_of(model: str | None) -> tuple[str, ...]:
    """The classes of an earlier run's model."""
    saved = earlier_task(Path(model).expanduser()) if model else None
    return saved.classes if saved else ()


def prepare(config: Config, method: Method, inputs: Inputs, pretrained: Pretrained) -> Setup:
    """Gives the model its head, and tokenises every row once."""
    classes = list(config.classes or ())
    labeled = inputs.labeled if method.uses_labels else None
    pool, sample = _sampled(inputs.pool if method.uses_pool else None, method, config.seed)
    seen = set() if labeled is None else set(np.unique(label_indices(labeled, classes)).tolist())
    is_pair = inputs.is_pair if inputs.parts else config.template.completed().takes_pairs
    has_teacher = _has_teacher(method, inputs)
    key = derive_key(config.seed, "head")
    start = heads.fit_to_task(pretrained, config, is_pair, seen, key, has_teacher)
    if isinstance(method, Suppositions):
        start = start._replace(spec=pretraining.as_teacher(start.spec))

    def corpus(texts: Any) -> Corpus:
        return tokenize(texts, pretrained.tokenizer, start.spec.wording)

    def source(rows: Any) -> Source | None:
        return (
            None if rows is None else Source(corpus(rows.each_text()), label_indices(rows, classes))
        )

    known: Source | None
    if isinstance(method, Suppositions) and method.negated and labeled:
        known = pretraining.both_forms(labeled, classes, pretrained.tokenizer, start.spec.wording)
    else:
        known = source(labeled)
    config = _resolved(config, method, start, len(known.corpus) if known else 0)
    augmented = None
    if pool is not None:
        texts = method.augment(pool.each_text(), derive_key(config.seed, "augment"))
        augmented = None if texts is None else corpus(paraphrases.preferred(pool, texts))
        if augmented is not None and len(augmented) != len(pool):
            raise JaxstError(
                f"{type(method).__name__}.augment gave {len(augmented)} texts. "
                f"It must give one for each of the {len(pool)} pool rows."
            )
    descriptions, linear_head = describe(config.classes or {}), not start.spec.entailment
    described = method.uses_descriptions and linear_head and not is_pair
    teacher = None
    if has_teacher and start.new_head and pool is not None:
        teacher = make_teacher(config, pretrained, pool)
    job = Job(
        method=method,
        classes=len(classes),
        labeled=known,
        pool=None if pool is None else corpus(pool.each_text()),
        augmented=augmented,
        probe=start.new_head and config.finetune.head_init == "probe",
        seed=config.seed,
        finetune=config.finetune,
        optimizer=config.optimizer,
        compute=config.compute,
        checkpoint=config.checkpoint,
        descriptions=corpus(descriptions) if described and heads.are_words(descriptions) else None,
        teacher=teacher,
        prior=class_shares(config.class_prior, classes),
        linear_head=linear_head,
        sentence_encoder=linear_head and pretrained.architecture.pooling == "mean",
    )
    spec = _with_named_columns(start.spec, config)
    size = 0 if pool is None else len(inputs.pool or ())
    return Setup(config, start.pretrained, spec, job, source(inputs.test), sample, size)


def _sampled(pool: Rows | None, method: Method, seed: int) -> tuple[Rows | None, np.ndarray]:
    """The pool rows that the method works with, and their numbers."""
    size, limit = 0 if pool is None else len(pool), method.pool_limit()
    if pool is None or limit is None or size <= limit:
        return pool, np.arange(size)
    entropy = np.asarray(jax.random.key_data(derive_key(seed, "pool")))
    sample = np.sort(np.random.default_rng(entropy).choice(size, limit, replace=False))
    return pool.take(sample), sample


def _with_named_columns(spec: Spec, config: Config) -> Spec:
    """Positions are not kept, since they would mean something else in another file."""
    text, pair, label = config.data.text_column, config.data.pair_column, config.data.label_column
    if any(name.isdigit() for name in (*text, pair or "")):
        text, pair = (), None
    label = None if label is None or label.isdigit() else label
    return dataclasses.replace(spec, columns=Roles(text, pair, label))


def _resolved(config: Config, method: Method, start: heads.Start, labeled: int) -> Config:
    architecture, wording = start.pretrained.architecture, start.spec.wording
    entailment = start.spec.entailment is not None
    usual = method.defaults
    if earlier_task(start.pretrained.folder) or start.spec.judges_suppositions:
        usual = usual._replace(folds=1)  # It may have trained on the rows that a fold holds out.
    has_nli_head = entailment or (start.spec.judges_suppositions and not start.new_head)
    ready = not start.new_head or architecture.pooler_activation is None
    return dataclasses.replace(
        config,
        revision=start.pretrained.revision,
        head="entailment" if entailment else "linear",
        data=dataclasses.replace(
            config.data, max_length=wording.max_length, truncation=wording.truncation
        ),
        finetune=config.finetune.for_task(labeled, ready, usual),
        optimizer=config.optimizer.for_model(architecture, has_nli_head, usual.rate_factor),
    )
