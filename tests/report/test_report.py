import html.parser
import re

import numpy as np
import pytest

import jaxst
from jaxst.report import charts
from jaxst.report.page import without_folders
from tests import toy
from tests.resuming import interrupt

ATTACK = '<script>alert(1)</script><img src=x onerror="alert(2)">'


def test_many_classes_share_one_colour_for_the_small_ones():
    names = [f"c{i}" for i in range(20)]
    shares = charts.class_shares({"a": np.arange(20), "b": np.eye(20)[0]}, names)
    assert shares.names == ["c0", *names[12:], "the other 11 classes"]
    assert [sum(parts) for _, parts in shares.bars] == pytest.approx([1, 1])


def test_confusion_counts_by_true_class():
    found = charts.confusion_matrix(np.array([0, 0, 0, 1]), np.array([0, 1, 1, 0]))
    assert found == [(0, 0, 1, 1 / 3), (0, 1, 2, 2 / 3), (1, 0, 1, 1.0)]


def test_a_warning_loses_its_folders_and_keeps_its_other_slashes(tmp_path):
    (folder := tmp_path / "Ann Lee, 2024" / "sets").mkdir(parents=True)
    message = "{0}few.csv and '{0}model/' have N/A, a / b and/or https://example.org/tmp/x."
    assert without_folders(message.format(f"{folder}/")) == message.format("")
    assert without_folders(f"See {folder}/.") == "See sets/."


def test_the_report_names_no_folder(task, tmp_path):
    blank = [*task["rows"]["labeled"], ("", "fruit")]
    rows = task["rows"] | {"labeled": toy.write_csv(tmp_path / "few.csv", blank)}
    run = jaxst.train(task["config"], **rows, out=tmp_path / "run")
    root, page = str(tmp_path.parent), (tmp_path / "run" / "report.html").read_text()
    assert any(root in warning for warning in run.metrics["warnings"])
    assert root not in page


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


def test_the_models_quality_comes_first_and_the_verdict_after_it(finished):
    folder, run = finished
    page = (folder / "report.html").read_text()
    assert re.findall(r"<h[123]>(.*?)</h", page) == [
        f"The model is right on {run.metrics['test']['accuracy']:.1%} of texts.",
        *("Each class", "The commonest mistakes", "Confusion matrix", "Reliability"),
        *("Label these next", "Did self-training help?", run.metrics["verdict"]["headline"]),
        *("Class shares", "Scores of the chosen rows", "Weights of the chosen rows"),
        "About the run",
    ]
    assert all(line in " ".join(Elements(page).text.split()) for line in run.metrics["summary"])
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


def test_a_mistake_is_shown_with_its_own_text(task, tmp_path):
    test = [*task["rows"]["test"], ("golf judo rugby w1", "fruit")]
    asked = {"method": "supervised", "labeled": task["rows"]["labeled"], "test": test}
    metrics = jaxst.train(task["config"], **asked, out=tmp_path).metrics
    text = " ".join(Elements((tmp_path / "report.html").read_text()).text.split())
    assert re.search(
        r"fruit predicted as sport · \d rows?, \d+% of the class golf judo rugby w1", text
    )
    assert metrics["by_class"]["fruit"]["rows"] == 21


def test_every_warning_reaches_the_report_the_metrics_and_the_terminal(task, tmp_path, capsys):
    settings = task["config"] | {"log": {}, "st": {"epochs": 1}, "data": {"max_length": 8}}
    settings["nest"] = settings["nest"] | {"gamma": 1 - 1e-7}
    # The first round's warning must survive the interruption in the second.
    interrupt(settings, tmp_path, 13, **task["rows"])
    metrics = jaxst.train(settings, **task["rows"], out=tmp_path).metrics
    page, terminal = Elements((tmp_path / "report.html").read_text()).text, capsys.readouterr().err
    for words in ("passed gamma", "under st have no effect", "truncated to 8 tokens"):
        assert all(words in place for place in (page, terminal, str(metrics["warnings"])))
    assert all(line in terminal for line in metrics["summary"])
    assert metrics["verdict"]["answer"] == "no_self_training"
    assert "No pseudo-label passed" in page


def test_two_labels_a_class_raise_no_library_warning(task, recwarn):
    labeled = [(text, str(i // 2)) for i, text in enumerate(task["rows"]["unlabeled"][:24])]
    quick = {"method": "supervised", "finetune": {"steps": 0, "folds": 2}}
    jaxst.train(task["config"], **quick, labeled=[*labeled, *(("w1", f"c{i}") for i in range(20))])
    assert not [str(warning.message) for warning in recwarn]


def test_a_run_with_nothing_to_score_still_gets_a_report(checkpoint, tmp_path):
    settings = {"model": checkpoint("bert-nli"), "classes": list(toy.TOPICS), "out": tmp_path}
    jaxst.train(method="zero-shot", **settings)
    assert "This run did no self-training." in (tmp_path / "report.html").read_text()
