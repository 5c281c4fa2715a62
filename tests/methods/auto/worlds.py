"""Made-up embeddings, where the right answer is known."""

import numpy as np

from jaxst.methods import Anchors, Auto, Evidence, Task
from jaxst.training.probe import fit_head, head_logits

CLASSES, WIDTH, POOL, PROBE_C = 3, 24, 600, 30.0
CENTRES = 2.2 * np.eye(WIDTH)[:CLASSES]


def points(labels, rng, centres=CENTRES):
    return (centres[labels] + rng.normal(size=(len(labels), centres.shape[1]))).astype("f")


def probed(known, labels, pool):
    """The evidence after a warm start that fitted only the head."""
    head = fit_head(known, labels, PROBE_C)
    measures = {"logits": head_logits(head, pool), "embeddings": pool}
    return Evidence(measures, Anchors(known, labels, head_logits(head, known)))


def world(shares=(1 / 3,) * 3, counts=(6, 6, 6), seed=0, centres=CENTRES):
    """Returns the evidence and the pool's true classes."""
    rng = np.random.default_rng(seed)
    truth, labels = rng.choice(len(shares), POOL, p=shares), np.repeat(range(len(counts)), counts)
    return probed(points(labels, rng, centres), labels, points(truth, rng, centres)), truth


def task_of(evidence, **changes):
    pool, classes = evidence.measures["logits"].shape
    labeled = len(evidence.anchors.labels) if evidence.anchors else 0
    return Task(classes, labeled, pool, probe_c=PROBE_C)._replace(**changes)


def blank_params(evidence):
    width, classes = (evidence.measures[name].shape[1] for name in ("embeddings", "logits"))
    return {"head": {"kernel": np.zeros((width, classes), "f"), "bias": np.zeros(classes, "f")}}


def review(evidence, task=None, **options):
    """The state after the first review."""
    method, task, params = Auto(**options), task or task_of(evidence), blank_params(evidence)
    return method.review(method.init(task, params, None), task, 1, evidence, params)[0]


def accuracy(scores, truth):
    return np.mean(np.argmax(scores, axis=1) == truth)
