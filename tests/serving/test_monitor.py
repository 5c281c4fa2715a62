"""`jaxst monitor`, and the line on unfamiliar texts that ends `jaxst predict`."""

import csv
import dataclasses
import json

import pytest

from jaxst.cli import main
from jaxst.data.tables import ReadOptions, reading
from jaxst.serving.counting import read_sample
from tests import toy
from tests.serving.fakes import strangers

USUAL = toy.texts(toy.rows(300, 5))
CHANGED = [*USUAL, *strangers(50, "cars"), *strangers(50, "music")]


@pytest.fixture
def monitor(counter, tmp_path, capsys):
    """Returns the exit status, everything that was printed, and the JSON."""

    def run(rows, *flags, header=("text",)):
        rows = [[row] if isinstance(row, str) else row for row in rows]
        file = toy.write_csv(tmp_path / "month.csv", rows, header)
        status = main(["monitor", "model", file, "--out", str(tmp_path / "out"), *flags])
        record = tmp_path / "out/monitor.json"
        return status, "".join(capsys.readouterr()), status < 2 and json.loads(record.read_text())

    return run


def table(file):
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


def test_fresh_texts_of_the_same_kind_are_no_drift(monitor):
    status, said, record = monitor([*USUAL[:150], "", *USUAL[150:]])
    assert (status, record["rows"], record["drift"]) == (0, 300, False)
    assert "No drift" in said
    assert "assume" in said
    assert record["classes"]["fruit"]["share"]["estimate"] == pytest.approx(1 / 3, abs=0.02)


def test_new_classes_are_drift_and_come_as_groups(monitor, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 64)
    status, said, record = monitor(CHANGED)
    assert status == 1
    assert record["no_class"]["low"] < 0.25 < record["no_class"]["high"]
    assert record["classes"]["fruit"]["answers"] == 0.5
    assert record["classes"]["fruit"]["share"]["estimate"] == pytest.approx(0.25, abs=0.08)
    known = 1 - record["no_class"]["estimate"]  # The model is right on all of those.
    assert record["accuracy"]["estimate"] == pytest.approx(known, abs=0.02)
    asked = " ".join(row["text"] for row in table(tmp_path / "out/label_next.csv"))
    for word in ("brake", "flute"):
        assert any(word in " ".join(group["examples"]) for group in record["groups"])
        assert word in asked
    assert "An unfamiliar group" in said
    sampled = [CHANGED.index(row["text"]) for row in table(tmp_path / "out/sample.csv")]
    assert len(sampled) == 100
    assert 35 < sum(row >= 200 for row in sampled) < 65


def test_shifted_shares_alone_are_drift(monitor):
    status, said, record = monitor([*USUAL, *toy.texts(toy.rows(600, 6))[2::3]])
    assert (status, record["unfamiliar"]["drift"]) == (1, False)
    assert "It is the answer for 60%, and was for 33%" in said


def test_the_labeled_sample_corrects_the_shares_and_is_never_overwritten(monitor, tmp_path):
    monitor(CHANGED)
    sample, truth = tmp_path / "out/sample.csv", dict(toy.rows(300, 5))
    toy.write_csv(sample, [(row["text"], truth.get(row["text"], "new")) for row in table(sample)])
    typed = sample.read_bytes()
    for _ in range(2):
        _, said, record = monitor(CHANGED, "--labeled", str(sample))
        assert sample.read_bytes() == typed
    assert "sample.csv was edited" in said
    assert "assume" not in said
    assert record["labeled"] == 100
    assert record["accuracy"]["low"] < 0.75 < record["accuracy"]["high"]


@pytest.mark.parametrize("word", ["None", "no class", "unknown", "N/A", "-"])
def test_a_word_for_no_class_in_the_sample_counts_as_one(monitor, counter, tmp_path, word):
    counter.spec = dataclasses.replace(counter.spec, clean=True)
    rows = [*toy.rows(30, 5), *((text, word) for text in strangers(10, "cars")), (USUAL[40], "")]
    record = monitor(CHANGED, "--labeled", toy.write_csv(tmp_path / "sample.csv", rows))[2]
    assert (record["labeled"], record["no_class"]["estimate"]) == (40, 0.25)


