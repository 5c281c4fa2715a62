"""Saving. scripts/check_export.py does the part that needs torch."""

import dataclasses
import json

import chex
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from jaxst.models import load_pretrained, save_pretrained
from tests.models.support import classifier
from tests.tiny import KINDS, MAX_LENGTH, write_checkpoint


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_trained_model_comes_back_whole(kind, tmp_path):
    params = jax.tree.map(lambda x: jax.device_put(x + 1), classifier(kind).params)
    trained = dataclasses.replace(classifier(kind), params=params, labels=("zèbre", "10", "9"))
    save_pretrained(trained, tmp_path / "new" / "model")
    loaded = load_pretrained(tmp_path / "new" / "model")
    chex.assert_trees_all_equal(loaded.params, jax.device_get(params))
    assert (loaded.architecture, loaded.labels) == (trained.architecture, trained.labels)
    assert loaded.tokenizer.to_str() == trained.tokenizer.to_str()
    assert (loaded.special_tokens, loaded.prefix) == (trained.special_tokens, trained.prefix)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.endswith("nli")])
def test_tensors_are_saved_as_pytorch_names_and_lays_them_out(kind, tmp_path):
    source = write_checkpoint(tmp_path / "source", kind)
    save_pretrained(load_pretrained(source), tmp_path)
    saved, original = (load_file(folder / "model.safetensors") for folder in (tmp_path, source))
    chex.assert_trees_all_equal(saved, original)
    assert read(tmp_path / "config.json")["architectures"][0].endswith("SequenceClassification")


def test_a_sentence_models_head_is_its_last_module(tmp_path):
    save_pretrained(classifier("sentence"), tmp_path)
    paths = [module["path"] for module in read(tmp_path / "modules.json")]
    assert paths == ["", "1_Pooling", "2_Normalize", "3_Dense"]
    assert "pooler.dense.weight" in load_file(tmp_path / "model.safetensors")
    kernel = load_file(tmp_path / "3_Dense" / "model.safetensors")["linear.weight"].T
    np.testing.assert_array_equal(kernel, classifier("sentence").params["head"]["kernel"])


@pytest.mark.parametrize(("asked", "limit"), [(None, MAX_LENGTH), (20, 20), (9999, MAX_LENGTH)])
def test_max_length_is_recorded_for_other_libraries(asked, limit, tmp_path):
    save_pretrained(classifier("sentence"), tmp_path, max_length=asked)
    assert read(tmp_path / "tokenizer_config.json")["model_max_length"] == limit
    assert read(tmp_path / "sentence_bert_config.json")["max_seq_length"] == limit
    assert load_pretrained(tmp_path).architecture.max_length == MAX_LENGTH


def test_saving_over_another_kind_of_model_replaces_it(tmp_path):
    for kind in ("sentence", "bert-nli"):
        save_pretrained(classifier(kind), tmp_path)
        assert load_pretrained(tmp_path).architecture == classifier(kind).architecture
