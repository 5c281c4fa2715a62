import pytest

from jaxst.data.tables import ReadOptions, read
from jaxst.errors import JaxstError

ROWS = [
    ("The café was great, really", "good"),
    ('He said "never" to it', "bad"),
    ("Would come back for more", "good"),
    ("Cold soup and a long wait", "bad"),
]
BODY = (
    '"The café was great, really",good\n"He said ""never"" to it",bad\n'
    "Would come back for more,good\nCold soup and a long wait,bad\n"
)
CLEAN = "text,label\n" + BODY


def separated(delimiter):
    return CLEAN.replace(",", delimiter).replace(f"great{delimiter}", "great,")


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "pipes": separated("|"),
    "spaces after commas": separated(", "),
    "separator hint": "sep=;\n" + separated(";"),
    "title": "Reviews\n\n" + CLEAN,
    "padded title": "Reviews,\n,\n" + CLEAN,
    "export details": "Exported by,Support\nDate,2024-01-31\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("bad\n", "bad\n\n,\n  \n"),
    "header in capitals and spaces": " TEXT , Label \n" + BODY,
    "empty last column": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("Would", "\ufefftext,label\nWould"),
    "totals": CLEAN + "Total,\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "no-break space": CLEAN.replace("Cold ", "Cold\xa0"),
    "backslash escapes": CLEAN.replace('""', '\\"'),
    "label spellings": CLEAN.replace(",good", ", Good. ", 1),
    "no header": BODY,
    "no header under a remark": "# Exported today\n" + BODY,
    "no header under a title": "Reviews of May\n\n" + BODY,
    "unusual names": "Beschreibung,Kategorie\n" + BODY,
    "names from pandas": "0,1\n" + BODY,
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_as_a_clean_one(save, rows_of, content):
    assert rows_of(save(content)) == ROWS


@pytest.mark.parametrize("name", ["data.txt", "data", "DATA.TSV"])
@pytest.mark.parametrize("content", [CLEAN, BODY, separated("\t")])
def test_a_table_is_found_under_any_name(save, rows_of, name, content):
    assert rows_of(save(content, name)) == ROWS


def test_texts_stay_as_typed(save):
    texts = ["null", "NA", "007", "1.0", " padded ", "=1+1", "# not a comment"]
    assert read(save("text,label\n" + "".join(f"{text},a\n" for text in texts))).texts() == texts


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("step", [1, -1])
def test_line_breaks_inside_cells(save, rows_of, delimiter, step):
    rows = [("text", "label"), ('"one\r\ntwo\r\n\r\nthree"', "a"), ("four", "b")]
    content = "".join(delimiter.join(row[::step]) + "\r\n" for row in rows)
    assert rows_of(save(content)) == [("one\ntwo\n\nthree", "a"), ("four", "b")]


@pytest.mark.parametrize(
    "sentences",
    [
        ['" It opens and never closes.', "Plain.", 'It has "both" inside.'],
        ['"It opens here.', "Plain.", 'It closes two rows later."'],
        ['"Wholly quoted."', 'A 5" disk.', 'A "word" inside.'],
    ],
)
def test_stray_quotes_between_tabs_merge_no_rows(save, sentences):
    lines = [f"{index}\tWhy?\t{sentence}\tyes\n" for index, sentence in enumerate(sentences)]
    rows = read(save("index\tquestion\tsentence\tlabel\n" + "".join(lines), "dev.tsv"))
    assert rows.texts() == [("Why?", sentence) for sentence in sentences]
    assert "as typed" in rows.notes[0]


