"""Reads a YAML file of settings. Values stay strings, and the settings' types convert them."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from jaxst.data.tables import read_text
from jaxst.errors import JaxstError

MAX_BYTES = 10 * 2**20
MAX_DEPTH = 32
MAX_ALIASES = 20

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    """Scalars stay strings, so the classes `no` and `007` survive and `1e-5` can be a number."""

    yaml_implicit_resolvers: dict = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        names = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        seen = set()
        for name in names:
            if name in seen:
                problem = f"{name!r} is set twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(_NULL, re.compile(r"^(?:~|null|Null|NULL|)$"), ["~", "n", "N", ""])
_Loader.add_implicit_resolver(_MERGE, re.compile(r"^<<$"), ["<"])


def read_yaml(path: str | PathLike[str]) -> dict[str, Any]:
    file = Path(path).expanduser()
    if not file.is_file():
        raise JaxstError(f"There is no config file {path}. Check the path.")
    if file.stat().st_size > MAX_BYTES:
        raise JaxstError(
            f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a config. "
            "If it holds texts, pass it with --unlabeled or --labeled."
        )
    text = read_text(file)
    try:
        _check_size(text, path)
        settings = yaml.load(text, _Loader)
    except JaxstError:
        raise
    except (yaml.YAMLError, ValueError, KeyError) as error:  # A tag such as !!int may fail.
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise JaxstError(
            f"{path}{place} is not valid YAML: {problem}. Indent with spaces, put a space after "
            "each colon (not a no-break one), and quote values that hold ': ' or start with '{'."
        ) from None
    if not isinstance(settings, dict | None):
        raise JaxstError(
            f"{path} is not a config: it should have lines like 'method: nest'. "
            "If it holds texts, pass it with --unlabeled or --labeled."
        )
    return settings or {}


def _check_size(text: str, path: str | PathLike[str]) -> None:
    """Refuses deep nesting and repeated aliases, which could expand to an enormous size."""
    depth = aliases = 0
    scalar_anchors = set()
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.ScalarEvent):
            scalar_anchors.add(event.anchor)
        aliases += isinstance(event, yaml.AliasEvent) and event.anchor not in scalar_anchors
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            raise JaxstError(
                f"{path} nests over {MAX_DEPTH} levels deep, or repeats whole sections by alias "
                f"over {MAX_ALIASES} times. A config needs two levels: write its values out."
            )
