"""What the model tests share."""

import functools
import json
import tempfile

import jax
import numpy as np

from jaxst.models import Tokens, load_pretrained, with_new_head
from tests.compiling import QUICKLY
from tests.tiny import write_checkpoint

_OPTIONS = QUICKLY | {"xla_cpu_parallel_codegen_split_count": 1}
jit = functools.partial(jax.jit, compiler_options=_OPTIONS)


@functools.cache
def classifier(kind):
    """A tiny model with a head. Its temporary folder is deleted before this returns."""
    with tempfile.TemporaryDirectory() as folder:
        pretrained = load_pretrained(write_checkpoint(folder, kind))
    if pretrained.labels:
        return pretrained
    return with_new_head(pretrained, ("a", "b", "c"), jax.random.key(0))


def pack(rows, length):
    """Tokens from rows of texts, each text a sequence of ids."""
    fields = np.zeros((4, len(rows), length), np.int32)
    for row, texts in enumerate(rows):
        columns = [
            (token, 0, position, segment)
            for segment, text in enumerate(texts, 1)
            for position, token in enumerate(text)
        ]
        fields[:, row, : len(columns)] = np.reshape(columns, (-1, 4)).T
    return Tokens(*fields)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