def test_a_class_that_is_named_like_no_class_keeps_its_rows(counter, tmp_path):
    names = dict(zip(counter.spec.classes, ("not_applicable", "b", "c"), strict=True))
    counter.spec = dataclasses.replace(counter.spec, classes=tuple(names.values()), clean=True)
    rows = [(text, names[label].replace("_", " ")) for text, label in toy.rows(30, 5)]
    file = toy.write_csv(tmp_path / "sample.csv", rows)
    sample = read_sample(counter, file, ReadOptions(), lambda notes: None)
    assert sample.truth.sum(axis=0).tolist() == [10, 10, 10]


def test_the_sample_is_read_back_under_the_flags_that_read_the_file(counter, tmp_path, capsys):
    file, sample = tmp_path / "month.txt", tmp_path / "out/sample.csv"
    file.write_text("".join(f"{line}\n" for line in ["id;body", *(f"7;{t}" for t in USUAL)]))
    command = ["monitor", "model", str(file), "--text-column", "body", "--delimiter", ";"]
    assert main([*command, "--out", str(sample.parent)]) == 0
    truth = dict(toy.rows(300, 5))
    rows = [row | {"label": truth[row["body"]]} for row in table(sample)]
    toy.write_csv(sample, [row.values() for row in rows], list(rows[0]))
    assert main([*command, "--labeled", str(sample)]) == 0
    assert "On the 100 labeled rows, 100%" in capsys.readouterr().out


def test_a_folder_with_other_files_is_refused(monitor, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/label_next.csv").write_text("mine")
    status, said, _ = monitor(USUAL)
    assert (status, (tmp_path / "out/label_next.csv").read_text()) == (2, "mine")
    assert "monitor did not write it" in said


@pytest.mark.parametrize(
    ("column", "form", "flags"),
    [
        ("created_at", "2026-{month:02}-{day:02}T09:30:00Z", []),
        ("when", "{day}/{month}/2026", ["--date-column", "when", "--date-format", "%d/%m/%Y"]),
    ],
)
def test_a_date_column_gives_shares_over_time(monitor, tmp_path, column, form, flags):
    dates = [form.format(month=1 + row // 40, day=1 + row % 28) for row in range(400)]
    rows = [*zip(CHANGED, dates, strict=True), (USUAL[0], "")]
    _, said, record = monitor(rows, *flags, header=("text", column))
    periods = record["periods"]
    assert list(periods) == [f"2026-{month:02}" for month in range(1, 11)]
    assert periods["2026-01"]["unfamiliar"] < 0.3 < 0.9 < periods["2026-10"]["unfamiliar"]
    assert "1 row has no date" in said
    assert "Over time" in (tmp_path / "out/monitor.html").read_text()


def test_dates_of_another_form_are_never_guessed(monitor):
    rows = [(text, f"{1 + row % 28:02}/03/2026") for row, text in enumerate(USUAL)]
    status, said, record = monitor(rows, header=("text", "date"))
    assert (status, record["periods"]) == (0, {})
    assert "--date-format" in said
    for flags in (["--date-format", "%m/%d/%Y"], ["--date-column", "day"]):
        assert monitor(rows, *flags, header=("text", "date"))[0] == 2


def test_texts_stay_text_in_the_page_the_tables_and_the_terminal(monitor, tmp_path):
    _, said, _ = monitor([*USUAL, *(f"=1 <b>\x1b {text}" for text in strangers(100, "cars"))])
    page = (tmp_path / "out/monitor.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert "\x1b" not in said + page
    assert not any(row["text"][0] == "=" for row in table(tmp_path / "out/label_next.csv"))


def test_a_model_without_a_reference_needs_labels_and_gives_no_verdict(monitor, counter, tmp_path):
    counter.reference = None
    status, said, _ = monitor(USUAL)
    assert (status, "--labeled" in said) == (2, True)
    labeled = toy.write_csv(tmp_path / "labeled.csv", toy.rows(300, 5)[:90])
    status, said, record = monitor(USUAL, "--labeled", labeled)
    assert (status, record["drift"]) == (0, None)
    assert "not tested for drift" in said


@pytest.mark.parametrize(("texts", "is_said"), [(USUAL, False), (CHANGED, True)])
def test_predict_ends_with_a_line_on_unfamiliar_texts(counter, tmp_path, capsys, texts, is_said):
    file = toy.write_csv(tmp_path / "month.csv", [[text] for text in texts], ["text"])
    assert main(["predict", "model", file]) == 0
    assert ("are unfamiliar" in capsys.readouterr().err) == is_said
