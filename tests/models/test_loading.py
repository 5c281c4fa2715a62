"""Checkpoints in the forms that people save them in, and those that must be refused."""

import json

import chex
import jax
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from jaxst.errors import JaxstError
from jaxst.models import load_pretrained, with_new_head
from tests.models.support import edit_json
from tests.tiny import MAX_LENGTH, NLI_LABELS, PROMPT, WIDTH, write_checkpoint


@pytest.fixture
def bert(tmp_path):
    return write_checkpoint(tmp_path, "bert", words=["hello"])


@pytest.fixture
def sentence(tmp_path):
    return write_checkpoint(tmp_path, "sentence")


def edit_tensors(folder, edit):
    path = folder / "model.safetensors"
    save_file(edit(load_file(path)), path)


def assert_refused(folder, message):
    with pytest.raises(JaxstError, match=message):
        load_pretrained(folder)


@pytest.mark.parametrize("kind", ["bert-nli", "roberta-nli", "deberta-nli"])
def test_a_classifier_comes_with_its_head_labels_and_rates(kind, tmp_path):
    pretrained = load_pretrained(write_checkpoint(tmp_path, kind, dropout=0.25))
    arch = pretrained.architecture
    assert pretrained.labels == NLI_LABELS
    assert pretrained.params["head"]["kernel"].shape == (WIDTH, arch.num_labels)
    assert arch.max_length == MAX_LENGTH
    assert arch.hidden_dropout == arch.attention_dropout == arch.head_dropout == 0.25
    assert arch.pooler_dropout == (0.25 if kind == "roberta-nli" else 0)


def test_a_head_without_names_gets_the_default_ones(tmp_path):
    edit_json(write_checkpoint(tmp_path, "bert-nli") / "config.json", id2label=None)
    assert load_pretrained(tmp_path).labels == ("LABEL_0", "LABEL_1", "LABEL_2")


def test_an_old_masked_language_model_gives_its_encoder(bert):
    expected = load_pretrained(bert).params

    def age(tensors):
        extras = {"cls.predictions.bias": np.zeros(3), "bert.embeddings.position_ids": np.arange(3)}
        return extras | {
            "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): t
            for name, t in tensors.items()
        }

    edit_tensors(bert, age)
    pretrained = load_pretrained(bert)
    chex.assert_trees_all_equal(pretrained.params, expected)
    assert pretrained.labels is None
    assert "head" not in pretrained.params


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_shards_load_as_float32(bert, dtype):
    expected = jax.tree.map(lambda x: np.float32(x.astype(dtype)), load_pretrained(bert).params)
    tensors = load_file(bert / "model.safetensors")
    (bert / "model.safetensors").unlink()
    shards = {name: f"model-{i % 2}-of-2.safetensors" for i, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file(
            {n: t.astype(dtype) for n, t in tensors.items() if shards[n] == shard}, bert / shard
        )
    (bert / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    chex.assert_trees_all_equal(load_pretrained(bert).params, expected, strict=True)


def test_a_new_head_follows_its_key_and_adds_a_pooler_only_if_there_is_none(bert):
    whole = load_pretrained(bert)
    edit_tensors(bert, lambda tensors: {n: t for n, t in tensors.items() if "pooler" not in n})
    kept = with_new_head(whole, ["a", "b"], jax.random.key(0))
    added = with_new_head(load_pretrained(bert), ["a", "b"], jax.random.key(1))
    assert (kept.labels, kept.architecture.num_labels) == (("a", "b"), 2)
    assert "head" not in whole.params
    chex.assert_trees_all_equal(kept.params["pooler"], whole.params["pooler"])
    chex.assert_trees_all_equal_shapes_and_dtypes(added.params, kept.params)
    assert not np.allclose(added.params["head"]["kernel"], kept.params["head"]["kernel"])


BIAS = "encoder.layer.1.output.dense.bias"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: {n: t[n] for n in t if n != BIAS}, f"lacks weight {BIAS}"),
        (lambda t: t | {"encoder.adapter.bias": t[BIAS]}, "unexpected weight encoder.adapter.bias"),
        (lambda t: t | {BIAS: t[BIAS][:5]}, rf"{BIAS} has shape \(5,\)"),
        (lambda t: t | {BIAS: t[BIAS] * np.nan}, f"{BIAS} is not finite"),
    ],
)
def test_a_wrong_weight_is_named(bert, edit, message):
    edit_tensors(bert, edit)
    assert_refused(bert, message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "t5"}, "'t5' is not supported.*roberta"),
        ({"model_type": "distilbert"}, "lacks 'dim'"),
        ({"model_type": "mpnet"}, "pad_token_id=0"),
        ({"model_type": "modernbert", "mlp_bias": True}, "mlp_bias=True"),
        ({"model_type": "modernbert", "layer_types": []}, "invalid value"),
        (
            {
                "model_type": "modernbert",
                "rope_parameters": {"full_attention": {"rope_type": "yarn"}},
            },
            "rope_type='yarn'",
        ),
        ({"architectures": ["BertForTokenClassification"]}, "BertForTokenClassification"),
        ({"position_embedding_type": "alibi"}, "position_embedding_type='alibi'"),
        ({"is_decoder": True}, "is_decoder=True"),
        ({"hidden_act": "mish"}, "hidden_act='mish'"),
        ({"model_type": "deberta", "pos_att_type": ["c2p"]}, "no relative_attention"),
        ({"hidden_size": None}, "lacks 'hidden_size'"),
        ({"num_attention_heads": "four"}, "invalid value"),
        ({"num_hidden_layers": 1}, r"unexpected weight encoder\.layer\.1\..*15 more"),
    ],
)
def test_an_unsupported_config_is_named(bert, change, message):
    edit_json(bert / "config.json", **change)
    assert_refused(bert, message)


