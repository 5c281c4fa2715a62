"""The first release's import path for `jaxst.data.cells`."""

from jaxst.data.cells import as_text

__all__ = ["as_text"]
