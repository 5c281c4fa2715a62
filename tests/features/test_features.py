import numpy as np

import jaxst
from jaxst.features import Encoder, first_copies, word_features
from jaxst.features.words import WORDS
from tests import toy


def test_the_encoder_gives_the_embeddings_that_a_quick_runs_head_reads(task):
    model, texts = task["config"]["model"], toy.texts(toy.rows(9, 5))
    rows = {"labeled": task["rows"]["labeled"], "log": {"progress": False}}
    run = jaxst.train(**rows, model=model, method="supervised", effort="quick")
    embeddings, tokens = Encoder(model).encode(texts)
    np.testing.assert_allclose(embeddings, run.model._predictor.outputs(texts)[1], atol=1e-5)
    assert [len(ids) for ids in tokens] == [len(text.split()) + 2 for text in texts]


def test_words_of_one_row_or_of_every_row_are_left_out_and_rarer_ones_weigh_more():
    tokens = [[0, 1, 2, 2], [0, 1, 2], [0, 1, 3], [0, 4]]
    features = word_features([np.array(ids) for ids in tokens])
    expected = np.sqrt([0, np.log(4 / 3), np.log(2), 0, 0] / (np.log(4 / 3) + np.log(2)))
    np.testing.assert_allclose(features[0, :5], expected, atol=1e-6)
    assert (features.shape, features[3].any()) == ((4, WORDS), False)


def test_each_repeat_points_to_its_first_copy():
    rows = np.random.default_rng(0).normal(size=(4, 8))
    assert first_copies(rows[[0, 1, 0, 2, 1, 0]], None).tolist() == [0, 1, 0, 3, 1, 0]
