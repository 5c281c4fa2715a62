"""Tiny random Hugging Face checkpoints, written without torch, the network or jaxst."""

import json
import string
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WIDTH, WIDE, LAYERS, HEADS, MAX_LENGTH = 32, 64, 2, 4, 128
_LARGE_TABLES = tuple(
    f"{name}.weight"
    for name in ("word_embeddings", "tok_embeddings", "rel_embeddings", "relative_attention_bias")
)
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
_MODERNBERT = {
    "model_type": "modernbert",
    "type_vocab_size": 0,
    "local_attention": 6,
    **dict.fromkeys(("bos_token_id", "cls_token_id"), 2),
    **dict.fromkeys(("eos_token_id", "sep_token_id"), 3),
}
# The Dense modules of a sentence-transformers model: outputs, activation, and whether biased.
DENSE_MODULES = [(24, "activation.Tanh", True), (16, "linear.Identity", False)]
PROMPT = "topic: "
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
    "mpnet-nli": _ROBERTA | {"model_type": "mpnet", "type_vocab_size": 0},
    "distilbert-nli": {"model_type": "distilbert", "type_vocab_size": 0},
    # The first has the config keys of transformers 4, and the second those of transformers 5.
    "modernbert-nli": _MODERNBERT | {"global_rope_theta": 500.0, "local_rope_theta": 20.0},
    "modernbert-sentence-dense": _MODERNBERT
    | {
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 30.0},
            "full_attention": {"rope_type": "default", "rope_theta": 300.0},
        },
    },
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
    if "layer_types" in config:  # transformers needs exactly one for each layer.
        config["layer_types"] = (config["layer_types"] * layers)[:layers]
    config["vocab_size"] = _write_tokenizer(folder, words, config["pad_token_id"] == 1)
    if kind.endswith("nli"):
        config["id2label"] = dict(enumerate(NLI_LABELS))
        config["label2id"] = {label: index for index, label in enumerate(NLI_LABELS)}
    _write_json(folder / "config.json", _with_own_keys(config))

    _write_tensors(folder, _shapes(config), seed)
    if "sentence" in kind:
        _write_sentence_modules(folder, DENSE_MODULES if "dense" in kind else [], seed)
    return folder


def _with_own_keys(config):
    """Renames the keys that DistilBERT and ModernBERT do not share with BERT."""
    names = {
        "distilbert": {
            "hidden_size": "dim",
            "intermediate_size": "hidden_dim",
            "num_hidden_layers": "n_layers",
            "num_attention_heads": "n_heads",
            "hidden_dropout_prob": "dropout",
            "attention_probs_dropout_prob": "attention_dropout",
        },
        "modernbert": {
            "hidden_dropout_prob": "embedding_dropout",
            "attention_probs_dropout_prob": "attention_dropout",
        },
    }.get(config["model_type"], {})
    return {names.get(key, key): value for key, value in config.items()}


def _write_tensors(folder, shapes, seed):
    tensors = {name: _random(name, shape, seed) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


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


def _write_sentence_modules(folder, dense_modules, seed):
    kinds = ["Transformer", "Pooling", *["Dense"] * len(dense_modules), "Normalize"]
    modules = [
        {
            "idx": i,
            "name": str(i),
            "path": f"{i}_{kind}" if i else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for i, kind in enumerate(kinds)
    ]
    inputs = WIDTH
    for index, (outputs, activation, bias) in enumerate(dense_modules, 2):
        config = {"in_features": inputs, "out_features": outputs, "bias": bias}
        config["activation_function"] = f"torch.nn.modules.{activation}"
        _write_json(folder / f"{index}_Dense" / "config.json", config)
        shapes = _dense("linear", outputs, inputs)
        _write_tensors(folder / f"{index}_Dense", shapes if bias else _unbiased(shapes), seed)
        inputs = outputs
    if dense_modules:
        settings = {"prompts": {"topic": PROMPT, "other": "no: "}, "default_prompt_name": "topic"}
        _write_json(folder / "config_sentence_transformers.json", settings)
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
    if name.endswith(("LayerNorm.weight", "norm.weight")):
        return np.float32(1 + 0.1 * noise)
    if name.endswith(_LARGE_TABLES):
        return np.float32(0.5 * noise)
    return np.float32((0.02 if name.endswith("bias") else 0.1) * noise)


def _dense(name, outputs=WIDTH, *inputs):
    return {f"{name}.weight": (outputs, *(inputs or [WIDTH])), f"{name}.bias": (outputs,)}


def _unbiased(shapes):
    return {name: shape for name, shape in shapes.items() if not name.endswith("bias")}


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


def _renamed(shapes, names):
    for old, new in names.items():
        shapes = {name.replace(old, new): shape for name, shape in shapes.items()}
    return shapes


def _mpnet_shapes(config):
    names = {f"self.{role}": f"attn.{role[0]}" for role in ("query", "key", "value")}
    names |= {"attention.output.dense": "attention.attn.o", "attention.output.": "attention."}
    bias = {"encoder.relative_attention_bias.weight": (32, HEADS)}
    return _renamed(_encoder_shapes(config), names) | bias


def _distilbert_shapes(config):
    names = {f"self.{role}": f"{role[0]}_lin" for role in ("query", "key", "value")}
    names |= {
        "encoder.": "transformer.",
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
    }
    return _renamed(_encoder_shapes(config), names)


def _modernbert_shapes(config):
    shapes = {
        "embeddings.tok_embeddings": (config["vocab_size"], WIDTH),
        "embeddings.norm": (WIDTH,),
        "final_norm": (WIDTH,),
    }
    layer = {
        "attn_norm": (WIDTH,),
        "attn.Wqkv": (3 * WIDTH, WIDTH),
        "attn.Wo": (WIDTH, WIDTH),
        "mlp_norm": (WIDTH,),
        "mlp.Wi": (2 * WIDE, WIDTH),
        "mlp.Wo": (WIDTH, WIDE),
    }
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{index}.{name}": shape for name, shape in layer.items()}
    del shapes["layers.0.attn_norm"]
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _shapes(config):
    family = config["model_type"].removeprefix("xlm-").removesuffix("-v2")
    modern_pooler = {"head.dense.weight": (WIDTH, WIDTH), "head.norm.weight": (WIDTH,)}
    encoder_shapes, pooler, head = {
        "bert": (_encoder_shapes, _dense("bert.pooler.dense"), "classifier"),
        "roberta": (_encoder_shapes, _dense("classifier.dense"), "classifier.out_proj"),
        "deberta": (_encoder_shapes, _dense("pooler.dense"), "classifier"),
        "mpnet": (_mpnet_shapes, _dense("classifier.dense"), "classifier.out_proj"),
        "distilbert": (_distilbert_shapes, _dense("pre_classifier"), "classifier"),
        "modernbert": (_modernbert_shapes, modern_pooler, "classifier"),
    }[family]
    encoder = encoder_shapes(config)
    if "id2label" not in config:
        return encoder | (_dense("pooler.dense") if family == "bert" else {})
    prefix = "model" if family == "modernbert" else family
    shapes = {f"{prefix}.{name}": shape for name, shape in encoder.items()}
    return shapes | pooler | _dense(head, len(NLI_LABELS))
