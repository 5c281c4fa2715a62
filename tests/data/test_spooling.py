import io
import resource
import sys
import tempfile

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from jaxst.data.tables import read
from jaxst.data.tokenizing import Wording, tokenize
from jaxst.errors import JaxstError

TEXTS = ["a " * 200] * 4000


def tokenized():
    tokenizer = Tokenizer(models.WordLevel({"a": 0}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenize(TEXTS[:2000], tokenizer, Wording(256))


@pytest.mark.parametrize("work", [lambda: read(TEXTS), lambda: read("-"), tokenized])
def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch, work):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(TEXTS).encode())))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(JaxstError, match="TMPDIR") as caught:
            work()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(tmp_path) in str(caught.value)
