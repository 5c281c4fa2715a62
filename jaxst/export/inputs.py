"""Expresses a model's prefix, template and truncation as plain patterns and a tokenizer."""

import dataclasses
import json
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from jaxst.data.templates import Prompt
from jaxst.store.saved_model import SavedModel

# They stand for the user's texts. No template holds these private-use characters.
_FIRST, _SECOND = "\U0010fffc", "\U0010fffd"


class Inputs(NamedTuple):
    """How a text becomes the graph's input.

    Attributes:
        patterns: For each input row of a text, one or two `str.format` patterns, in which `{0}`
            is the text and `{1}` the second text of a pair.
        tokenizer: A tokenizer that pads. It also truncates, unless there is a `cut`.
        adds_prefix: Whether the tokenizer adds the model's prefix. If not, the patterns hold it.
        windows: If a long text is read in windows: their `length`, the `most` of them, whether
            they `overlap`, and the numbers of fixed tokens `before` and `after` the text.
        cut: If a tokenizer would keep other tokens of a long input than jaxst does: the `length`,
            whether to keep each text's `tail`, and which texts are in the `hypothesis`.
    """

    patterns: list[list[str]]
    tokenizer: Tokenizer
    adds_prefix: bool
    windows: dict[str, int] | None = None
    cut: dict[str, Any] | None = None


def exported_inputs(saved: SavedModel) -> Inputs:
    """Moves the prefix into the tokenizer if it can, so that a caller cannot forget it."""
    wording, tokenizer = saved.spec.wording, saved.pretrained.tokenizer
    if wording.prefix and (prefixing := _with_prefix(tokenizer, wording.prefix)):
        wording, tokenizer = dataclasses.replace(wording, prefix=""), prefixing
    prompts = wording.prompts((_FIRST, _SECOND) if saved.spec.is_pair else _FIRST)

    tokenizer = Tokenizer.from_str(tokenizer.to_str())
    pad = saved.pretrained.special_tokens.get("pad_token") or str(tokenizer.id_to_token(0))
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad), pad_token=pad)
    inputs = Inputs([_patterns(p) for p in prompts], tokenizer, wording != saved.spec.wording)
    if wording.windows > 1:
        # Every family ends its input with one special token.
        fixed = len(saved.pretrained.tokenizer.encode(saved.spec.wording.prefix.rstrip()))
        windows = {"length": wording.max_length, "most": wording.windows}
        windows |= {"overlap": wording.overlap, "before": fixed - 1, "after": 1}
        tokenizer.enable_truncation(wording.max_length)  # For programs that read one window.
        return inputs._replace(windows=windows)
    strategies = {_tokenizer_strategy(prompt) for prompt in prompts}
    if wording.truncation == "head" and len(strategies) == 1 and (strategy := strategies.pop()):
        tokenizer.enable_truncation(wording.max_length, strategy=strategy)
        return inputs
    parts, spans = prompts[0]
    cut = {
        "length": wording.max_length,
        "tail": wording.truncation == "head-tail",
        "hypothesis": sorted({int(parts[s.part][s.start] == _SECOND) for s in spans if s.cut_last}),
    }
    return inputs._replace(cut=cut)


def _tokenizer_strategy(prompt: Prompt) -> str | None:
    """The tokenizer's way to truncate that equals jaxst's, if it has one.

    A tokenizer cuts the end of each string, while jaxst cuts only the user's own text.
    """
    parts, spans = prompt
    if len(spans) == 1 and spans[0].part == 0 and spans[0].stop == len(parts[0]):
        return "only_first" if len(parts) == 2 else "longest_first"
    is_plain_pair = parts == (_FIRST, _SECOND) and not any(span.cut_last for span in spans)
    return "longest_first" if is_plain_pair else None


def _patterns(prompt: Prompt) -> list[str]:
    fields = str.maketrans({"{": "{{", "}": "}}", _FIRST: "{0}", _SECOND: "{1}"})
    return [part.translate(fields) for part in prompt.parts]


def _with_prefix(tokenizer: Tokenizer, prefix: str) -> Tokenizer | None:
    """A tokenizer that inserts the prefix's tokens along with its special tokens.

    It is None where that would give other tokens than the prefix and the text together: for
    example in byte-level BPE, which joins the prefix's last space to the text's first word.
    """
    config = json.loads(tokenizer.to_str())
    template = config["post_processor"] or {}
    if template.get("type") != "TemplateProcessing" or not prefix.endswith(" "):
        return None
    own = tokenizer.encode(prefix.rstrip(), add_special_tokens=False)
    template["special_tokens"]["prefix"] = {"id": "prefix", "ids": own.ids, "tokens": own.tokens}
    for pieces in (template["single"], template["pair"]):
        text = next(i for i, piece in enumerate(pieces) if "Sequence" in piece)
        type_id = pieces[text]["Sequence"]["type_id"]
        pieces.insert(text, {"SpecialToken": {"id": "prefix", "type_id": type_id}})
    prefixing = Tokenizer.from_str(json.dumps(config))
    probes = ("The cat", " the cat", "\n7 cats", "(été)", "猫")
    alike = all(
        prefixing.encode(text).ids == tokenizer.encode(prefix + text).ids for text in probes
    )
    return prefixing if alike else None
