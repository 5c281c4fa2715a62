"""Random models and made-up rows, for checks and benchmarks that download nothing."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from jaxst.models.families import FAMILIES, read_architecture
from jaxst.models.files import write_json, write_tensors
from jaxst.models.sentence import write_modules
from jaxst.models.tokenizer import write_tokenizer

CLASSES = 4
_WORDS, _WORDS_PER_CLASS, _TOPICAL_SHARE = 1000, 5, 0.4
_SPECIAL = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}

ROBERTA_BASE: dict[str, Any] = {
    "model_type": "roberta",
    "vocab_size": 50265,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "max_position_embeddings": 514,
    "type_vocab_size": 1,
    "pad_token_id": 1,
    "layer_norm_eps": 1e-5,
}
# Its heads are as wide as RoBERTa's, so that it runs the same attention kernels.
SMALL = ROBERTA_BASE | {
    "vocab_size": 1024,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def write_model(folder: Path, config: Mapping[str, Any], sentence: bool = False) -> Path:
    """Writes a checkpoint with random weights. `sentence` gives it mean pooling."""
    architecture, rng = read_architecture(config), np.random.default_rng(0)
    write_json(folder / "config.json", config)
    write_tokenizer(folder, _tokenizer(), _SPECIAL, architecture.max_length, has_types=False)

    def random(path: str, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) * shape[-1] ** -0.5 + path.endswith("scale")

    weights = FAMILIES[architecture.family].encoder_weights(architecture)
    write_tensors(folder, {w.name: random(w.path, w.shape) for w in weights})
    if sentence:
        pooled = dataclasses.replace(architecture, pooling="mean", normalize=True)
        write_modules(folder, pooled, {})
    return folder


def rows(count: int, seed: int, words: int = 50) -> list[tuple[str, str]]:
    """(text, label) pairs, in which a class shows in words of its own. A word is one token.

    The lengths are log-normal around `words`. The default is close to AG News.
    """
    rng = np.random.default_rng(seed)
    lengths = np.clip(rng.lognormal(np.log(words), 0.3, count).astype(int), 1, 126)
    labels = np.arange(count) % CLASSES
    total = lengths.sum()
    topical = np.repeat(labels, lengths) * _WORDS_PER_CLASS + rng.choice(_WORDS_PER_CLASS, total)
    numbers = np.where(rng.random(total) < _TOPICAL_SHARE, topical, rng.choice(_WORDS, total))
    texts = np.split(np.array(_vocabulary(), object)[numbers], np.cumsum(lengths)[:-1])
    return [(" ".join(text), f"class {label}") for text, label in zip(texts, labels, strict=True)]


def write_split(folder: Path, pool: int, words: int = 50) -> dict[str, Path]:
    """Writes ten labeled rows a class and a pool, and returns the settings that name them."""
    records = {
        "labeled": [{"text": text, "label": label} for text, label in rows(10 * CLASSES, 0, words)],
        "unlabeled": [{"text": text} for text, _ in rows(pool, 1, words)],
    }
    folder.mkdir(parents=True, exist_ok=True)
    files = {role: folder / f"{role}.jsonl" for role in records}
    for role, file in files.items():
        file.write_text("".join(json.dumps(record) + "\n" for record in records[role]))
    return files


def _vocabulary() -> list[str]:
    return [f"w{number}" for number in range(_WORDS)]


def _tokenizer() -> Tokenizer:
    ids = {token: i for i, token in enumerate([*_SPECIAL.values(), *_vocabulary()])}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(list(_SPECIAL.values()))
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[(token, ids[token]) for token in ("<s>", "</s>")]
    )
    return tokenizer
