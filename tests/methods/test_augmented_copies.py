"""The copies that UDA and MixText train on: the user's paraphrases, or word replacement."""

import dataclasses

import jax
import numpy as np
import pytest

from jaxst import JaxstError, config
from jaxst.data import paraphrases
from jaxst.methods import Uda
from jaxst.runs.pipeline import dry_run
from jaxst.task.inputs import read_inputs
from tests import toy

TEXTS = [f"the key{i}, of the" for i in range(300)]
NAMED = config.DataConfig(paraphrase_column="again")


def copies(texts, seed=0, **options):
    return list(Uda(**options).augment(iter(texts), jax.random.key(seed)))


@pytest.mark.parametrize("rate", [0, 0.3, 0.6])
def test_replacement_spares_the_telling_word_and_the_punctuation(rate):
    before = np.array([text.split() for text in TEXTS])
    after = np.array([text.split() for text in copies(TEXTS, replace_rate=rate)])
    np.testing.assert_array_equal(after[:, 1], before[:, 1])
    # Only 'the' and 'of' can come in, so half of the replacements change nothing.
    assert np.mean(after != before) == pytest.approx(rate / 2, abs=0.04)
    assert set(after[:, [0, 2, 3]].ravel()) == {"the", "of"}


def test_replacement_follows_the_key_and_takes_any_text():
    assert copies(TEXTS) == copies(TEXTS) != copies(TEXTS, seed=1)
    assert copies(["?!", "..."]) == ["?!", "..."]
    pairs = copies([(text, "of İzmir") for text in TEXTS], replace_rate=0.5)
    assert {(len(a.split()), len(b.split())) for a, b in pairs} == {(4, 2)}
    assert any(b != "of İzmir" for _, b in pairs)


def test_words_keep_their_marks_and_apostrophes():
    texts = [f"फिल्म don't key{i}" for i in range(50)]
    words = {word for copy in copies(texts, replace_rate=0.6) for word in copy.split()[:2]}
    assert words == {"फिल्म", "don't"}


@pytest.mark.parametrize("names", [("question", "sentence"), ("review", "text"), ("desc", "back")])
def test_the_paraphrases_are_never_taken_for_a_text(names):
    own, again = ["the parcel never came to my door"], ["my box did not arrive at the house"]
    source, options = dict(zip(names, (own, again), strict=True)), {"paraphrase_column": names[1]}
    pool = read_inputs(source, None, None, config.DataConfig(**options)).pool
    assert (pool.texts(), list(paraphrases.preferred(pool, own))) == (own, again)


def table(last="E"):
    return {
        "text": ["a", "b", "", "c", "d", "e", "f"],
        "again": ["A", "B", "lost", "C", None, last, "F"],
        "label": ["x", None, None, "y", None, None, None],
    }


@pytest.mark.parametrize("role", ["unlabeled", "labeled"])
def test_paraphrases_stay_with_their_rows(role):
    def read(source):
        sources = {"unlabeled": None, "labeled": None, "test": None, role: source}
        return read_inputs(**sources, options=dataclasses.replace(NAMED, max_unlabeled=3))

    inputs, other = read(table()), read(table(last="other"))
    assert list(paraphrases.preferred(inputs.pool, inputs.pool.texts())) == ["B", "d", "E"]
    assert "1 of the 3 unlabeled rows have no paraphrase." in inputs.notes
    assert inputs.pool.digest() != other.pool.digest()


def test_a_labeled_file_needs_no_paraphrases_and_a_pair_keeps_its_second_text():
    labeled = {"text_a": ["a", "b"], "text_b": ["p", "q"], "label": ["x", None]}
    pool = read_inputs({"text_a": ["c"], "text_b": ["r"], "again": ["C"]}, labeled, None, NAMED)
    assert list(paraphrases.preferred(pool.pool, pool.pool.texts())) == [("b", "q"), ("C", "r")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"text": ["a"], "agian": ["A"]}, "no column 'again' .* Did you mean 'agian'"),
        ([{"text": "a", "again": ["A", "AA"]}], "one paraphrase"),
    ],
)
def test_a_bad_column_is_explained(source, message):
    with pytest.raises(JaxstError, match=message):
        read_inputs(source, None, None, NAMED)


def test_only_a_method_that_wants_copies_gets_the_paraphrases(task_files, tmp_path):
    rows = [("rain fog", "snow"), ("golf", "judo judo judo")]
    pool = toy.write_csv(tmp_path / "pool.csv", rows, ["text", "again"])

    def job(method):
        changes = {"unlabeled": pool, "data.paraphrase_column": "again", "method": method}
        return dry_run(task_files["config"], changes).job

    uda = job("uda")
    assert (uda.augmented.lengths - uda.pool.lengths).tolist() == [-1, 2]
    assert job("vat").augmented is None
