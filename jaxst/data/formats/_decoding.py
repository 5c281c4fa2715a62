"""Reads a text file in any supported encoding and compression."""

import bz2
import contextlib
import functools
import gzip
import io
import itertools
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chardet

from jaxst.data.limits import MAX_LINE_CHARS
from jaxst.errors import JaxstError

Location = Path | zipfile.Path  # a file or folder, on disk or inside a zip archive

_DECOMPRESSORS: dict[bytes, Callable] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7z": lzma.open,
    b"BZh": bz2.open,
}
# chardet tells the encodings after cp1252 from it, but not surely from each other.
_CANDIDATES = """ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252
    cp1250 cp1253 cp1254 cp1255 cp1256 cp874 koi8-r gb18030 big5 cp932 cp949"""
_BLOCK_BYTES, _BLOCKS = 64, 8
_FENCE = re.compile(r"```\w*\s*")


@dataclass(frozen=True)
class TextFile:
    """A text file, perhaps compressed, that can be read any number of times."""

    path: Location
    name: str
    encoding: str
    notes: tuple[str, ...] = ()

    def head(self, size: int) -> str:
        """The text of the first `size` bytes, for recognizing a format."""
        with _decompressed(self.path, self.name) as file:
            return file.read(size).decode(self.encoding, "replace").replace("\r", "\n")

    def read(self) -> str:
        """The whole text. A line may be as long as the file, unless the file is compressed."""
        size = self.path.stat().st_size if isinstance(self.path, Path) else 0
        return "".join(self.lines(max(size, MAX_LINE_CHARS)))

    def lines(self, limit: int | None = None) -> Iterator[str]:
        """Yields the lines with '\\n' endings. A Markdown code fence around them becomes blank."""
        limit = limit or MAX_LINE_CHARS
        with _decompressed(self.path, self.name) as raw:
            file = io.TextIOWrapper(raw, self.encoding, "surrogateescape")
            lines = itertools.chain(iter(functools.partial(file.readline, limit + 1), ""), [""])
            for number, (line, following) in enumerate(itertools.pairwise(lines), 1):
                if len(line) > limit:
                    raise JaxstError(
                        f"{self.name}, line {number}: longer than the limit of {limit:,} "
                        "characters. Put each row on its own line, or unpack a JSON document."
                    )
                if not line.isascii() and re.search("[\udc80-\udcff]", line):
                    raise JaxstError(
                        f"{self.name}, line {number}: not valid {self.encoding}. Correct that "
                        "line, or save the whole file in one encoding (see --encoding)."
                    )
                if number == 1:
                    fenced = bool(_FENCE.fullmatch(line))
                if fenced and (number == 1 or (line.strip() == "```" and not following.strip())):
                    line = "\n"
                # Files joined end to end leave their byte-order marks inside.
                yield line.removeprefix("\ufeff")


def text_file(path: Location, name: str, encoding: str | None, forced: bool = False) -> TextFile:
    """Has chardet choose the encoding. `encoding` overrides any choice but a Unicode one.

    If it is `forced`, it also overrides UTF-8 without a byte-order mark.
    """
    with _decompressed(path, name) as file:
        # ASCII says nothing about the encoding, so the sample leaves out most of it.
        blocks = iter(functools.partial(file.read, _BLOCK_BYTES), b"")
        head = next(blocks, b"")
        telling = itertools.islice(itertools.filterfalse(bytes.isascii, blocks), _BLOCKS)
        sample = b"".join([head, *telling]).replace(b"\x1b", b" ")  # Colour codes are text too.
    found = chardet.detect(sample, include_encodings=_CANDIDATES.split(), compat_names=False)
    if (guess := found["encoding"] or "") == "utf-8" and encoding and forced:
        return TextFile(path, name, encoding, (f"Read as {encoding}, but it looks like UTF-8.",))
    if guess.startswith("utf"):
        return TextFile(path, name, guess)
    if encoding or guess == "ascii":
        return TextFile(path, name, encoding or guess)
    # chardet takes UTF-8 with a few damaged bytes for cp1252, which would garble every accent.
    decoded = sample.decode("utf-8", "replace")
    if 2 * decoded.count("\ufffd") <= sum(not character.isascii() for character in decoded) > 0:
        return TextFile(path, name, "utf-8")
    if not guess or sample.decode(guess, "replace") != sample.decode("cp1252", "replace"):
        raise JaxstError(
            f"{name} is not a text file in UTF-8 or a Western European encoding. Name its encoding "
            "with --encoding (such as cp1252, cp1251, gb18030 or cp932), or save it as UTF-8."
        )
    note = "Not UTF-8, so read as Windows cp1252. If accents look wrong, set --encoding."
    return TextFile(path, name, "cp1252", (note,))


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """The whole text of a file, decoded as data files are."""
    return text_file(Path(path).expanduser(), os.fspath(path), encoding).read()


@contextlib.contextmanager
def explained_failures(name: str) -> Iterator[None]:
    """Turns a library's failure to read the file `name` into a `JaxstError`."""
    try:
        yield
    except (JaxstError, MemoryError):
        raise
    except FileNotFoundError:
        raise JaxstError(f"{name}: no such file. Check the path.") from None
    except Exception as error:  # Every decompressor and parser has error classes of its own.
        if reason := getattr(error, "strerror", None):
            raise JaxstError(f"{name} cannot be read: {reason}.") from None
        raise JaxstError(
            f"{name} is damaged, encrypted or cut short ({error}). Fetch or save it again."
        ) from None


@contextlib.contextmanager
def _decompressed(path: Location, name: str) -> Iterator[Any]:
    with explained_failures(name), path.open("rb") as raw:
        magic = raw.read(3)
        raw.seek(0)
        with _DECOMPRESSORS.get(magic, contextlib.nullcontext)(raw) as file:
            yield file
