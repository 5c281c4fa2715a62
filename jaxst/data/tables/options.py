"""The first release's import path for `jaxst.data.options`, which pickled options name."""

from jaxst.data.options import Labels, ReadOptions

__all__ = ["Labels", "ReadOptions"]
