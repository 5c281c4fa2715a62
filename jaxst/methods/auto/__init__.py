"""The default recipe."""

from jaxst.methods.auto.method import Auto

__all__ = ["Auto"]
