"""Tokenizes texts once, and keeps the token ids in memory-mapped files."""

import dataclasses
import itertools
import mmap
from collections.abc import Iterable, Sequence
from tempfile import TemporaryFile
from typing import IO, Literal

import numpy as np
from tokenizers import Encoding, Tokenizer

from jaxst.data.spooling import temporary_space
from jaxst.data.templates import Prompt, Template, Text, prompts
from jaxst.errors import JaxstError

Truncation = Literal["head", "head-tail"]

_PROMPTS_PER_CHUNK = 1024
# An upper bound on a token's length, used to drop the middle of a huge text before tokenizing.
_CHARACTERS_PER_TOKEN = 64


@dataclasses.dataclass(frozen=True)
class Wording:
    """How a row becomes model input, apart from the tokenizer: its template and truncation.

    With several `windows`, a text is read in that many evenly spaced spans of `max_length` tokens.
    """

    max_length: int
    truncation: Truncation = "head"
    template: Template | None = None
    descriptions: tuple[str, ...] = ()
    prefix: str = ""
    windows: int = 1

    @property
    def views(self) -> int:
        """The model inputs per row: its windows, or one per class if the template has {label}."""
        names_label = self.template and self.template.names_label
        return len(self.descriptions) if names_label else self.windows

    @property
    def reach(self) -> int:
        """How many characters at each end of a huge text are tokenized."""
        return _CHARACTERS_PER_TOKEN * self.max_length * self.windows

    def prompts(self, text: Text) -> list[Prompt]:
        """The model inputs for one row, each with the prefix before its first string."""
        return [
            p.after(self.prefix) for p in prompts(text, self.template, self.descriptions)
        ] * self.windows


