"""Reads and writes a checkpoint's tokenizer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from jaxst.errors import JaxstError
from jaxst.models.files import damaged, read_json, write_json
from jaxst.models.hub import VOCABULARIES

# The usual spellings of each special token, for checkpoints whose files do not name it.
_USUAL_TOKENS = {
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "mask_token": ("[MASK]", "<mask>"),
}


def read_tokenizer(folder: Path) -> Tokenizer:
    """The folder's tokenizer, with neither padding nor truncation."""
    path = folder / "tokenizer.json"
    if not any((folder / name).exists() for name in [path.name, *VOCABULARIES]):
        raise JaxstError(f"{folder} has no tokenizer. Copy the model's tokenizer.json into it.")
    try:
        tokenizer = Tokenizer.from_file(str(path)) if path.exists() else _from_vocabulary(folder)
    except Exception as error:  # The tokenizers library raises nothing narrower.
        raise damaged(path, error) from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _from_vocabulary(folder: Path) -> Tokenizer:
    from transformers import AutoTokenizer  # Imported here because it takes seconds.

    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer


def read_special_tokens(folder: Path, tokenizer: Tokenizer) -> dict[str, str]:
    """The tokens that play the roles `pad_token`, `mask_token` and so on."""
    declared: dict[str, Any] = {}
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        declared |= read_json(folder / name, optional=True)
    special = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    roles = {}
    for role, usual in _USUAL_TOKENS.items():
        token = declared.get(role)
        token = token.get("content") if isinstance(token, dict) else token
        if found := [candidate for candidate in (token, *usual) if candidate in special]:
            roles[role] = found[0]
    return roles


def write_tokenizer(
    folder: Path,
    tokenizer: Tokenizer,
    special_tokens: Mapping[str, str],
    max_length: int,
    has_types: bool,
) -> None:
    """Writes the tokenizer under a generic class name, so that transformers loads it unchanged."""
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": max_length,
        "model_input_names": ["input_ids", *["token_type_ids"] * has_types, "attention_mask"],
    }
    write_json(folder / "tokenizer_config.json", config | dict(special_tokens))
