"""The engine's input, and what it derives from that: random keys, batches and learning rates."""

import dataclasses
import functools
import zlib

import jax
import numpy as np
from jax.sharding import Mesh

from jaxst.data import packing
from jaxst.data.batches import Source
from jaxst.data.tokenizing import Corpus
from jaxst.engine.budget import affordable
from jaxst.engine.finetune import FinetuneConfig
from jaxst.engine.folds import NEVER_HELD_OUT, assign_folds
from jaxst.engine.teacher import Teacher
from jaxst.errors import JaxstError
from jaxst.methods import Method, Plan, Task
from jaxst.methods.records import State
from jaxst.training.checkpoints import CheckpointConfig
from jaxst.training.compute import ComputeConfig
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.feeding import Feed, Stream
from jaxst.training.mesh import to_host
from jaxst.training.model import Params
from jaxst.training.optimizer import OptimizerConfig

_FEWEST_STEPS = 4


def derive_key(seed: int, purpose: str, number: int = 0) -> jax.Array:
    """A key for one use of randomness. Adding a new `purpose` changes no other key."""
    key = jax.random.fold_in(jax.random.key(seed), zlib.crc32(purpose.encode()))
    return jax.random.fold_in(key, number)


@dataclasses.dataclass(frozen=True)
class Job:
    """A method with its tokenised rows and settings. Test rows are never part of a job.

    Attributes:
      augmented: a second version of each pool text, if the method makes one.
      probe: whether the warm start fits the head to the labeled rows' embeddings.
      descriptions: the tokenised class descriptions, if the method uses them.
      teacher: gives the model its first head in a run without labels.
      prior, linear_head, sentence_encoder: as in `Task`.
      none_class, multi_label: as in `Task`.
      picked, votes: as in `Evidence`.
      cache: holds the pretrained encoder's embeddings, if the warm start leaves it as it is.
    """

    method: Method
    classes: int
    labeled: Source | None
    pool: Corpus | None
    augmented: Corpus | None
    probe: bool
    seed: int
    finetune: FinetuneConfig
    optimizer: OptimizerConfig
    compute: ComputeConfig
    checkpoint: CheckpointConfig
    descriptions: Corpus | None = None
    teacher: Teacher | None = None
    prior: tuple[float, ...] | None = None
    linear_head: bool = True
    sentence_encoder: bool = True
    picked: np.ndarray | None = None
    votes: np.ndarray | None = None
    none_class: int | None = None
    multi_label: bool = False
    cache: EmbeddingCache | None = None

    @property
    def task(self) -> Task:
        labeled = len(self.labeled.corpus) if self.labeled else 0
        model = self.linear_head, self.sentence_encoder
        sources = 0 if self.votes is None else self.votes.shape[1]
        only_probes = (
            self.probe and (labeled or sources) and not self.finetune.steps and self.fold_count == 1
        )
        probe_c = self.finetune.probe_c if only_probes else None
        return Task(
            self.classes,
            labeled,
            len(self.pool or ()),
            self.prior,
            *model,
            probe_c,
            sources,
            self.none_class,
            self.multi_label,
        )

    @functools.cached_property
    def folds(self) -> np.ndarray:
        """The fold that holds out each labeled row, or -1."""
        if self.labeled is None or self.labeled.labels is None:
            return np.zeros(0, int)
        if self.multi_label:
            return np.full(len(self.labeled.labels), NEVER_HELD_OUT)
        return assign_folds(self.labeled.labels, self.finetune.folds or 1, self.key("folds"))

    @property
    def fold_count(self) -> int:
        return int(self.folds.max(initial=0)) + 1

    @functools.cached_property
    def fold_sample(self) -> np.ndarray:
        """The pool rows that each fold's model scores, for a method that reviews."""
        budget = self.method.fold_tokens(self.task)
        if self.pool is None or not budget:
            return np.zeros(0, int)
        return affordable(self.pool.costs, budget, self.key("fold sample"))

    def training_rows(self, fold: int) -> np.ndarray:
        """The labeled rows that a fold of the warm start trains on."""
        return np.flatnonzero(self.folds != fold)

    def key(self, purpose: str, number: int = 0) -> jax.Array:
        return derive_key(self.seed, purpose, number)

    def first_state(self, params: Params) -> State:
        return self.method.init(self.task, params, self.key("init"))

    def rates(self, round: int, position: int, steps: int) -> tuple[float, float]:
        """The encoder's and the head's learning rates at a step."""
        encoder, head = self.optimizer.learning_rate, self.optimizer.head_learning_rate
        assert encoder
        assert head
        if round == 0 and (own := self.finetune.learning_rate):
            encoder, head = own, own if head == encoder else head
        scale = self.optimizer.rate_scale(position, steps)
        return scale * encoder, scale * head

    def checked(self, plan: Plan) -> Plan:
        """Converts `plan` to NumPy arrays of fixed types, or says what is wrong with it."""
        chosen, labels, weights = to_host(plan[:3])
        name, pool = type(self.method).__name__, self.task.pool
        if not chosen.shape == labels.shape == weights.shape == (pool,):
            raise JaxstError(
                f"{name}.plan gave arrays of shapes {chosen.shape}, {labels.shape} and "
                f"{weights.shape}. Give `chosen`, `labels` and `weights` the shape ({pool},)."
            )
        scores = None if plan.scores is None else to_host(plan.scores).astype(np.float32)
        if scores is not None and scores.shape != (pool,):
            raise JaxstError(
                f"{name}.plan gave scores of shape {scores.shape}. Give ({pool},), or None."
            )
        if not (chosen.any() or (plan.steps and "labeled" in self._round_shapes[1])):
            raise JaxstError(f"{name}.plan chose no rows. Return None as the plan to end the run.")
        return plan._replace(
            chosen=chosen.astype(bool),
            labels=labels.astype(np.int32),
            weights=weights.astype(np.float32),
            stats={name: to_host(value) for name, value in plan.stats.items()},
            scores=scores,
        )

    def feed(self, round: int, plan: Plan, mesh: Mesh, fold: int = 0) -> Feed:
        """A round's batches. Their shapes never depend on the plan, so no round recompiles."""
        shape, rows = self._round_shapes if round else self._finetune_shapes
        streams = []
        for name, count in rows.items():
            if name == "drawn" and self.pool and plan.chosen.any():
                labels, weights = np.asarray(plan.labels), np.asarray(plan.weights)
                versions = {"drawn": self.pool, "augmented": self.augmented}
                sources = {n: Source(c, labels, weights) for n, c in versions.items() if c}
                stream = Stream(sources, np.flatnonzero(plan.chosen), self._lengths[name], count)
            else:
                source = self._examples if round else self.labeled
                assert source
                texts = np.arange(len(source.corpus)) if round else self.training_rows(fold)
                if name == "drawn":  # A few rows are repeated, so that the batches are full.
                    texts = np.tile(texts, -(-_FEWEST_STEPS * count * shape.slots // len(texts)))
                stream = Stream({name: source}, texts, source.corpus.lengths, count)
            streams.append(stream)
        return Feed(tuple(streams), shape, (self.seed, round), mesh, self.compute.accumulation)

    @functools.cached_property
    def _examples(self) -> Source | None:
        return self.labeled and self.method.examples(self.task, self.labeled, self.descriptions)

    @functools.cached_property
    def _lengths(self) -> dict[str, np.ndarray]:
        lengths = {"labeled": self._examples.corpus.lengths} if self._examples else {}
        if self.pool:
            lengths["drawn"] = np.maximum(self.pool.lengths, (self.augmented or self.pool).lengths)
        return lengths

    @functools.cached_property
    def _finetune_shapes(self) -> tuple[packing.RowShape, dict[str, int]]:
        return self._shapes({"labeled": self.finetune.batch_size}, self.compute.packing)

    @functools.cached_property
    def _round_shapes(self) -> tuple[packing.RowShape, dict[str, int]]:
        sizes = self.method.batch_sizes(self.task)
        if "drawn" not in sizes or not sizes.keys() <= self._lengths.keys():
            raise JaxstError(
                f"{type(self.method).__name__}.batch_sizes names {list(sizes)}. It must name "
                "'drawn', and may name 'labeled' when the run has labeled rows."
            )
        sizes = dict(sorted(sizes.items()))  # The drawn rows come first, since they set the epoch.
        return self._shapes(sizes, self.compute.packing and self.method.needs.packable)

    def _shapes(
        self, sizes: dict[str, int], packed: bool
    ) -> tuple[packing.RowShape, dict[str, int]]:
        shape = packing.row_shape(np.concatenate([self._lengths[name] for name in sizes]), packed)
        return shape, {n: packing.rows_for(sizes[n], self._lengths[n], shape) for n in sizes}