@pytest.mark.parametrize(
    "name",
    ["model.safetensors", "config.json", "tokenizer.json", "modules.json", "1_Pooling/config.json"],
)
def test_a_truncated_file_is_named(sentence, name):
    data = (sentence / name).read_bytes()
    (sentence / name).write_bytes(data[: len(data) // 2])
    assert_refused(sentence, f"{name} is missing or damaged.*again")


def test_pickled_weights_point_to_the_conversion_script(bert):
    (bert / "model.safetensors").rename(bert / "pytorch_model.bin")
    assert_refused(bert, "scripts/convert_bin.py")


def test_a_folder_that_is_no_model_says_what_to_give(tmp_path):
    write_checkpoint(tmp_path / "model", "bert")
    assert_refused(tmp_path, f"no config.json.*Give {tmp_path / 'model'}")
    assert_refused(tmp_path / "absent", "There is no folder")


def test_the_tokenizer_neither_pads_nor_truncates(bert):
    saved = Tokenizer.from_file(str(bert / "tokenizer.json"))
    saved.enable_padding(length=9)
    saved.enable_truncation(3)
    saved.save(str(bert / "tokenizer.json"))
    tokens = load_pretrained(bert).tokenizer.encode("Hello hello").tokens
    assert tokens == ["[CLS]", "hello", "hello", "[SEP]"]


def test_a_bare_vocabulary_serves_as_the_tokenizer(bert):
    expected = load_pretrained(bert).tokenizer
    (bert / "tokenizer.json").unlink()
    (bert / "tokenizer_config.json").unlink()
    assert_refused(bert, "has no tokenizer")

    vocab = expected.get_vocab()
    (bert / "vocab.txt").write_text("\n".join(sorted(vocab, key=vocab.get)))
    pretrained = load_pretrained(bert)
    ours, theirs = (t.encode("Hello you", "ok") for t in (pretrained.tokenizer, expected))
    assert (ours.ids, ours.type_ids) == (theirs.ids, theirs.type_ids)
    assert pretrained.special_tokens["pad_token"] == "[PAD]"


def test_a_tokenizer_larger_than_the_table_is_refused(bert):
    tokenizer = load_pretrained(bert).tokenizer
    tokenizer.add_tokens(["extra"])
    tokenizer.save(str(bert / "tokenizer.json"))
    assert_refused(bert, "tokens, but the model only")


@pytest.mark.parametrize(
    ("config", "pooling"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, "mean"),
        ({"pooling_mode_mean_tokens": False, "pooling_mode_cls_token": True}, "first"),
        ({"pooling_mode": "cls"}, "first"),
    ],
)
def test_pooling_follows_the_sentence_modules(sentence, config, pooling):
    (sentence / "1_Pooling/config.json").write_text(json.dumps(config))
    arch = load_pretrained(sentence).architecture
    assert (arch.pooling, arch.normalize, arch.pooler_activation) == (pooling, True, None)

    modules = json.loads((sentence / "modules.json").read_text())
    (sentence / "modules.json").write_text(json.dumps(modules[:2]))
    assert not load_pretrained(sentence).architecture.normalize


def test_lowercasing_follows_the_sentence_config(sentence):
    edit_json(sentence / "tokenizer.json", normalizer=None)
    assert load_pretrained(sentence).tokenizer.encode("A").tokens[1] == "[UNK]"
    edit_json(sentence / "sentence_bert_config.json", do_lower_case=True)
    assert load_pretrained(sentence).tokenizer.encode("A").tokens[1] == "a"


def test_other_poolings_are_refused(sentence):
    edit_json(sentence / "1_Pooling/config.json", pooling_mode_max_tokens=True)
    assert_refused(sentence, r"mean_tokens \+ max_tokens")


@pytest.fixture
def dense(tmp_path):
    return write_checkpoint(tmp_path, "modernbert-sentence-dense")


def test_the_default_prompt_is_the_prefix(dense):
    assert load_pretrained(dense).prefix == PROMPT
    edit_json(dense / "1_Pooling/config.json", include_prompt=False)
    assert_refused(dense, "include_prompt is false")
    edit_json(dense / "config_sentence_transformers.json", default_prompt_name=None)
    assert load_pretrained(dense).prefix == ""
    edit_json(dense / "config_sentence_transformers.json", default_prompt_name="lost")
    assert_refused(dense, "'lost' is not among its prompts")


@pytest.mark.parametrize(
    ("path", "kind", "prefix"),
    [
        ("e5-small-v2", "sentence", "query: "),
        ("models--intfloat--multilingual-e5-base/snapshots/c0ffee", "sentence", "query: "),
        ("multilingual-e5-large-instruct", "sentence", ""),
        ("e5-small-v2/other", "sentence", ""),
        ("phase5-small", "sentence", ""),
        ("e5-base-mnli", "bert-nli", ""),
    ],
)
def test_the_e5_family_is_known_by_its_name(path, kind, prefix, tmp_path):
    folder = write_checkpoint(tmp_path / path, kind)
    assert load_pretrained(folder).prefix == prefix
    (folder / "jaxst.json").write_text("{}")
    assert load_pretrained(folder).prefix == ""


def test_a_new_head_reads_the_last_dense_module(dense):
    pretrained = with_new_head(load_pretrained(dense), ["a", "b"], jax.random.key(0))
    assert pretrained.architecture.embedding_size == 16
    assert pretrained.params["head"]["kernel"].shape == (16, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"use_residual": True}, "use_residual is True"),
        ({"module_input_name": "token_embeddings"}, "module_input_name"),
        ({"activation_function": "torch.nn.modules.activation.Mish"}, "Mish is not supported"),
        ({"out_features": 8}, "projection_0.weight has shape"),
        ({"bias": False}, "unexpected weight projection_0.bias"),
    ],
)
def test_a_dense_module_that_would_be_misread_is_refused(dense, change, message):
    edit_json(dense / "2_Dense/config.json", **change)
    assert_refused(dense, message)


