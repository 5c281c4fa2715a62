"""The pages' templates and their filters. Jinja escapes every text."""

import functools

import jinja2

from jaxst.data.tables.formulas import visible

_CHARACTERS_SHOWN = 240


def _percent(share: float | None, digits: int = 1) -> str:
    return "\N{EN DASH}" if share is None else f"{share:.{digits}%}"


def _cut(text: str, length: int = _CHARACTERS_SHOWN) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxst.report"),
        autoescape=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=_percent, cut=_cut, px="{:.1f}".format, count="{:,}".format)
    environment.globals["zip"] = zip
    return environment.get_template(name)