def test_a_stray_quote_far_down_decides_for_the_whole_file(save):
    texts = [f"text {index}" for index in range(3000)] + ['"opens', "plain", 'closes"']
    path = save("text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts), "data.tsv")
    assert read(path).texts() == texts


def test_csv_quoting_between_tabs_unless_told_otherwise(save, rows_of):
    path = save('id\tquestion1\tquestion2\tis_duplicate\n7\tWhy?\t"Why ""so""?"\t0\n', "data.tsv")
    assert rows_of(path) == [(("Why?", 'Why "so"?'), "0")]
    assert rows_of(path, quoting="none") == [(("Why?", '"Why ""so""?"'), "0")]


def test_backslashes_between_tabs_as_r_writes_them(save, rows_of):
    path = save('"text"\t"label"\n"a \\"b\\" c"\t"x"\n"d"\t"y"\n', "data.tsv")
    assert rows_of(path) == [('a "b" c', "x"), ("d", "y")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,label\n"a, b",x\n"never closed, y\nc,x\n', "line 3.*--quoting"),
        ('"text","label"\n"a "b" c","x"\n"d","y"\n', "line 2.*--quoting"),
        ("text,label\nfine,x\nnot, quoted,y\n", "line 3: 3 cells.*--delimiter"),
        ("text,label\n", "no rows"),
        ("\n \n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_broken_table_is_refused_by_line(save, content, message):
    with pytest.raises(JaxstError, match=message):
        read(save(content))


def test_short_rows_and_skipped_rows_are_noted(save):
    rows = read(
        save("Title\ntext,label,weight\n,,kg\none text,a,1\n\nno more\nthe last,b,2\nTotal,,3\n")
    )
    assert rows.labels() == ["a", None, "b"]
    notes = " ".join(rows.notes)
    for part in ["'Title'", "units on line 3", "rows (line 5)", "on line 6", "totals on line 8"]:
        assert part in notes


def test_a_text_that_says_total_is_kept(save, rows_of):
    assert rows_of(save("text,label\nfine,1\ntotal,1\n"))[-1] == ("total", "1")


@pytest.mark.parametrize("name", ["pool.txt", "pool.csv"])
def test_the_commas_of_prose_make_no_columns(save, name):
    texts = ["Well, it broke", "Sadly, it is late", "Oh, thank you", "Yes, it cost 1,200 euros"]
    assert read(save("\n".join(texts), name)).texts() == texts


def test_one_named_column_may_hold_bare_commas(save):
    path = save('text\nWell, it broke\n"Late, again"\nFine\n')
    assert read(path).texts() == ["Well, it broke", "Late, again", "Fine"]


def test_blank_lines_keep_their_place_in_one_text_a_line(save):
    rows = read(save('"one"\n\n  \nfour\n\n\n', "pool.txt"))
    assert rows.texts() == ['"one"', "", "", "four"]
    assert rows.notes == ("2 blank texts: rows 2, 3.",)


def test_fasttext_labels_stay_out_of_the_text(save, rows_of):
    path = save("__label__spam Win now\n__label__ham See you\n", "train.txt")
    assert rows_of(path) == [("Win now", "spam"), ("See you", "ham")]


def test_delimiter_option(save, rows_of):
    path = save("text~label\nfirst one~a\n")
    assert rows_of(path, delimiter="~") == [("first one", "a")]
    assert rows_of(path, delimiter="none") == [("text~label", None), ("first one~a", None)]


def test_an_unclear_first_row_asks_for_the_header_option(save, rows_of):
    path = save("nice phone,up\nbad screen,down\ngood case,level\n")
    with pytest.raises(JaxstError, match="--header"):
        read(path)
    assert rows_of(path, header=False)[0] == ("nice phone", "up")
    assert rows_of(path, header="yes")[0] == ("bad screen", "down")


def test_a_label_that_is_a_usual_column_name_makes_no_header(save, rows_of):
    content = "My card,question\nI love this app a lot,review\nWhere is the parcel,question\n"
    assert len(rows_of(save(content))) == 3


def test_a_rare_first_label_makes_no_header(save, rows_of):
    lines = [f"this is the text of row {index},common\n" for index in range(20)]
    rows = rows_of(save("the very first row has a label that no other has,rare\n" + "".join(lines)))
    assert [label for _, label in rows] == ["rare"] + ["common"] * 20


def test_a_short_first_text_is_no_header(save):
    texts = ["Thanks", "Where is the parcel that I ordered", "Hello", "My card has not come yet"]
    assert read(save("\n".join(texts))).texts() == texts


def test_semicolons_in_every_text_do_not_outweigh_the_commas(save, rows_of):
    rows = [("It was late; I was cross", "bad"), ("It broke; they fixed it", "good")] * 2
    assert rows_of(save("".join(f"{text},{label}\n" for text, label in rows))) == rows


def test_a_header_over_one_text_a_line(save):
    rows = read(save("Feedback\nFine\n", "pool.txt"), ReadOptions(header="yes"))
    assert rows.texts() == ["Fine"]
    assert "--header" in rows.notes[0]
