"""Tokenizes texts once, and keeps the token ids in memory-mapped files."""

import dataclasses
import itertools
import mmap
from collections.abc import Iterable, Sequence
from tempfile import TemporaryFile
from typing import IO, Literal, NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from jaxst.data import windows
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

    A text of over `max_length` tokens is read in up to that many `windows`. With `overlap`, it
    takes them all at full length, and else as few and as short ones as hold it.
    """

    max_length: int
    truncation: Truncation = "head"
    template: Template | None = None
    descriptions: tuple[str, ...] = ()
    prefix: str = ""
    windows: int = 1
    overlap: bool = True

    @property
    def views(self) -> int:
        """The model inputs per window: one, or one per class if the template has {label}."""
        names_label = self.template and self.template.names_label
        return len(self.descriptions) if names_label else 1

    @property
    def most_tokens(self) -> int:
        return self.max_length * self.windows

    @property
    def reach(self) -> int:
        """How many characters at each end of a huge text are tokenized."""
        return _CHARACTERS_PER_TOKEN * self.most_tokens

    def prompts(self, text: Text) -> list[Prompt]:
        """The model inputs for one row, each with the prefix before its first string."""
        return [p.after(self.prefix) for p in prompts(text, self.template, self.descriptions)]


class Corpus:
    """Tokenized rows. Only a few numbers for each row are in memory.

    Attributes:
        views: The number of model inputs per window.
        windows: [rows], how many windows each row has. They are equally long.
        lengths: [rows], the length of each row's longest input.
        truncated: The number of rows of which some tokens are not read.
    """

    def __init__(
        self,
        ids: np.ndarray,
        types: np.ndarray,
        offsets: np.ndarray,
        views: int,
        truncated: int,
        windows: np.ndarray | None = None,
    ) -> None:
        """Input `i` has the tokens `offsets[i]:offsets[i + 1]`. By default a row has one window."""
        self._ids, self._types, self._offsets = ids, types, offsets
        self.views, self.truncated = views, truncated
        lengths = np.diff(offsets).reshape(-1, views).max(axis=1).astype(np.int32)
        self.windows: np.ndarray = np.ones_like(lengths) if windows is None else windows
        self._first_windows = np.cumsum(self.windows) - self.windows
        self.lengths: np.ndarray = lengths[self._first_windows]

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def costs(self) -> np.ndarray:
        """[rows], how many tokens the encoder reads of each row."""
        return self.lengths.astype(np.int64) * self.windows * self.views

    def inputs(
        self, rows: np.ndarray, window: np.ndarray | int = 0, view: np.ndarray | int = 0
    ) -> np.ndarray:
        """The numbers of the rows' inputs. After a row's last `window` comes its first again."""
        return (self._first_windows[rows] + window % self.windows[rows]) * self.views + view

    def tokens(self, row: int, view: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The token ids and type ids of one view of one row, window after window."""
        return self.gather(self.inputs(np.array(row), np.arange(self.windows[row]), view))[:2]

    def gather(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The tokens of the numbered `inputs`, one input after another.

        Returns:
            Each token's id, type id and position within its input, and each input's length.
        """
        starts = self._offsets[inputs]
        sizes = self._offsets[inputs + 1] - starts
        positions = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        places = np.repeat(starts, sizes) + positions
        return self._ids[places], self._types[places], positions, sizes


def joined(*corpora: Corpus) -> Corpus:
    """The rows of several corpora, one after another and in memory."""
    parts = [corpus.gather(np.arange(corpus.windows.sum() * corpus.views)) for corpus in corpora]
    ids, types, _, sizes = map(np.concatenate, zip(*parts, strict=True))
    counts = np.concatenate([corpus.windows for corpus in corpora])
    truncated = sum(corpus.truncated for corpus in corpora)
    return Corpus(ids, types, np.append(0, np.cumsum(sizes)), corpora[0].views, truncated, counts)


def tokenize(texts: Iterable[Text], tokenizer: Tokenizer, wording: Wording) -> Corpus:
    return tokenize_each(zip(texts, itertools.repeat(wording)), tokenizer, wording.views)


def tokenize_in_memory(texts: Sequence[Text], tokenizer: Tokenizer, wording: Wording) -> Corpus:
    """Like `tokenize`, for a few texts. It needs no file, so a read-only service can call it."""
    ids, types, counts, cut = _tokenize_chunk([(text, wording) for text in texts], tokenizer)
    return Corpus(
        np.fromiter(itertools.chain(*ids), np.int32),
        np.fromiter(itertools.chain(*types), np.int8),
        np.cumsum([0, *map(len, ids)]),
        wording.views,
        cut,
        np.array(counts, np.int32),
    )


def for_whole_texts(
    wording: Wording, texts: Sequence[Text], tokenizer: Tokenizer, limit: int
) -> Wording:
    """Gives `wording` the length that suits a sample of `texts`, and windows for longer ones.

    `limit` is the most tokens that the model takes at once.
    """
    longest = Wording(min(windows.LENGTHS[-1], limit), prefix=wording.prefix)
    length = windows.window_length(tokenize_in_memory(texts, tokenizer, longest).lengths, limit)
    most = windows.MOST_TOKENS // max(length, windows.LENGTHS[0])
    return dataclasses.replace(wording, max_length=length, windows=most, overlap=False)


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
        TemporaryFile() as counts,
    ):
        offsets.write(np.zeros(1, np.int64).data)
        while rows := list(itertools.islice(remaining, rows_per_chunk)):
            new_ids, new_types, new_counts, cut = _tokenize_chunk(rows, tokenizer)
            # A type id is one byte, so that file's size is the number of tokens so far.
            offsets.write((types.tell() + np.cumsum([*map(len, new_ids)], dtype=np.int64)).data)
            ids.write(np.fromiter(itertools.chain(*new_ids), np.int32).data)
            types.write(np.fromiter(itertools.chain(*new_types), np.int8).data)
            counts.write(np.array(new_counts, np.int32).data)
            truncated += cut
        arrays = _mapped(ids, np.int32), _mapped(types, np.int8), _mapped(offsets, np.int64)
        return Corpus(*arrays, views, truncated, _mapped(counts, np.int32))


def _mapped(file: IO[bytes], dtype: type[np.integer]) -> np.ndarray:
    """The file's contents, which stay readable after it is closed. No empty file can be mapped."""
    file.flush()
    return np.frombuffer(
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b"", dtype
    )


class _Chunk(NamedTuple):
    """Each input's `ids` and `types`, each row's number of `windows`, and how many rows are cut."""

    ids: list[list[int]]
    types: list[list[int]]
    windows: list[int]
    truncated: int


def _tokenize_chunk(rows: Sequence[tuple[Text, Wording]], tokenizer: Tokenizer) -> _Chunk:
    inputs = [
        (row, prompt)
        for row, (text, wording) in enumerate(rows)
        for prompt in wording.prompts(ends_of(text, wording))
    ]
    encodings = tokenizer.encode_batch([p.parts if p.parts[1:] else p.parts[0] for _, p in inputs])
    ids, types, counts, cut = [], [], [1] * len(rows), set()
    for (row, prompt), encoding in zip(inputs, encodings, strict=True):
        if len(encoding) <= rows[row][1].max_length:
            ids.append(encoding.ids)
            types.append(encoding.type_ids)
            continue
        keep = _tokens_to_keep(prompt, encoding, rows[row][1])
        ids += [np.compress(mask, encoding.ids).tolist() for mask in keep]
        types += [np.compress(mask, encoding.type_ids).tolist() for mask in keep]
        counts[row] = len(keep)
        if not keep.any(axis=0).all():
            cut.add(row)
    return _Chunk(ids, types, counts, len(cut))


def ends_of(text: Text, wording: Wording) -> Text:
    """Drops the middle of a huge text, which the model would not read."""
    reach = wording.reach

    def ends(part: str) -> str:
        return part if len(part) <= 2 * reach else f"{part[:reach]} {part[-reach:]}"

    return ends(text) if isinstance(text, str) else (ends(text[0]), ends(text[1]))


def _tokens_to_keep(prompt: Prompt, encoding: Encoding, wording: Wording) -> np.ndarray:
    """Masks [windows, tokens] that cut the user's text and keep all of the template's tokens."""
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
    if wording.windows > 1:
        [tokens] = owned
        spans = windows.spans(len(tokens), room, wording.windows, wording.overlap)
        keep = np.ones((len(spans), len(encoding)), bool)
        for mask, span in zip(keep, spans, strict=True):
            mask[tokens[: span.start]] = mask[tokens[span.stop :]] = False
        return keep
    quotas = _quotas([len(o) for o in owned], [span.cut_last for span in prompt.spans], room)
    keep = np.ones((1, len(encoding)), bool)
    for tokens, quota in zip(owned, quotas, strict=True):
        tail = quota // 2 if wording.truncation == "head-tail" else 0
        keep[0, tokens[quota - tail : len(tokens) - tail]] = False
    return keep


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
