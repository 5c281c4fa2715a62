"""Entailment teachers: how their logits are read, and self-training from them."""

import json
import shutil

import numpy as np
import pytest

import jaxst
from jaxst import JaxstError
from jaxst.models import Tokens, Transformer, load_pretrained
from tests import toy

TEXTS = toy.texts(toy.rows(4, seed=9))
PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))
CONTRADICTION, ENTAILMENT = 0, 1


@pytest.fixture(scope="module")
def teacher(checkpoint):
    return checkpoint("bert-nli")


@pytest.fixture(scope="module")
def nli_logits(teacher):
    """The teacher's three logits for each (premise, hypothesis), one pair a row."""
    pretrained = load_pretrained(teacher)

    def logits(pairs):
        arrays = np.zeros((4, len(pairs), 32), np.int32)
        for row, encoding in enumerate(pretrained.tokenizer.encode_batch(list(pairs))):
            n = len(encoding)
            arrays[:, row, :n] = encoding.ids, encoding.type_ids, range(n), [1] * n
        model = Transformer(pretrained.architecture)
        return np.array(model.apply({"params": pretrained.params}, Tokens(*arrays), 1)[0][:, 0])

    return logits


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


def zero_shot(model, **settings):
    return jaxst.train(method="zero-shot", model=model, **settings).model


def test_one_statement_pits_entailment_against_contradiction(teacher, nli_logits):
    logits = nli_logits([(text, "The movie is good.") for text in TEXTS])
    model = zero_shot(teacher, template="sst2")
    assert model.classes == ["negative", "positive"]
    expected = softmax(logits[:, [CONTRADICTION, ENTAILMENT]])
    np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-5)
    renamed = zero_shot(teacher, template={"name": "sst2", "true_class": "1"}, classes=[1, 0])
    np.testing.assert_allclose(renamed.predict_proba(TEXTS), expected[:, ::-1], atol=1e-5)


def test_pairs_go_in_as_premise_and_hypothesis(teacher, nli_logits):
    logits = nli_logits([(passage, question) for question, passage in PAIRS])
    expected = softmax(logits[:, [ENTAILMENT, CONTRADICTION]])
    np.testing.assert_allclose(
        zero_shot(teacher, template="qnli").predict_proba(PAIRS), expected, atol=1e-5
    )


def test_many_classes_each_get_entailment_minus_contradiction(teacher, nli_logits):
    described = ["fruit", "golf judo", "rain snow"]
    logits = nli_logits([(t, f"This example is about {d}.") for t in TEXTS for d in described])
    expected = softmax((logits[:, ENTAILMENT] - logits[:, CONTRADICTION]).reshape(-1, 3))
    model = zero_shot(teacher, classes={"fruit": None, "sport": "golf judo", "rain_snow": None})
    np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-5)


def test_labels_that_do_not_say_which_is_entailment_are_asked_for(teacher, tmp_path):
    folder = shutil.copytree(teacher, tmp_path / "unnamed")
    settings = json.loads((folder / "config.json").read_text())
    settings["id2label"] = {i: f"LABEL_{i}" for i in range(3)}
    (folder / "config.json").write_text(json.dumps(settings))
    with pytest.raises(JaxstError, match="--nli-labels"):
        zero_shot(folder, template="sst2")
    expected = zero_shot(teacher, template="sst2").predict_proba(TEXTS)
    for names, order in (("LABEL_1,LABEL_0", [0, 1]), ("LABEL_0,LABEL_1", [1, 0])):
        told = zero_shot(folder, template="sst2", nli_labels=names).predict_proba(TEXTS)
        np.testing.assert_allclose(told[:, order], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"template": "sst2", "classes": ["bad", "good"]}, "--template.true_class"),
        ({"classes": [0, 1]}, "Describe them"),
        ({"classes": ["a", "b"], "head": "linear"}, "must be an entailment model"),
        ({"template": "sst2", "nli_labels": "entail,neutral"}, "Did you mean 'entailment'"),
    ],
)
def test_tasks_that_the_teacher_cannot_judge_are_refused(teacher, settings, message):
    with pytest.raises(JaxstError, match=message):
        zero_shot(teacher, **settings)


def test_gnc_needs_no_labels_and_its_model_reloads(teacher, task, tmp_path):
    classes = {"fruit": "apple pear", "sport": None, "weather": None}
    data = task["rows"] | {"labeled": None, "method": "gnc"}
    run = jaxst.train(task["config"], **data, model=teacher, classes=classes, out=tmp_path)
    mus = [summary["mu"] for summary in run.metrics["rounds"][2:]]
    np.testing.assert_allclose(np.divide(mus[:-1], mus[1:]), 2.8, 1e-5)
    assert 1 < mus[-1] <= 2.8

    trained = run.model.predict_proba(TEXTS)
    assert not np.allclose(trained, zero_shot(teacher, classes=classes).predict_proba(TEXTS))
    np.testing.assert_array_equal(jaxst.load(tmp_path).predict_proba(TEXTS), trained)
    again = zero_shot(tmp_path / "model", classes=list(classes))
    np.testing.assert_array_equal(again.predict_proba(TEXTS), trained)


@pytest.mark.parametrize("method", ["st", "gnc"])
def test_pairs_train_from_a_teacher_and_labels_together(teacher, task, method):
    def pairs(count, seed):
        names = {"fruit": "entailment", "sport": "not_entailment"}
        return [(t, "the movie", names[c]) for t, c in toy.rows(count, seed) if c in names]

    run = jaxst.train(
        task["config"],
        method=method,
        model=teacher,
        template="rte",
        labeled=pairs(30, 0),
        unlabeled=[row[:2] for row in pairs(60, 1)],
        test=pairs(90, 2),
        finetune={"steps": 40},
        optimizer={"learning_rate": 3e-3},
    )
    assert run.metrics["rounds"][0]["steps"] == 40
    assert run.metrics["rounds"][1]["chosen"] == 40
    assert run.metrics["test"]["accuracy"] > 0.7


def test_a_pair_model_gets_a_linear_head_for_other_classes(teacher, task, tmp_path):
    zero_shot(teacher, template="qqp").save(tmp_path)
    labeled = [(text, "the movie", label) for text, label in task["rows"]["labeled"]]
    run = jaxst.train(model=tmp_path, labeled=labeled, method="supervised", finetune={"steps": 0})
    assert run.model.classes == list(toy.TOPICS)


def test_a_linear_head_can_replace_the_entailment_head(teacher, task, tmp_path):
    settings = {"model": teacher, "method": "supervised", "finetune": {"steps": 0}}
    for head, labels in (
        (None, ["contradiction", "entailment", "neutral"]),
        ("linear", toy.TOPICS),
    ):
        jaxst.train(task["config"], **task["rows"], **settings, head=head, out=tmp_path / str(head))
        saved = json.loads((tmp_path / str(head) / "model" / "config.json").read_text())
        assert list(saved["id2label"].values()) == list(labels)
