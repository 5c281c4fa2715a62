"""The inputs that the parity tests share with scripts/make_references.py."""

from pathlib import Path

import numpy as np

HUB_MODELS = (
    "intfloat/e5-small-v2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "cross-encoder/nli-MiniLM2-L6-H768",
    "cross-encoder/nli-deberta-v3-xsmall",
)
# Too large for every run of the tests. With `-m torch` they are compared with PyTorch directly.
LARGE_MODELS = (
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/distiluse-base-multilingual-cased-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "answerdotai/ModernBERT-base",
)
TINY_PAIRS = [("The cat sat down.", "It rests"), ("Yes", "No!"), ("Rain at 7", "a wet day")]
HUB_PAIRS = [
    ("A man is playing a guitar on the café's terrace.", "Someone makes music."),
    ("The parcel never arrived!", "It came on time."),
    ("Shares rose 3.5% on Tuesday", "This example is about business."),
]


def reference_path(name):
    return Path(__file__).parent / "references" / f"{name.rpartition('/')[2]}.npz"


def cotangent(shape):
    """The weights, all different, with which outputs are summed into a loss."""
    return np.cos(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape) / shape[0]
