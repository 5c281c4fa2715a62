"""Reads a text file in any supported encoding and compression."""

import bz2
import contextlib
import gzip
import io
import itertools
import json
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxst.data.limits import MAX_LINE_CHARS
from jaxst.errors import JaxstError

Location = Path | zipfile.Path  # a file or folder, on disk or inside a zip archive

_DECOMPRESSORS: dict[bytes, Callable] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7z": lzma.open,
    b"BZh": bz2.open,
}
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
            lines = itertools.chain(iter(lambda: file.readline(limit + 1), ""), [""])
            for number, (line, following) in enumerate(itertools.pairwise(lines), 1):
                if len(line) > limit:
                    raise JaxstError(
                        f"{self.name}, line {number}: longer than the limit of {limit:,} "
                        "characters. Put each row on its own line, or unpack a JSON document."
                    )
                if not line.isascii() and re.search("[\udc80-\udcff]", line):
                    raise JaxstError(
                        f"{self.name}, line {number}: not valid {self.encoding}. Save the file as "
                        "UTF-8, or name its encoding with --encoding."
                    )
                if number == 1:
                    fenced = bool(_FENCE.fullmatch(line))
                if fenced and (number == 1 or (line.strip() == "```" and not following.strip())):
                    line = "\n"
                # Files joined end to end leave their byte-order marks inside.
                yield line.removeprefix("\ufeff")


def text_file(path: Location, name: str, encoding: str | None) -> TextFile:
    """Chooses the encoding: UTF-16 or a byte-order mark, else `encoding`, else UTF-8 or cp1252."""
    with _decompressed(path, name) as file:
        head = file.read(4096)
        marked = json.detect_encoding(head)  # from a byte-order mark, or from UTF-16's zero bytes
        is_guess = marked.endswith(("-le", "-be"))
        if marked != "utf-8" and (not is_guess or head.count(0) > len(head) / 20):
            return TextFile(path, name, marked)
        rest = iter(lambda: file.readline(MAX_LINE_CHARS), b"")
        lines = itertools.chain(
            [head], itertools.takewhile(lambda x: len(x) < MAX_LINE_CHARS, rest)
        )
        sample = b"".join(itertools.islice((line for line in lines if not line.isascii()), 200))
    # charset_normalizer is not used: it garbles some short UTF-8 files, such as '£5,a', and takes
    # Russian for cp1252 when most columns are English.
    beyond_ascii = re.sub("[\0-\x7f]+", "", sample.decode(errors="replace"))
    is_utf8 = 2 * beyond_ascii.count("\ufffd") <= len(beyond_ascii)
    if encoding:
        note = f"Read as {encoding}, as asked, although it is valid UTF-8: check its accents."
        differs = is_utf8 and sample.decode(encoding, "replace") != sample.decode(errors="replace")
        return TextFile(path, name, encoding, (note,) if differs else ())
    if len(re.findall(rb"[\x01-\x08\x0e-\x1a]", head)) > max(4, len(head) / 50):
        raise JaxstError(f"{name} is not a text file. Save it as CSV, JSON Lines, Parquet or xlsx.")
    if is_utf8:
        return TextFile(path, name, "utf-8")
    # Accents come singly, whereas other scripts give long runs of bytes beyond ASCII.
    if 3 * len(b"".join(re.findall(rb"[\x80-\xff]{4,}", sample))) > len(beyond_ascii):
        raise JaxstError(
            f"{name} is neither UTF-8 nor Western European text. Name its encoding with "
            "--encoding (such as cp1251, gb18030, cp932 or cp949), or save it as UTF-8."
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