class Corpus:
    """Tokenized rows. Only `lengths`, the length of each row's longest input, is in memory.

    Attributes:
        views: The number of model inputs per row.
        truncated: The number of rows that were cut to the maximum length.
    """

    def __init__(
        self, ids: np.ndarray, types: np.ndarray, offsets: np.ndarray, views: int, truncated: int
    ) -> None:
        """Input `i`, which is `row * views + view`, has the tokens `offsets[i]:offsets[i + 1]`."""
        self._ids, self._types, self._offsets = ids, types, offsets
        self.views, self.truncated = views, truncated
        self.lengths: np.ndarray = np.diff(offsets).reshape(-1, views).max(axis=1).astype(np.int32)

    def __len__(self) -> int:
        return len(self.lengths)

    def tokens(self, row: int, view: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The token ids and type ids of one view of one row."""
        return self.gather(np.array([row * self.views + view]))[:2]

    def gather(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The tokens of `inputs`, each numbered `row * views + view`, one input after another.

        Returns:
            Each token's id, type id and position within its input, and each input's length.
        """
        starts = self._offsets[inputs]
        sizes = self._offsets[inputs + 1] - starts
        positions = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        places = np.repeat(starts, sizes) + positions
        return self._ids[places], self._types[places], positions, sizes


def tokenize(texts: Iterable[Text], tokenizer: Tokenizer, wording: Wording) -> Corpus:
    return tokenize_each(zip(texts, itertools.repeat(wording)), tokenizer, wording.views)


def tokenize_in_memory(texts: Sequence[Text], tokenizer: Tokenizer, wording: Wording) -> Corpus:
    """Like `tokenize`, for a few texts. It needs no file, so a read-only service can call it."""
    ids, types, cut = _tokenize_chunk([(text, wording) for text in texts], tokenizer, wording.views)
    return Corpus(
        np.fromiter(itertools.chain(*ids), np.int32),
        np.fromiter(itertools.chain(*types), np.int8),
        np.cumsum([0, *map(len, ids)]),
        wording.views,
        cut,
    )


def tokenize_each(
    worded: Iterable[tuple[Text, Wording]], tokenizer: Tokenizer, views: int = 1
) -> Corpus:
    """Tokenizes each text with its own `Wording`, a chunk at a time to bound memory."""
    remaining, truncated = iter(worded), 0
    rows_per_chunk = max(1, _PROMPTS_PER_CHUNK // views)
    with (
        temporary_space(),
        TemporaryFile() as ids,
        TemporaryFile() as types,
        TemporaryFile() as offsets,
    ):
        offsets.write(np.zeros(1, np.int64).data)
        while rows := list(itertools.islice(remaining, rows_per_chunk)):
            new_ids, new_types, cut = _tokenize_chunk(rows, tokenizer, views)
            # A type id is one byte, so that file's size is the number of tokens so far.
            offsets.write((types.tell() + np.cumsum([*map(len, new_ids)], dtype=np.int64)).data)
            ids.write(np.fromiter(itertools.chain(*new_ids), np.int32).data)
            types.write(np.fromiter(itertools.chain(*new_types), np.int8).data)
            truncated += cut
        arrays = _mapped(ids, np.int32), _mapped(types, np.int8), _mapped(offsets, np.int64)
    return Corpus(*arrays, views, truncated)


def _mapped(file: IO[bytes], dtype: type[np.integer]) -> np.ndarray:
    """The file's contents, which stay readable after it is closed. No empty file can be mapped."""
    file.flush()
    return np.frombuffer(
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b"", dtype
    )


def _tokenize_chunk(
    rows: Sequence[tuple[Text, Wording]], tokenizer: Tokenizer, views: int
) -> tuple[list[list[int]], list[list[int]], int]:
    inputs = [
        prompt for text, wording in rows for prompt in wording.prompts(ends_of(text, wording))
    ]
    encodings = tokenizer.encode_batch([p.parts if p.parts[1:] else p.parts[0] for p in inputs])
    ids, types, cut = [], [], set()
    for place, (prompt, encoding) in enumerate(zip(inputs, encodings, strict=True)):
        _, wording = rows[place // views]
        ids.append(encoding.ids)
        types.append(encoding.type_ids)
        if len(encoding) > wording.max_length:
            keep, is_cut = _tokens_to_keep(prompt, encoding, wording, place % wording.windows)
            ids[-1] = list(itertools.compress(ids[-1], keep))
            types[-1] = list(itertools.compress(types[-1], keep))
            cut |= {place // views} if is_cut else set()
    return ids, types, len(cut)


def ends_of(text: Text, wording: Wording) -> Text:
    """Drops the middle of a huge text, which the model would not read."""
    reach = wording.reach

    def ends(part: str) -> str:
        return part if len(part) <= 2 * reach else f"{part[:reach]} {part[-reach:]}"

    return ends(text) if isinstance(text, str) else (ends(text[0]), ends(text[1]))


def _tokens_to_keep(
    prompt: Prompt, encoding: Encoding, wording: Wording, window: int
) -> tuple[np.ndarray, bool]:
    """A mask that truncates the user's text and keeps all of the template's own tokens.

    The second result says whether some tokens are in none of the windows.
    """
    part = np.array([-1 if i is None else i for i in encoding.sequence_ids])
    # Locate a token by its end, because its start may include the space before the user's text.
    end = np.array([stop for _, stop in encoding.offsets])
    owned = [
        np.flatnonzero((part == span.part) & (end > span.start) & (end <= span.stop))
        for span in prompt.spans
    ]
    room = wording.max_length - (len(encoding) - sum(map(len, owned)))
    if room < len(owned):
        raise JaxstError(
            f"The template or prefix leaves no room for the text in {wording.max_length} tokens. "
            "Raise --max-length, or shorten the template, the prefix or the class descriptions."
        )
    quotas = _quotas([len(o) for o in owned], [span.cut_last for span in prompt.spans], room)
    keep = np.ones(len(encoding), bool)
    if wording.windows > 1:
        [tokens] = owned
        start = (len(tokens) - room) * window // (wording.windows - 1)
        keep[tokens[:start]] = keep[tokens[start + room :]] = False
        return keep, len(tokens) > room * wording.windows
    for tokens, quota in zip(owned, quotas, strict=True):
        tail = quota // 2 if wording.truncation == "head-tail" else 0
        keep[tokens[quota - tail : len(tokens) - tail]] = False
    return keep, True


def _quotas(sizes: Sequence[int], cut_last: Sequence[bool], room: int) -> list[int]:
    """Divides `room` tokens evenly among texts of these `sizes`.

    A hypothesis is served first, but leaves each premise up to an eighth of the room.
    """
    quotas = [0] * len(sizes)
    order = sorted(range(len(sizes)), key=lambda i: (not cut_last[i], sizes[i]))
    for served, i in enumerate(order):
        waiting = order[served + 1 :]
        if cut_last[i] and not any(cut_last[j] for j in waiting):
            share = room - sum(min(sizes[j], max(1, room // 8)) for j in waiting)
        else:
            share = room // (1 + len(waiting))
        quotas[i] = min(sizes[i], share)
        room -= quotas[i]
    return quotas
