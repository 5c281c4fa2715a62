"""Pretraining on suppositions, and how later runs word their tasks for such a model."""

import dataclasses

import numpy as np
import pytest

import jaxst
from jaxst import JaxstError, config
from jaxst.data.templates import prompts
from jaxst.models import load_pretrained
from jaxst.runs.pipeline import dry_run
from jaxst.store.saved_model import read_spec
from tests import tiny, toy

NAMES = {"fruit": "entailment", "sport": "contradiction", "weather": "neutral"}
WORDS = [*toy.WORDS, "entailed", "by", "not", "true", "when"]
PAIRS = [(" ".join(text.split()[:3]), "good", NAMES[c]) for text, c in toy.rows(90, 0, topical=40)]
UNSEEN = [(" ".join(reversed(a.split())), b, c) for a, b, c in PAIRS]
UNSEEN = [row for row in UNSEEN if row not in PAIRS]


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nli")
    return {
        "method": "suppositions",
        "model": str(tiny.write_checkpoint(folder / "model", "bert-nli", words=WORDS, layers=1)),
        "labeled": toy.write_csv(folder / "nli.csv", PAIRS, ["premise", "hypothesis", "label"]),
        "log": {"progress": False},
    }


@pytest.fixture(scope="module")
def pretrained(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    longer = {"finetune.steps": 1000, "optimizer.learning_rate": 3e-3}
    return folder, jaxst.train(settings, test=UNSEEN, out=folder, **longer)


def examples(settings, changes):
    setup = dry_run(settings, changes)
    corpus, labels, _ = setup.job.labeled
    decode = setup.pretrained.tokenizer.decode
    texts = [decode(corpus.tokens(row)[0].tolist()) for row in range(len(corpus))]
    return list(zip(texts, (setup.spec.classes[label] for label in labels), strict=True))


def test_the_negated_form_swaps_entailment_and_contradiction_and_keeps_neutral(settings):
    (fruit, *_), (sport, *_), (weather, *_) = PAIRS[:3]
    both = examples(settings, {})
    assert both[:6] == [
        (f"good is entailed by {fruit}", "entailment"),
        (f"good is not true when {fruit} is true", "contradiction"),
        (f"good is entailed by {sport}", "contradiction"),
        (f"good is not true when {sport} is true", "entailment"),
        (f"good is entailed by {weather}", "neutral"),
        (f"good is not true when {weather} is true", "neutral"),
    ]
    assert examples(settings, {"suppositions.negated": False}) == both[::2]


def test_truncation_spares_the_words_of_both_forms(settings):
    first = PAIRS[0][0].split()[0]
    assert [text for text, _ in examples(settings, {"data.max_length": 10})[:2]] == [
        f"good is entailed by {PAIRS[0][0]}",
        f"good is not true when {first} is true",
    ]


def test_the_model_learns_both_forms(pretrained):
    folder, run = pretrained
    assert run.metrics["test"]["accuracy"] > 0.9
    negated = {"supposition": "{text_b} is not true when {text_a} is true", "true_class": "no"}
    judge = jaxst.train(
        method="zero-shot", model=folder / "model", template=negated, classes=["no", "yes"]
    ).model
    pairs = [(a, b, "yes" if c == "entailment" else "no") for a, b, c in PAIRS if c != "neutral"]
    assert judge.evaluate(pairs)["accuracy"] > 0.9


def test_the_model_reloads_and_its_own_config_reopens_the_run(pretrained):
    folder, run = pretrained
    pairs = [row[:2] for row in PAIRS[:5]]
    expected = run.model.predict_proba(pairs)
    np.testing.assert_array_equal(jaxst.load(folder).predict_proba(pairs), expected)
    assert jaxst.train(folder / "config.yaml", test=UNSEEN).metrics == run.metrics
    again = jaxst.train(
        method="supervised", model=folder / "model", labeled=PAIRS, finetune={"steps": 0}
    )
    np.testing.assert_allclose(again.model.predict_proba(pairs), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("task", "inputs"),
    [
        ({"template": "sst2"}, [("The movie is good is entailed by the comment X",)]),
        ({"template": {"name": "sst2", "form": "pair"}}, [("X", "The movie is good.")]),
        (
            {"template": {"name": "sst2", "hypothesis": "It is fun."}},
            [("It is fun is entailed by X",)],
        ),
        (
            {"classes": {"a": "golf", "b": "It rains."}},
            [("This example is about golf is entailed by X",), ("It rains is entailed by X",)],
        ),
    ],
)
def test_a_later_task_is_worded_as_one_string(pretrained, tmp_path, task, inputs):
    jaxst.train(method="zero-shot", model=pretrained[0] / "model", out=tmp_path, **task)
    wording = read_spec(tmp_path / "model").wording
    assert [p.parts for p in prompts("X", wording.template, wording.descriptions)] == inputs


def test_gnc_starts_from_it_as_from_any_teacher(pretrained, settings, task_files):
    later = {"method": "gnc", "model": str(pretrained[0] / "model")}
    later["unlabeled"] = task_files["unlabeled"]
    setup = dry_run(later, {"template": "sst2"})
    assert (setup.spec.wording.template.form, setup.continues) == ("supposition", False)
    order = pretrained[1].model.classes
    expected = order.index("entailment"), order.index("contradiction"), 1
    assert dataclasses.astuple(setup.spec.entailment) == expected
    with pytest.raises(JaxstError, match="There are no classes"):
        dry_run(later)


def test_rows_that_it_may_have_seen_are_not_held_out(pretrained, settings, tmp_path):
    model = str(pretrained[0] / "model")
    jaxst.train(settings, method="supervised", model=model, finetune={"steps": 0}, out=tmp_path)
    pool = toy.write_csv(tmp_path / "pool.csv", [row[:2] for row in PAIRS], ["text_a", "text_b"])
    for start, continues in ((model, False), (str(tmp_path / "model"), True)):
        later = {"method": "auto", "model": start, "unlabeled": pool}
        setup = dry_run(settings, later)
        assert (setup.job.fold_count, setup.continues) == (1, continues)


def test_a_runs_config_and_its_model_take_later_changes_to_the_template(pretrained, tmp_path):
    def asked(*layers):
        run = jaxst.train(config.as_dict(config.parse(*layers, {"out": None})))
        wording = run.model._predictor.spec.wording
        return prompts("X", wording.template, wording.descriptions)[0].parts

    usual = {"method": "zero-shot", "template": "sst2"}
    jaxst.train(usual, model=pretrained[0] / "model", out=tmp_path)
    reworded = asked(tmp_path / "config.yaml", {"template.hypothesis": "It is fun."})
    assert reworded == ("It is fun is entailed by X",)
    as_pairs = {"method": "zero-shot", "model": tmp_path / "model", "template.form": "pair"}
    assert asked(as_pairs) == ("X", "The movie is good.")


def test_the_checkpoints_head_is_kept_for_rows_without_neutral(settings, tmp_path):
    rows = [row for row in PAIRS if row[2] != "neutral"]
    file = toy.write_csv(tmp_path / "two.csv", rows, ["premise", "hypothesis", "label"])
    setup = dry_run(settings, {"labeled": file})
    usual = load_pretrained(settings["model"]).params["head"]["kernel"]
    np.testing.assert_array_equal(setup.pretrained.params["head"]["kernel"], usual)


def test_a_trained_nli_head_keeps_the_encoders_rate_and_sees_each_form_once(settings):
    resolved = dry_run(settings, {"finetune.batch_size": 2}).config
    assert resolved.optimizer.head_learning_rate == resolved.optimizer.learning_rate
    assert resolved.finetune.steps == len(PAIRS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labeled": [(a, c) for a, _, c in PAIRS]}, "a premise and a hypothesis"),
        ({"labeled": [("a", "b", "entailment"), ("c", "d", "maybe")]}, "has the label 'maybe'"),
        ({"classes": "entailment,other"}, "entailment and contradiction"),
        ({"template": "rte"}, "its own wording"),
        ({"finetune": {"folds": 2}}, "finetune.folds"),
    ],
)
def test_what_cannot_be_pretrained_on_is_refused(settings, change, message):
    with pytest.raises(JaxstError, match=message):
        jaxst.train(settings, **change)
