"""Tiny random Hugging Face checkpoints, written without torch, the network or jaxst."""

import json
import string
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WIDTH, WIDE, LAYERS, HEADS, MAX_LENGTH = 32, 64, 2, 4, 128
NLI_LABELS = ("contradiction", "entailment", "neutral")

_ROBERTA = {
    "model_type": "roberta",
    "type_vocab_size": 1,
    "pad_token_id": 1,
    "max_position_embeddings": MAX_LENGTH + 2,
    "layer_norm_eps": 1e-5,
}
_DEBERTA = {
    "model_type": "deberta",
    "type_vocab_size": 0,
    "layer_norm_eps": 1e-7,
    "relative_attention": True,
    "position_biased_input": False,
    "pos_att_type": ["p2c", "c2p"],
    "pooler_hidden_size": WIDTH,
}
_DEBERTA_V2 = _DEBERTA | {"model_type": "deberta-v2"}
KINDS = {
    "sentence": {},
    "bert": {},
    "bert-nli": {},
    "roberta-nli": _ROBERTA,
    "xlm-roberta-nli": _ROBERTA | {"model_type": "xlm-roberta", "hidden_act": "gelu_new"},
    "deberta-nli": _DEBERTA_V2
    | {"position_buckets": 8, "share_att_key": True, "norm_rel_ebd": "layer_norm"},
    "deberta-conv-nli": _DEBERTA_V2
    | {
        "conv_kernel_size": 3,
        "conv_act": "gelu",
        "max_relative_positions": 6,
        "position_biased_input": True,
        "type_vocab_size": 2,
    },
    "deberta-v1-nli": _DEBERTA | {"max_relative_positions": 6},
}


def write_checkpoint(folder, kind, *, words=(), seed=0, dropout=0.1, layers=LAYERS):
    """Writes a model of one of `KINDS` and returns its folder.

    Each of `words` is one token, in lower case. Any other ASCII word is spelt out in letters.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "model_type": "bert",
        "hidden_size": WIDTH,
        "intermediate_size": WIDE,
        "num_hidden_layers": layers,
        "num_attention_heads": HEADS,
        "max_position_embeddings": MAX_LENGTH,
        "type_vocab_size": 2,
        "pad_token_id": 0,
        "hidden_dropout_prob": dropout,
        "attention_probs_dropout_prob": dropout,
    } | KINDS[kind]
    config["vocab_size"] = _write_tokenizer(folder, words, "roberta" in kind)
    if kind.endswith("nli"):
        config["id2label"] = dict(enumerate(NLI_LABELS))
        config["label2id"] = {label: index for index, label in enumerate(NLI_LABELS)}
    _write_json(folder / "config.json", config)

    tensors = {name: _random(name, shape, seed) for name, shape in _shapes(config).items()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    if kind == "sentence":
        _write_sentence_modules(folder)
    return folder


def _write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def _write_tokenizer(folder, words, roberta):
    if roberta:
        special = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
    else:
        special = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
    letters = string.ascii_lowercase + string.digits
    pieces = [*special.values(), *letters, *string.punctuation, *(f"##{c}" for c in letters)]
    pieces += [word.lower() for word in words]
    vocab = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}

    tokenizer = Tokenizer(models.WordPiece(vocab, unk_token=special["unk"]))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(list(special.values()))
    cls, sep = special["cls"], special["sep"]
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{cls} $A {sep}",
        pair=f"{cls} $A {sep} " + (f"{sep} $B:0 {sep}" if roberta else f"$B:1 {sep}:1"),
        special_tokens=[(cls, vocab[cls]), (sep, vocab[sep])],
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    _write_json(
        folder / "tokenizer_config.json",
        {f"{role}_token": token for role, token in special.items()}
        | {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": MAX_LENGTH,
            "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
        },
    )
    return len(vocab)


def _write_sentence_modules(folder):
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(paths.items())
    ]
    _write_json(folder / "modules.json", modules)
    _write_json(folder / "sentence_bert_config.json", {"max_seq_length": MAX_LENGTH})
    _write_json(
        folder / "1_Pooling" / "config.json",
        {"word_embedding_dimension": WIDTH, "pooling_mode_mean_tokens": True},
    )


def _random(name, shape, seed):
    """Random values, scaled so that every weight affects the output but words still dominate."""
    # RandomState's stream is frozen, so the committed reference outputs outlive NumPy releases.
    noise = np.random.RandomState([seed, zlib.crc32(name.encode())]).standard_normal(shape)
    if name.endswith("LayerNorm.weight"):
        return np.float32(1 + 0.1 * noise)
    if name.endswith(("word_embeddings.weight", "rel_embeddings.weight")):
        return np.float32(0.5 * noise)
    return np.float32((0.02 if name.endswith("bias") else 0.1) * noise)


def _dense(name, outputs=WIDTH, *inputs):
    return {f"{name}.weight": (outputs, *(inputs or [WIDTH])), f"{name}.bias": (outputs,)}


def _norm(name):
    return {f"{name}.LayerNorm.weight": (WIDTH,), f"{name}.LayerNorm.bias": (WIDTH,)}


def _attention_shapes(config, name):
    if config["model_type"] == "deberta":
        return _dense(f"{name}.pos_q_proj") | {
            f"{name}.in_proj.weight": (3 * WIDTH, WIDTH),
            f"{name}.pos_proj.weight": (WIDTH, WIDTH),
            f"{name}.q_bias": (WIDTH,),
            f"{name}.v_bias": (WIDTH,),
        }
    roles = ["query", "key", "value"]
    if config["model_type"] == "deberta-v2":
        roles += [] if config.get("share_att_key") else ["pos_key", "pos_query"]
        roles = [f"{role}_proj" for role in roles]
    return {key: shape for role in roles for key, shape in _dense(f"{name}.{role}").items()}


def _encoder_shapes(config):
    absolute = config.get("position_biased_input", True)
    span = config.get("position_buckets") or config.get("max_relative_positions", 0)
    tables = {
        "embeddings.word_embeddings": config["vocab_size"],
        "embeddings.position_embeddings": config["max_position_embeddings"] * absolute,
        "embeddings.token_type_embeddings": config["type_vocab_size"],
        "encoder.rel_embeddings": 2 * span,
    }
    shapes = {f"{name}.weight": (rows, WIDTH) for name, rows in tables.items() if rows}
    shapes |= _norm("embeddings")
    if "norm_rel_ebd" in config:
        shapes |= _norm("encoder")
    if size := config.get("conv_kernel_size"):
        shapes |= _dense("encoder.conv.conv", WIDTH, WIDTH, size) | _norm("encoder.conv")
    for index in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{index}"
        shapes |= _attention_shapes(config, f"{layer}.attention.self")
        shapes |= _dense(f"{layer}.attention.output.dense") | _norm(f"{layer}.attention.output")
        shapes |= _dense(f"{layer}.intermediate.dense", WIDE)
        shapes |= _dense(f"{layer}.output.dense", WIDTH, WIDE) | _norm(f"{layer}.output")
    return shapes


def _shapes(config):
    encoder = _encoder_shapes(config)
    if "id2label" not in config:
        return encoder | _dense("pooler.dense")
    prefix = config["model_type"].removeprefix("xlm-").removesuffix("-v2")
    pooler, head = {
        "bert": ("bert.pooler.dense", "classifier"),
        "roberta": ("classifier.dense", "classifier.out_proj"),
        "deberta": ("pooler.dense", "classifier"),
    }[prefix]
    shapes = {f"{prefix}.{name}": shape for name, shape in encoder.items()}
    return shapes | _dense(pooler) | _dense(head, len(NLI_LABELS))
