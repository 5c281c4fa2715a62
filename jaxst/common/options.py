"""Settings are frozen dataclasses that validate their own values."""

import dataclasses
import difflib
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar, dataclass_transform

import pydantic
from pydantic import BeforeValidator, Field

from jaxst.errors import JaxstError

T = TypeVar("T")


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


_Number = BeforeValidator(_not_boolean)
Count = Annotated[int, Field(ge=1, lt=2**31), _Number]
Natural = Annotated[int, Field(ge=0, lt=2**31), _Number]
Positive = Annotated[float, Field(gt=0), _Number]
NonNegative = Annotated[float, Field(ge=0), _Number]
Fraction = Annotated[float, Field(ge=0, le=1), _Number]
ProperFraction = Annotated[float, Field(ge=0, lt=1), _Number]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def options(cls: type[T]) -> type[T]:
    """Makes `cls` a frozen, hashable dataclass that refuses unknown keys and bad values."""
    rules = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
    decorate: Any = pydantic.dataclasses.dataclass(frozen=True, kw_only=True, config=rules)
    return decorate(cls)


def setting_names(kind: type, prefix: str = "") -> Iterator[str]:
    """Every setting's dotted name."""
    for field in dataclasses.fields(kind):
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            yield from setting_names(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name


def validated(kind: type[T], settings: dict[str, Any], prefix: str = "") -> T:
    """Builds a `kind`, or raises an error that names each bad key and the nearest valid one."""
    try:
        return pydantic.TypeAdapter(kind).validate_python(settings)
    except pydantic.ValidationError as error:
        problems = [_explain(detail, kind, prefix) for detail in error.errors()]
        raise JaxstError(" ".join(dict.fromkeys(problems))) from None


def _explain(detail: Any, kind: type, prefix: str) -> str:
    key = prefix + ".".join(map(str, detail["loc"]))
    valid = list(setting_names(kind, prefix))
    if detail["type"] == "unexpected_keyword_argument":
        return f"Unknown setting {key!r}. {_nearest(key, valid)}"
    if detail["type"] == "missing":
        return f"{key} is missing. Add it."
    given = f"{key} is {detail['input']!r:.80}, which"
    if detail["type"] == "dataclass_type":
        example = next(name for name in valid if name.startswith(key + "."))
        return f"{given} should be a section of settings, such as {example}."
    complaint = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{given} {complaint}" + ("" if complaint.endswith((".", "?")) else ".")


def _nearest(key: str, valid: list[str]) -> str:
    """Looks for the name in its own section first, then in the others."""
    section, dot, leaf = key.rpartition(".")
    prefix = section + dot
    inside = [name.removeprefix(prefix) for name in valid if name.startswith(prefix)]
    siblings = list(dict.fromkeys(name.partition(".")[0] for name in inside))
    leaves = [name.rpartition(".")[2] for name in valid]
    for guess in difflib.get_close_matches(leaf, {*siblings, *leaves}, n=1):
        elsewhere = [name for name, last in zip(valid, leaves, strict=True) if last == guess]
        names = [prefix + guess] if guess in siblings else elsewhere
        return f"Did you mean {' or '.join(map(repr, names))}?"
    return f"Choose from: {', '.join(prefix + name for name in siblings)}."
