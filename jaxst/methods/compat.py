"""Keeps methods working that were written for the first release.

There, a method stated its needs in class attributes, and inherited every optional function.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import jax

from jaxst.data.templates import Text
from jaxst.methods.records import Evidence, Findings, Needs, State, Task
from jaxst.training.model import Params


class _FromNeeds:
    """A class attribute that reads the field of the same name in the method's `needs`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, method: Any, owner: Any) -> Any:
        return getattr((method or owner).needs, self._name)


class FirstReleaseHooks:
    """The old attributes, and neutral versions of the optional functions for `super()` to call."""

    needs_labels = _FromNeeds()
    uses_labels = _FromNeeds()
    uses_pool = _FromNeeds()
    uses_descriptions = _FromNeeds()
    uses_prior = _FromNeeds()
    packable = _FromNeeds()
    defaults = _FromNeeds()

    def pool_limit(self) -> int | None:
        return None

    def fold_tokens(self, task: Task) -> int:
        return 0

    def review(
        self, state: State, task: Task, round: int, evidence: Evidence, params: Params
    ) -> tuple[State, Params | None]:
        return state, None

    def findings(self, state: State) -> Findings:
        return Findings()

    def augment(self, texts: Iterable[Text], key: jax.Array) -> Iterable[Text] | None:
        return None

    def final_params(self, state: State, params: Params) -> Params:
        return params

    def advice(self, summary: Mapping[str, Any]) -> str | None:
        return None


def needs_of(method: Any) -> Needs:
    """`method.needs`, overridden by any of the old attributes that its class sets."""
    old = (name for name in Needs._fields if name in vars(FirstReleaseHooks))
    return method.needs._replace(**{name: getattr(method, name) for name in old})
