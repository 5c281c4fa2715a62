import bz2
import gzip
import json
import lzma
import pickle
import tracemalloc
import zipfile

import pydantic
import pytest

from jaxst.data.formats import _decoding as decoding
from jaxst.data.tables import ReadOptions, read, read_text
from jaxst.errors import JaxstError

TEXT = "Crème brûlée \u2013 5 €"
TABLE = f"text,label\n{TEXT},a\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_encodings_and_compression(save, rows_of, encoding, compress):
    assert rows_of(save(compress(TABLE.encode(encoding)), "data.csv.gz")) == [(TEXT, "a")]


def test_an_accent_past_the_first_block_decides_the_encoding(save):
    rows = read(save(("plain text\n" * 500 + "café").encode("cp1252"), "pool.txt"))
    assert rows.texts()[-1] == "café"
    assert "cp1252" in rows.notes[0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Привет, мир", "cp1251"),
        ("Ticket 12345 was solved by mail on Monday: Где моя посылка", "cp1251"),
        ("你好世界", "gb18030"),
        ("Proszę o pomoc, bo przesyłka nie dotarła i nie mogę się zalogować", "cp1250"),
    ],
)
def test_other_scripts_ask_for_the_encoding_option(save, rows_of, text, encoding):
    path = save(text.encode(encoding), "pool.txt")
    with pytest.raises(JaxstError, match="--encoding"):
        read(path)
    assert rows_of(path, encoding=encoding) == [(text, None)]


def test_one_bad_byte_in_utf8_is_refused_rather_than_garbling_the_rest(save):
    with pytest.raises(JaxstError, match="--encoding"):
        read(save("café\nthé\n".encode() + b"bad \xff\n", "pool.txt"))
    with pytest.raises(JaxstError, match="line 201: not valid utf-8"):
        read(save("café\nthé\n".encode() * 100 + b"bad \xff\n", "pool.txt"))


@pytest.mark.parametrize("before", [0, 1, 30])
def test_a_bad_byte_is_found_wherever_it_stands(save, before):
    line = "le café est très bon\n".encode()
    with pytest.raises(JaxstError, match=f"line {before + 1}: not valid utf-8"):
        read(save(line * before + b"d\xe9j\xe0 vu\n" + line * 5, "pool.txt"))


def test_the_option_is_for_the_files_that_are_not_unicode(save):
    assert read(save(TABLE), ReadOptions(encoding="cp1251")).texts() == [TEXT]
    forced = read(save("café", "pool.txt"), ReadOptions(encoding="cp1252", clean=False))
    assert forced.texts() == ["cafÃ©"]
    assert "looks like UTF-8" in forced.notes[0]


def test_an_unknown_encoding_is_refused():
    with pytest.raises(pydantic.ValidationError, match="not an encoding"):
        ReadOptions(encoding="utf-9")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (gzip.compress(TABLE.encode())[:-12], "data.csv.gz", "cut short"),
        (b"PAR1\x15 and no more", "data.parquet", "cut short"),
        (b"PK\x03\x04 and no more", "data.xlsx", "damaged"),
        (pickle.dumps(["a"]), "data.pkl", "pickle"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "data.xls", "damaged, encrypted"),
        (b"<!DOCTYPE html><p>Sign in", "data.csv", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "data.parquet", "git lfs pull"),
        (bytes(range(256)) * 4, "data.bin", "not a text file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_table_is_named(save, content, name, message):
    with pytest.raises(JaxstError, match=message):
        read(save(content, name))


def test_a_line_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_LINE_CHARS", 20)
    with pytest.raises(JaxstError, match="line 2: longer than"):
        read(save("short\n" + "x" * 21, "pool.txt"))


@pytest.mark.parametrize("name", ["pool.txt.gz", "pool.json.gz", "pool.zip"])
def test_a_compressed_line_past_the_limit_is_never_held_whole(save, monkeypatch, name):
    monkeypatch.setattr(decoding, "MAX_LINE_CHARS", 1000)
    content = b'["' + b"x" * 30_000_000
    path = save(gzip.compress(content, 1), name)
    if name.endswith("zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("pool.json", content)
    tracemalloc.start()
    with pytest.raises(JaxstError, match="line 1: longer than"):
        read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(content) / 3


def test_an_uncompressed_json_document_may_be_one_long_line(save, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_LINE_CHARS", 20)
    assert len(read(save(json.dumps(["a text"] * 9), "pool.json"))) == 9


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("£5", "utf-8"),
        ("\x1b[31mred\x1b[0m", "utf-8"),
        ("™ 語", "utf-8"),
        ("ÉTÉ", "cp1252"),
        ("café", "cp1252"),
        ("¿Qué? “½”", "cp1252"),
    ],
)
def test_a_short_file_is_not_taken_for_another_encoding(save, text, encoding):
    assert read(save(text.encode(encoding), "pool.txt")).texts() == [text]


def test_read_text(save, tmp_path):
    assert read_text(save("a: é\r\nb: 2\r\n".encode("utf-16"))) == "a: é\nb: 2\n"
    assert read_text(save("a: да".encode("cp1251")), "cp1251") == "a: да"
    with pytest.raises(JaxstError, match="no such file"):
        read_text(tmp_path / "absent.yaml")
    with pytest.raises(JaxstError, match="cannot be read"):
        read_text(tmp_path)
