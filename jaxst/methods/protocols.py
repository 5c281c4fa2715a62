"""The optional parts of a method. A method opts in by defining a protocol's functions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeGuard, TypeVar

import jax

from jaxst.data.templates import Text
from jaxst.methods.compat import FirstReleaseHooks
from jaxst.methods.records import Evidence, Findings, Rewording, State, Task
from jaxst.training.model import Params

_Part = TypeVar("_Part")


class Reviewer(Protocol):
    """Examines the model between rounds, and may replace its parameters."""

    def pool_limit(self) -> int | None:
        """The most pool rows to work with. From a larger pool, the run draws a random sample."""

    def fold_tokens(self, task: Task) -> int:
        """How many tokens of the pool each fold's model should score, for `Folds.pool`."""

    def review(
        self, state: State, task: Task, round: int, evidence: Evidence, params: Params
    ) -> tuple[State, Params | None]:
        """Runs before `plan`. New parameters, if it returns any, also reset the optimiser."""

    def findings(self, state: State) -> Findings:
        """Reads the results for the report from the last state, which holds NumPy arrays."""


class Augmenter(Protocol):
    def augment(self, texts: Iterable[Text], key: jax.Array) -> Iterable[Text] | None:
        """Returns a second version of each pool text, which `loss` gets as "augmented"."""


class Reworder(Protocol):
    def rewordings(self, classes: Sequence[str], is_pair: bool) -> list[Rewording]:
        """Lists the ways in which each labeled row is written. Predictions use the first."""


class Finisher(Protocol):
    def final_params(self, state: State, params: Params) -> Params:
        """Returns the parameters to save, in place of the last step's `params`."""


class Adviser(Protocol):
    def advice(self, summary: Mapping[str, Any]) -> str | None:
        """Returns a warning for the user, or None, given a round's stats and mean metrics."""


def implements(method: object, protocol: type[_Part]) -> TypeGuard[_Part]:
    """Whether `method` defines any function of `protocol`. The others keep a neutral default."""
    names = (name for name in vars(protocol) if not name.startswith("_"))
    return any(
        getattr(type(method), name, None) is not getattr(FirstReleaseHooks, name, None)
        for name in names
    )
