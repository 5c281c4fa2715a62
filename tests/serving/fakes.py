"""A model that counts the toy task's words, so that tests of the commands compile nothing."""

import numpy as np

from jaxst.evaluation.familiarity import fit_familiarity
from jaxst.evaluation.reference import confusions, describe_pool
from jaxst.serving.base import Served
from jaxst.store.interface import Interface
from tests import toy

STRANGERS = {"cars": ["tyre", "brake", "clutch"], "music": ["violin", "drum", "flute"]}
WORDS = [*toy.WORDS, *(word for words in STRANGERS.values() for word in words)]


def strangers(count, topic):
    rng = np.random.default_rng(0)
    return [" ".join([*rng.choice(STRANGERS[topic], 5), f"w{i % 40}"]) for i in range(count)]


class WordCounter(Served):
    width, most_tokens = len(WORDS), 128

    def __init__(self, thresholds=None):
        self.spec = Interface(tuple(toy.TOPICS), False, thresholds=thresholds)
        self.computed, space = 0, self.spec.space
        logits, embeddings = self.outputs(toy.texts(toy.rows(600, 1)))
        found, truth = space.probabilities(logits), space.decide(logits)
        self.familiarity = fit_familiarity(embeddings, truth)
        unfamiliarity = self.familiarity.as_if_new(embeddings, 600)
        observed = confusions(space, truth, found)
        self.reference = describe_pool(space, found, unfamiliarity, None, observed)
        self.computed = 0

    def compute(self, texts, track):
        self.computed += len(texts)
        counts = np.zeros((len(texts), len(WORDS)), np.float32)
        for row, text in enumerate(texts):
            np.add.at(counts[row], [WORDS.index(w) for w in text.split() if w in WORDS], 1)
        head = np.array([[word in topic for topic in toy.TOPICS.values()] for word in WORDS])
        return 1.5 * counts @ head, counts, 0

    def write(self, folder, with_examples):
        raise NotImplementedError
