import html.parser
import re

import numpy as np
import pytest

import jaxst
from jaxst.report import charts
from tests import toy

ATTACK = '<script>alert(1)</script><img src=x onerror="alert(2)">'


def test_many_classes_share_one_colour_for_the_small_ones():
    names = [f"c{i}" for i in range(20)]
    shares = charts.class_shares({"a": np.arange(20), "b": np.eye(20)[0]}, names)
    assert shares.names == ["c0", *names[12:], "the other 11 classes"]
    assert [sum(parts) for _, parts in shares.bars] == pytest.approx([1, 1])


def test_confusion_counts_by_true_class():
    found = charts.confusion(np.array([0, 0, 0, 1, 1]), np.array([0, 1, 1, 0, 1]))
    assert found.worst == [(0, 1, 2, 2 / 3), (1, 0, 1, 0.5)]


class Elements(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_verdict_comes_first_and_every_plot_follows(finished):
    folder, run = finished
    page = (folder / "report.html").read_text()
    headings = re.findall(r"<h[13]>(.*?)</h", page)
    assert headings == [
        run.metrics["verdict"]["headline"],
        *("Class shares", "Scores of the chosen rows", "Weights of the chosen rows"),
        *("Confusion matrix", "Reliability"),
    ]
    assert f"self-trained {run.metrics['test']['accuracy']:.1%}" in page
    assert sum(map(int, re.findall(r"<title>(\d+) of ", page))) == 59
    assert "nan" not in re.findall(r"\w+", page)


def test_users_texts_are_shown_and_never_run(task, tmp_path):
    def marked(rows):
        return [(text, label.replace("fruit", ATTACK)) for text, label in rows]

    pool = [f"={ATTACK}\x1b {text}" for text in task["rows"]["unlabeled"]]
    rows = {role: marked(task["rows"][role]) for role in ("labeled", "test")}
    jaxst.train(task["config"], **rows, unlabeled=pool, out=tmp_path / "<b>run")
    page = Elements((tmp_path / "<b>run" / "report.html").read_text())
    assert f"={ATTACK}\u241b" in page.text
    assert not page.tags & {"script", "img", "b", "link", "iframe"}
    assert not page.attributes & {"onerror", "src", "href"}
    for name in ("audit.csv", "label_next.csv"):
        assert "'=<script>" in (tmp_path / "<b>run" / name).read_text()
        assert "\x1b" not in (tmp_path / "<b>run" / name).read_text()


def test_a_run_with_nothing_to_score_still_gets_a_report(checkpoint, tmp_path):
    settings = {"model": checkpoint("bert-nli"), "classes": list(toy.TOPICS), "out": tmp_path}
    jaxst.train(method="zero-shot", **settings)
    assert "This run did no self-training." in (tmp_path / "report.html").read_text()
