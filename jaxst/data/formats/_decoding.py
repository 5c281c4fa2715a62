"""Bytes to text: compression, encodings and line ends."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxst.data.limits import MAX_LINE_CHARS
from jaxst.errors import JaxstError

_BLOCK = 1 << 20
# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_FENCE = re.compile(r"```\w*\s*")


@dataclass(frozen=True)
class TextFile:
    """A text file, perhaps compressed, that can be read any number of times."""

    path: Path
    name: str
    encoding: str
    notes: tuple[str, ...] = ()

    def read(self, size: int = -1) -> str:
        with self._open() as file:
            return file.read(size)

    def lines(self) -> Iterator[str]:
        """Yields the lines with '\\n' endings. A Markdown code fence around them becomes blank."""
        with self._open() as file:
            fenced, number = False, 0
            while line := file.readline(MAX_LINE_CHARS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARS:
                    raise JaxstError(
                        f"{self.name}, line {number}: longer than the limit of "
                        f"{MAX_LINE_CHARS:,} characters. Put each row on a line of its own."
                    )
                if number == 1:
                    fenced = bool(_FENCE.fullmatch(line))
                if fenced and (number == 1 or (line.strip() == "```" and _at_end(file))):
                    line = "\n"
                # Files joined end to end leave their byte-order marks inside.
                yield line.removeprefix("\ufeff")

    @contextlib.contextmanager
    def _open(self, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
        try:
            with io.TextIOWrapper(_open_bytes(self.path), self.encoding, errors) as file:
                yield file
        except UnicodeError:
            place = f", line {self._first_undecodable_line()}" if errors == "strict" else ""
            raise JaxstError(
                f"{self.name}{place}: not valid {self.encoding}. Save the file as UTF-8, "
                "or name its encoding with --encoding."
            ) from None

    def _first_undecodable_line(self) -> int:
        with self._open(errors="replace") as file:
            return next((number for number, line in enumerate(file, 1) if "\ufffd" in line), 1)


def text_file(path: Path, name: str, encoding: str | None) -> TextFile:
    """Chooses the encoding: a byte-order mark, else `encoding`, else UTF-8, else cp1252."""
    with _open_bytes(path) as file:
        head = file.read(4096)
    for mark, marked in _MARKS.items():
        if head.startswith(mark):
            return TextFile(path, name, marked)
    if encoding:
        overruled = not head.isascii() and "é".encode(encoding, "replace") != "é".encode()
        if overruled and _first_block_not_utf8(path) is None:
            note = f"Read as {encoding}, as asked, although it is valid UTF-8: check its accents."
            return TextFile(path, name, encoding, (note,))
        return TextFile(path, name, encoding)
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 20 and min(even, odd) < max(even, odd) / 10:
        unmarked = "utf-16-be" if even > odd else "utf-16-le"
        if "\0" not in (text := head.decode(unmarked, "replace")) and re.search("[\n ]", text):
            return TextFile(path, name, unmarked, (f"Read as {unmarked}.",))
    if len(re.findall(rb"[\x01-\x08\x0e-\x1a]", head)) > max(4, len(head) / 50):
        raise JaxstError(f"{name} is not a text file. Save it as CSV, JSON Lines, Parquet or xlsx.")
    block = _first_block_not_utf8(path)
    if block is None or _is_damaged_utf8(block):
        return TextFile(path, name, "utf-8")
    if not _is_western(block):
        raise JaxstError(
            f"{name} is neither UTF-8 nor Western European text. Name its encoding with "
            "--encoding (such as cp1251, gb18030, cp932 or cp949), or save it as UTF-8."
        )
    note = "Not UTF-8, so read as Windows cp1252. If accents look wrong, set --encoding."
    return TextFile(path, name, "cp1252", (note,))


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """The whole text of a file, decoded as data files are."""
    name = os.fspath(path)
    with explained_failures(name):
        return "".join(text_file(Path(path).expanduser(), name, encoding).lines())


@contextlib.contextmanager
def explained_failures(name: str) -> Iterator[None]:
    """Turns a failure to read the file `name` into a `JaxstError`."""
    try:
        yield
    except FileNotFoundError:
        raise JaxstError(f"{name}: no such file. Check the path.") from None
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if reason := getattr(error, "strerror", None):
            raise JaxstError(f"{name} cannot be read: {reason}.") from None
        raise JaxstError(f"{name} is damaged or cut short ({error}). Fetch it again.") from None


def _open_bytes(path: Path) -> Any:
    with path.open("rb") as file:
        magic = file.read(10)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(path)
    if magic.startswith(b"\xfd7zXZ"):
        return lzma.open(path)
    if magic.startswith(b"BZh") and magic.endswith(b"1AY&SY"):
        return bz2.open(path)
    return path.open("rb")


def _at_end(file: io.TextIOWrapper) -> bool:
    position = file.tell()
    rest = file.read(100)
    file.seek(position)
    return not rest.strip()


def _first_block_not_utf8(path: Path) -> bytes | None:
    """The first block that is not UTF-8, preceded by the last valid block that is not ASCII."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    earlier = block = b""
    with _open_bytes(path) as file:
        try:
            while block := file.read(_BLOCK):
                if not decoder.decode(block).isascii():
                    earlier = block
            pending = decoder.getstate()[0]
        except UnicodeDecodeError:
            return earlier + block
    return earlier + pending if pending else None


def _is_damaged_utf8(block: bytes) -> bool:
    """Whether most non-ASCII characters are valid UTF-8, which cp1252 would garble."""
    text = block.decode("utf-8", "surrogateescape")
    invalid = len(_UNDECODED.findall(text))
    valid = len(text) - len(text.encode("ascii", "ignore")) - invalid
    return valid >= invalid


def _is_western(block: bytes) -> bool:
    """Whether non-ASCII bytes come singly, as accents do, and not in runs, as Cyrillic does."""
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", block)]
    return sum(run for run in runs if run >= 4) <= sum(runs) / 3
