"""Long texts, read in windows."""

import numpy as np
import pytest

import jaxst
from jaxst import JaxstError
from jaxst.data.tokenizing import Wording, tokenize
from jaxst.models import load_pretrained
from tests import toy


def decided_last(count, seed):
    rng = np.random.default_rng(seed)
    topical = (
        (" ".join(rng.choice(words, 10)), name) for name, words in [*toy.TOPICS.items()] * count
    )
    return [(" ".join([*rng.choice(toy.FILLERS, 24), end]), name) for end, name in topical]


@pytest.fixture(scope="module")
def settings(task):
    return {"model": task["config"]["model"], "log": {"progress": False}, "data.max_length": 16}


def test_windows_find_a_deciding_sentence_that_comes_last(settings, tmp_path):
    test = decided_last(30, 2)
    rows = {
        "labeled": decided_last(10, 0),
        "unlabeled": toy.texts(decided_last(30, 1)),
        "test": test,
    }
    cut = jaxst.train(settings, **rows, effort="quick")
    whole = jaxst.train(
        settings, **rows, data={"windows": 3}, auto={"drawn_rows": 48}, out=tmp_path
    )
    assert whole.metrics["test"]["accuracy"] > 0.9 > 0.5 > cut.metrics["test"]["accuracy"]
    assert (cut.metrics["truncated"]["test"], whole.metrics["truncated"]["test"]) == (1, 0)
    answers = jaxst.load(tmp_path).predict(toy.texts(test))
    assert (
        np.mean(np.array(answers) == [label for _, label in test])
        == whole.metrics["test"]["accuracy"]
    )
    for call in (lambda: cut.model.evaluate(test), lambda: cut.model.predict(toy.texts(test))):
        with pytest.warns(UserWarning, match="90 of 90 rows are truncated to 16 tokens"):
            call()


@pytest.mark.parametrize(("words", "is_cut"), [(3, False), (9, False), (18, False), (19, True)])
def test_windows_are_evenly_spaced_from_the_first_word_to_the_last(settings, words, is_cut):
    tokenizer, text = load_pretrained(settings["model"]).tokenizer, " ".join(toy.FILLERS[:words])
    corpus = tokenize([text], tokenizer, Wording(8, windows=3))
    windows = [tokenizer.decode(corpus.tokens(0, view)[0].tolist()).split() for view in range(3)]
    starts = [0, max(words - 6, 0) // 2, max(words - 6, 0)]
    assert windows == [toy.FILLERS[start : min(start + 6, words)] for start in starts]
    assert corpus.truncated == is_cut


def test_pairs_are_refused(settings):
    with pytest.raises(JaxstError, match="--windows needs single texts"):
        jaxst.train(
            settings,
            labeled=[("a", "b", "x"), ("c", "d", "y")],
            method="supervised",
            data={"windows": 2},
        )
