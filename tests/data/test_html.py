import time

import pytest

from jaxst.data.html import is_html
from jaxst.data.tables import ReadOptions, read, stream

PAGE = (
    "<!DOCTYPE html><html><head><title>Mail</title><style>p {margin: 0}</style></head><body>"
    '<!--[if mso]>old<![endif]--><div style="display:none">preview</div><script>f()</script>'
    "<p>Tom &amp; I were <b>over</b>charged.</p><p>Call&nbsp;me<br>today</p></body></html>"
)


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (PAGE, "Tom & I were overcharged. Call me today"),
        (PAGE[: PAGE.index("</p>")], "Tom & I were overcharged."),
        ('\n<div dir="ltr">one<div>two</div></div>\n', "one two"),
        ("<P>Why does <code>&lt;div&gt;</code> fail?</P>", "Why does <div> fail?"),
        ('<html><body><img src="a.png"></body></html>', ""),
    ],
)
def test_an_html_body_gives_its_visible_text(cell, text):
    assert read([cell]).texts() == [text]
    assert read([cell], ReadOptions(clean=False)).texts() == [cell]


@pytest.mark.parametrize(
    "text",
    [
        "<div> will not centre",
        "<html> or <body>, which comes first?",
        "<p> versus <span>",
        "Why is this blank? <div><p>hi</p></div>",
        "<div>hi</div> shows nothing on my phone",
        "```html\n<p>hi</p>\n```",
        "<config><port>80</port></config>",
        "vector<int> a; if (x < 3 && y > 2) {}",
    ],
)
def test_a_mention_of_a_tag_and_code_stay_as_typed(text):
    assert read([text]).texts() == [text]


def test_each_column_is_cleaned_alone_and_predictions_keep_the_cell():
    source = [{"subject": "Bill", "body": "<p>Too high</p>"}]
    (chunk,) = stream(source, ReadOptions(text_column="subject,body"))
    assert (chunk.texts, chunk.columns["body"]) == (["Bill Too high"], ["<p>Too high</p>"])


@pytest.mark.parametrize("piece", ["<p>", "<!-- ", "<!---->", "> ", " ", "</"])
def test_telling_html_takes_linear_time(piece):
    began = time.process_time()
    assert not is_html(piece * 100_000 + "x")
    assert not is_html("<p></" + piece * 100_000 + "x")
    assert time.process_time() - began < 1


def test_pages_in_class_folders_are_skipped_without_cleaning(tmp_path):
    for name in ("a/1.txt", "a/2.html", "b/3.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"<p>{name}</p>")
    assert read(tmp_path).texts() == ["a/1.txt", "a/2.html", "b/3.txt"]
    assert read(tmp_path, ReadOptions(clean=False)).texts() == ["<p>a/1.txt</p>", "<p>b/3.txt</p>"]
