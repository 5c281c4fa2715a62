"""A static student: a text's logits are a sum of table rows, one for each token and token pair.

This file imports JAX only to open the teacher of a student that hands texts over.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydantic
from scipy import sparse
from tokenizers import Tokenizer

from jaxst.common import versioned
from jaxst.data.templates import Text
from jaxst.data.tokenizing import Wording, ends_of
from jaxst.serving.base import Served, Track, check_float32
from jaxst.store.interface import Interface, read_arrays, read_baseline, write_baseline

FORMAT = 1
STUDENT_FILE, _TABLES_FILE, _TEACHER = "student.json", "student.npz", "teacher"
# A pair of token ids falls into the bucket (first * MULTIPLIER + second) % BUCKETS.
MULTIPLIER, BUCKETS = 1_296_041, 2_097_143


@dataclasses.dataclass(frozen=True)
class StudentSpec(Interface):
    """The contents of `student.json`.

    Attributes:
      max_length: how many tokens of a text it reads.
      least_margin: a text whose answer has a lower margin goes to the teacher. None if it is alone.
      figures: what distilling measured.
    """

    max_length: int
    least_margin: float | None = None
    figures: dict[str, Any] = dataclasses.field(default_factory=dict)


class Tokens(NamedTuple):
    """Texts' token ids, one text after another. Text `i` has `ids[starts[i] : starts[i + 1]]`."""

    ids: np.ndarray
    starts: np.ndarray

    def buckets(self) -> np.ndarray:
        """The bucket of each token and the next. A text's last token gets `BUCKETS`."""
        buckets = (self.ids * MULTIPLIER + np.roll(self.ids, -1)) % BUCKETS
        buckets[self.starts[1:] - 1] = BUCKETS
        return buckets


class Tables(NamedTuple):
    """The features are the tokens, then the known pairs, then one for every other pair.

    Attributes:
      pairs: the buckets of the known pairs.
      weights: [features]. A text's sums are divided by the length of its features' weights.
      logits, bias: [features, classes] and [classes].
      vectors: [tokens, width], whose sum is a text's embedding.
    """

    pairs: np.ndarray
    weights: np.ndarray
    logits: np.ndarray
    bias: np.ndarray
    vectors: np.ndarray


def features_of_buckets(pairs: np.ndarray, tokens: int) -> np.ndarray:
    features = np.full(BUCKETS + 1, tokens + len(pairs), np.int32)
    features[pairs] = tokens + np.arange(len(pairs))
    return features


def bags(
    tokens: Tokens, of_buckets: np.ndarray, weights: np.ndarray, vocabulary: int
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Each text's scaled counts, as [texts, features] and as [texts, tokens]."""
    features = np.stack([tokens.ids.astype(np.int32), of_buckets[tokens.buckets()]], 1).ravel()
    sizes = np.diff(tokens.starts)
    texts = np.repeat(np.arange(len(sizes)), sizes)
    squares = np.bincount(np.repeat(texts, 2), weights[features] ** 2, len(sizes))
    scales = (1 / np.sqrt(squares + 1)).astype(np.float32)[texts]
    return (
        sparse.csr_array(
            (np.repeat(scales, 2), features, 2 * tokens.starts), (len(sizes), len(weights))
        ),
        sparse.csr_array((scales, tokens.ids, tokens.starts), (len(sizes), vocabulary)),
    )


def tokenized(tokenizer: Tokenizer, texts: Sequence[Text], max_length: int) -> tuple[Tokens, int]:
    """Also returns how many texts the tokenizer cut."""
    wording = Wording(max_length)
    encodings = tokenizer.encode_batch_fast([ends_of(text, wording) for text in texts])
    ids = [encoding.ids for encoding in encodings]
    sizes = np.fromiter(map(len, ids), np.int64, len(ids))
    cut = sum(bool(encodings[row].overflowing) for row in np.flatnonzero(sizes == max_length))
    flat = np.fromiter(itertools.chain.from_iterable(ids), np.int64, sizes.sum())
    return Tokens(flat, np.append(0, np.cumsum(sizes))), cut


class Student(Served):
    """With a `teacher`, it hands over the texts that it is unsure of, and counts them."""

    spec: StudentSpec

    def __init__(
        self, spec: StudentSpec, tokenizer: Tokenizer, tables: Tables, teacher: Served | None = None
    ) -> None:
        self.spec, self.tokenizer, self.tables, self.teacher = spec, tokenizer, tables, teacher
        self.width, self.most_tokens, self.handed_over = tables.vectors.shape[1], spec.max_length, 0
        self.of_buckets = features_of_buckets(tables.pairs, len(tables.vectors))

    def compute(
        self, texts: Sequence[Text], track: Track | None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        tokens, cut = tokenized(self.tokenizer, texts, self.spec.max_length)
        (logits, embeddings), space = self.alone(tokens), self.spec.space
        if self.teacher:
            margins = space.margin(space.probabilities(logits))
            unsure = np.flatnonzero(margins < self.spec.least_margin).tolist()
            if unsure:
                logits[unsure] = self.teacher.compute([texts[row] for row in unsure], track)[0]
                self.handed_over += len(unsure)
        return logits, embeddings, cut

    def alone(self, tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
        """The student's own logits and embeddings."""
        _, weights, logits, bias, vectors = self.tables
        features, words = bags(tokens, self.of_buckets, weights, len(vectors))
        return features @ logits + bias, words @ vectors

    def warm_up(self) -> None:
        if self.teacher:
            self.teacher.warm_up()

    def write(self, folder: Path, with_examples: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if self.teacher:
            self.teacher.write(folder / _TEACHER, with_examples=False)
        np.savez(folder / _TABLES_FILE, **self.tables._asdict())
        (folder / "tokenizer.json").write_text(self.tokenizer.to_str(), encoding="utf-8")
        write_baseline(folder, self.familiarity, self.reference)
        spec = pydantic.TypeAdapter(StudentSpec).dump_python(self.spec, mode="json")
        (folder / STUDENT_FILE).write_text(versioned.dumps(spec, FORMAT), encoding="utf-8")


def read_student(folder: Path, dtype: str = "float32") -> Student:
    stored, teacher = versioned.read(folder / STUDENT_FILE, FORMAT), None
    try:
        spec = pydantic.TypeAdapter(StudentSpec).validate_python(stored)
    except ValueError as error:
        raise versioned.damaged(folder / STUDENT_FILE) from error
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # The tokenizers library raises nothing narrower.
        raise versioned.damaged(folder / "tokenizer.json") from error
    tables = read_arrays(folder / _TABLES_FILE, lambda arrays: Tables(**arrays))
    if spec.least_margin is None:
        check_float32(dtype)
    else:
        from jaxst.serving.predictor import Predictor
        from jaxst.store.saved_model import read_model

        teacher = Predictor(read_model(folder / _TEACHER), dtype)
    student = Student(spec, tokenizer, tables, teacher)
    student.familiarity, student.reference = read_baseline(folder)
    return student