def test_other_modules_and_orders_are_refused(dense):
    modules = json.loads((dense / "modules.json").read_text())
    lstm = {"path": "5_LSTM", "type": "sentence_transformers.models.LSTM"}
    for changed in ([*modules, lstm], [*modules[:3], modules[4], modules[3]]):
        (dense / "modules.json").write_text(json.dumps(changed))
        assert_refused(dense, "the modules Transformer, Pooling, Dense, .* is not supported")


@pytest.mark.parametrize(
    ("kind", "top", "pretraining_head"),
    [
        ("distilbert-nli", ("pre_classifier", "classifier"), "vocab_projector.bias"),
        ("modernbert-nli", ("head", "classifier"), "decoder.bias"),
        ("mpnet-nli", ("classifier",), "lm_head.bias"),
    ],
)
def test_a_masked_language_model_gets_the_top_of_its_familys_classifier(
    kind, top, pretraining_head, tmp_path
):
    whole = load_pretrained(write_checkpoint(tmp_path, kind))
    extra = {pretraining_head: np.zeros(3)}
    edit_tensors(tmp_path, lambda t: {n: t[n] for n in t if not n.startswith(top)} | extra)
    fitted = with_new_head(load_pretrained(tmp_path), NLI_LABELS, jax.random.key(0))
    chex.assert_trees_all_equal_shapes_and_dtypes(fitted.params, whole.params)
