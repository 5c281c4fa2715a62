"""Flax encoders for packed texts, and loading and saving them as Hugging Face checkpoints."""

from jaxst.models.architecture import Architecture
from jaxst.models.export import save_pretrained
from jaxst.models.pretrained import Pretrained, load_pretrained, with_new_head
from jaxst.models.tokens import Tokens
from jaxst.models.transformer import Transformer

__all__ = [
    "Architecture",
    "Pretrained",
    "Tokens",
    "Transformer",
    "load_pretrained",
    "save_pretrained",
    "with_new_head",
]
