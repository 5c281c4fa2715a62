import numpy as np

from jaxst.evaluation.explaining import explain
from jaxst.evaluation.label_spaces import label_space


def test_a_long_texts_deciding_word_is_found_in_few_passes():
    passes, words = [], [f"w{number}" for number in range(600)]

    def run(texts):
        passes.extend(texts)
        logits = [[3.0 * ("w417" in text.split()) + ("w5" in text.split()), 0] for text in texts]
        return np.array(logits), np.zeros((len(texts), 1))

    found = explain(" ".join(words), run, "ab", label_space(None, None), None, (1024, 1024))
    assert found["words"] == [{"word": "w417", "weight": 3.0}, {"word": "w5", "weight": 1.0}]
    assert len(passes) < 100
