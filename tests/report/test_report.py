import html.parser
import re

import numpy as np
import pytest

import jaxst
from jaxst.report import charts
from jaxst.report.scoring import reliability
from jaxst.report.verdict import Scored, judge
from tests import toy

ATTACK = '<script>alert(1)</script><img src=x onerror="alert(2)">'


def scored(kind, rows, won, lost):
    """Rows on which self-training turns `won` misses into hits, and `lost` hits into misses."""
    place = np.arange(rows)
    wrong = (place >= won) & (place < won + lost)
    return Scored(kind, np.zeros(rows, int), place >= won, np.eye(2)[wrong.astype(int)])


@pytest.mark.parametrize(
    ("rows", "answer", "words"),
    [
        (scored("test", 1000, 60, 20), "helped", "labels only 94.0%, self-trained 98.0%"),
        (scored("test", 1000, 20, 60), "hurt", "-4.0 points"),
        (scored("test", 1000, 30, 25), "unclear", "too few test rows"),
        (scored("test", 5000, 5, 4), "unchanged", "less than a point"),
        (scored("held_out", 120, 6, 2), "unclear", "too few labels"),
        (scored("held_out", 12, 11, 0), "unclear", "too few labels"),
        (None, "unknown", "--test"),
    ],
)
def test_the_verdict_claims_only_what_the_rows_show(rows, answer, words):
    verdict = judge(rows, "labels only", self_trained=True, stopped=None)
    assert verdict.answer == answer
    assert words in f"{verdict.headline} {verdict.detail}"


def test_a_run_without_self_training_is_not_compared_with_itself():
    verdict = judge(scored("test", 100, 10, 0), "zero-shot", self_trained=False, stopped=None)
    assert (verdict.answer, verdict.gain_low) == ("no_self_training", None)
    assert "(zero-shot). It is right on 90.0% of 100 test rows" in verdict.detail


def test_calibration_error_is_the_mean_gap_within_bins():
    probabilities = np.array([[1.0, 0.0]] * 4 + [[0.6, 0.4]] * 6)
    truth = np.array([0, 0, 0, 1] + [0] * 6)
    assert reliability(truth, probabilities).error == pytest.approx(0.4 * 0.25 + 0.6 * 0.4)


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

    pool = [f"={ATTACK} {text}" for text in task["rows"]["unlabeled"]]
    rows = {role: marked(task["rows"][role]) for role in ("labeled", "test")}
    jaxst.train(task["config"], **rows, unlabeled=pool, out=tmp_path / "<b>run")
    page = Elements((tmp_path / "<b>run" / "report.html").read_text())
    assert f"={ATTACK}" in page.text
    assert not page.tags & {"script", "img", "b", "link", "iframe"}
    assert not page.attributes & {"onerror", "src", "href"}
    for name in ("audit.csv", "label_next.csv"):
        assert "'=<script>" in (tmp_path / "<b>run" / name).read_text()


def test_a_run_with_nothing_to_score_still_gets_a_report(checkpoint, tmp_path):
    settings = {"model": checkpoint("bert-nli"), "classes": list(toy.TOPICS), "out": tmp_path}
    jaxst.train(method="zero-shot", **settings)
    assert "This run did no self-training." in (tmp_path / "report.html").read_text()
