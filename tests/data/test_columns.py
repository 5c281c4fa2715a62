import pytest

from jaxst.data.tables import read
from jaxst.errors import JaxstError

NEWS = (
    '"3","Shares fall again","Markets closed lower for a third day."\n'
    '"2","Home side wins","A late goal settled the match."\n'
    '"3","Rates on hold","The bank left its main rate alone."\n'
)
TICKETS = (
    "id,first,second,queue,region\n"
    "1,card was lost,please block it,cards,north\n"
    "2,cannot log in,password is refused,access,north\n"
    "3,card has expired,send a new one,cards,south\n"
)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("id,Sentence,x,Label", ("b b", "d")),
        ("id,text,comment,category", ("b b", "d")),
        ("id,Title,Description,Class Index", ("c c", "d")),
        ("id,hypothesis,premise,label", (("c c", "b b"), "d")),
        ("label1,sentence1,sentence2,gold_label", (("b b", "c c"), "d")),
        ("category,text_a,text_b,label", (("b b", "c c"), "d")),
    ],
)
def test_columns_are_found_by_their_usual_names(save, rows_of, header, expected):
    assert rows_of(save(f"{header}\na,b b,c c,d\n")) == [expected]


def test_a_headerless_file_joins_its_texts_and_says_so(save):
    rows = read(save(NEWS))
    assert rows.texts()[0] == "Shares fall again Markets closed lower for a third day."
    assert rows.labels() == ["3", "2", "3"]
    assert "'column_2' + 'column_3', label from 'column_1'" in rows.notes[-1]
    assert read(save(NEWS), labels="ignored").texts() == rows.texts()


def test_a_headerless_file_of_one_class(save):
    assert read(save(NEWS.replace('"2"', '"3"'))).labels() == ["3"] * 3


def test_row_numbers_are_not_labels(save, rows_of):
    path = save("1,the first text\n2,the second text\n3,the third text\n")
    assert rows_of(path)[0] == ("the first text", None)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"text_column": "second", "label_column": "queue"}, ("please block it", "cards")),
        ({"text_column": 2, "label_column": 5}, ("card was lost", "north")),
        ({"text_column": "Second, 2"}, ("please block it card was lost", None)),
        ({"text_column": [2], "pair_column": "3"}, (("card was lost", "please block it"), None)),
        ({"text_column": "first", "label_column": "absent"}, ("card was lost", None)),
    ],
)
def test_columns_by_name_or_position(save, rows_of, options, expected):
    assert rows_of(save(TICKETS), **options)[0] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "any of 'first', 'second'.*'region'.*--text-column"),
        ({"text_column": "first"}, "any of 'queue', 'region'.*--label-column"),
        ({"text_column": "frist"}, "Did you mean 'first'"),
        ({"text_column": 6}, "from 1 to 5"),
        ({"text_column": 2, "label_column": "first"}, "named twice"),
        ({"text_column": 2, "label_column": "queu"}, "Did you mean 'queue'"),
    ],
)
def test_an_ambiguity_or_a_mistake_names_the_flag(save, rows_of, options, message):
    with pytest.raises(JaxstError, match=message):
        rows_of(save(TICKETS), labels="required", **options)


@pytest.mark.parametrize(
    ("content", "flag"),
    [
        ("text,text,label\na a,b b,c\n", "--text-column"),
        ("review,comment,label\na a,b b,c\n", "--text-column"),
        ("text,topic,sentiment\na a,b,c\n", "--label-column"),
        ("id,text\n1,a a\n2,b b\n", "--label-column"),
        ("text,label\na a,\n", "every label"),
    ],
)
def test_what_cannot_serve_as_labeled_data(save, content, flag):
    with pytest.raises(JaxstError, match=flag):
        read(save(content), labels="required")


def test_an_unusual_column_gives_labels_only_where_they_are_required(save):
    path = save("text,mood\none text,up\ntwo texts,down\nthree texts,up\n")
    assert read(path, labels="required").labels() == ["up", "down", "up"]
    assert read(path).labels() == [None] * 3
    assert "'mood'" in read(path).notes[0]


def test_a_column_of_text_left_out_is_noted(save):
    assert "not 'title'" in read(save("title,body\nA short title,And a longer body\n")).notes[0]


def test_a_name_with_a_comma(save, rows_of):
    path = save('text,"Why, exactly?"\none two,three four\n')
    assert rows_of(path, text_column="Why, exactly?") == [("three four", None)]


def test_options_for_the_labeled_file_suit_the_pool_too(save, rows_of):
    expected = [("the first of the texts", None), ("the second of the texts", None)]
    texts = [text for text, _ in expected]
    assert rows_of(texts, text_column="body", label_column="queue") == expected
    assert rows_of(save("\n".join(texts), "pool.txt"), text_column=2, label_column=1) == expected
    assert rows_of(save("\n".join(["body", *texts])), label_column=1) == expected


@pytest.mark.parametrize(
    "constant",
    [
        {
            "Description": ["Read each of these messages, and then choose what it is mostly about"]
            * 12
        },
        {"text": ["see attachment"] * 12},
        {"content": ["text/plain", "text/html"] * 6},
        {"url": ["/v1/some/very/long/path/to/a/service"] * 12},
    ],
)
def test_a_constant_column_is_never_the_text(constant):
    texts = [f"ticket number {number}" for number in range(12)]
    assert read(constant | {"wording": texts}).texts() == texts
    with pytest.raises(JaxstError, match=r"no column of text.*--text-column"):
        read(constant | {"request_id": [f"req{number}" for number in range(12)]})


def test_a_few_rows_may_repeat_their_text():
    assert read({"id": [1, 2], "body": ["thank you"] * 2}).texts() == ["thank you"] * 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,label,note,note\none,a,x,y\n"),
        ("a.jsonl", '{"text": "one", "label": "a", "note": "x", "note": "y"}\n'),
    ],
)
def test_a_repeated_column_name_is_noted(save, name, content):
    assert "'note' is repeated" in read(save(content, name)).notes[0]
