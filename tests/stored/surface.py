"""Lists the names, flags and settings that exist, one a line.

    python -m tests.stored.surface

surface.txt holds those of these lines that the last release's user docs show.
"""

import contextlib
import dataclasses
import enum
import inspect
import io
import re

import jax
import numpy as np

import jaxst
from jaxst import cli, config, kernels, methods
from jaxst.common.options import setting_names
from jaxst.experiments import design
from jaxst.training import checkpoints


def parameters(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        by_place = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        is_optional = parameter.default is not parameter.empty
        default = f"={parameter.default!r}" if is_optional else ""
        if parameter.name != "self":
            yield f"{name}({place if by_place else '*'}: {parameter.name}{default})"


def members(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in kind)
        return
    fields = getattr(kind, "_fields", ())
    yield from (f"{name}.{field}" for field in fields)
    if name.startswith("jaxst.kernels."):  # Their results can be unpacked.
        yield from (f"{name}[{place}]: {field}" for place, field in enumerate(fields))
    if kind is jaxst.TextClassifier:
        yield from parameters(name, kind)
    is_built_in = issubclass(kind, methods.Method) and kind is not methods.Method
    # A built-in method's options are listed as settings, and its hooks under Method.
    elsewhere = {*setting_names(kind), *dir(methods.Method)} if is_built_in else {*fields}
    ours = [base for base in kind.__mro__ if base.__module__.startswith("jaxst")]
    for member in {key for base in ours for key in vars(base) if key[0] != "_"} - elsewhere:
        value = getattr(kind, member)
        is_ours = inspect.isfunction(value) and value.__module__.startswith("jaxst")
        if is_ours:
            yield from parameters(f"{name}.{member}", value)
        elif not member.startswith("set_"):  # scikit-learn adds these.
            yield f"{name}.{member}"


def names():
    for module in (jaxst, kernels, methods):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            yield name
            yield from (members if inspect.isclass(value) else parameters)(name, value)


def help_of(*command):
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
        cli._dispatch([*command, "--help"])
    return shown.getvalue()


def flags():
    commands = re.findall(r"^ {4}([a-z]+)", help_of(), re.MULTILINE)
    for command in ([], *([name] for name in commands)):
        for flag in re.findall(r"^  (--[a-z0-9-]+)", help_of(*command), re.MULTILINE):
            yield " ".join(["$ jaxst", *command, flag])


def settings():
    """By name only: a stored run keeps its own values, so a default may change."""
    yield from (f"setting {key}" for key in setting_names(config.Config))
    for prefix, kind in (("", design._File), ("tasks.NAME.", design.TaskConfig)):
        yield from (f"experiment {prefix}{field.name}" for field in dataclasses.fields(kind))
    yield from (f"experiment methods.NAME.{key}" for key in design._OF_A_VARIANT)


def states():
    """Checkpoints store a method's state under these names."""
    task, params = (
        methods.Task(2, 4, 8),
        {"head": {"kernel": np.zeros((3, 2)), "bias": np.zeros(2)}},
    )
    for name, kind in methods.METHODS.items():
        for key in checkpoints._by_name(kind().init(task, params, jax.random.key(0))):
            yield f"method {name} stores {key}"


def facts():
    return {*names(), *flags(), *settings(), *(f"method {name}" for name in methods.METHODS)}


if __name__ == "__main__":
    print(*sorted(facts()), sep="\n")
