"""An update finds the earlier run's files, and takes the labels typed into any of them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import jaxst
from jaxst import JaxstError, config
from jaxst.runs import pipeline
from jaxst.runs.earlier import Earlier
from jaxst.runs.updating import read_update
from jaxst.store.settings import Request
from tests import toy

FEW, TEST, MORE = toy.rows(21, 0), toy.rows(59, 2), toy.rows(6, 7)
POOL = {f"{text} café": label for text, label in toy.rows(101, 1)}
CLASSES = list(toy.TOPICS)


@pytest.fixture(scope="module")
def settings(task):
    quick = {"effort": "quick", "report.label_next": 9, "log.progress": False}
    return quick | {"model": task["config"]["model"]}


@pytest.fixture(scope="module")
def original(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        toy.write_csv("few.csv", FEW)
        toy.write_csv("pool.csv", [[text] for text in POOL], ["text"])
        toy.write_csv("test.csv", TEST)
        jaxst.train(settings, labeled="few.csv", unlabeled="pool.csv", test="test.csv", out="r0")
    return folder


@pytest.fixture(autouse=True)
def project(original, tmp_path, monkeypatch):
    """A copy of the project, whose own files an update must prefer to the original's."""
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "project"))
    return tmp_path / "project"


@pytest.fixture(params=["with sources.json", "without"])
def _of_any_release(request, project):
    if request.param == "without":
        (project / "r0/sources.json").unlink()


def updated(run="r0", **settings):
    """The update's rows and classes, without training."""
    earlier = Earlier.read(str(run))
    return pipeline._read_task(Request(earlier.beneath(settings)), {}, earlier=earlier)[1]


def labels(update):
    rows = update.inputs.labeled
    return dict(zip(rows.texts(), rows.label_lists(), strict=True))


def note(update, part):
    return next((note for note in update.inputs.notes if part in note), None)


def type_in(file, typed, **saving):
    """Types labels into the rows of these numbers, and returns their texts."""
    rows = pd.read_csv(file, dtype=str)
    rows.loc[list(typed), "label"] = list(typed.values())
    rows.to_csv(file, index=False, **saving)
    return rows["text"][list(typed)].tolist()


def relabel(file, names):
    pd.read_csv(file, dtype=str).replace({"label": names}).to_csv(file, index=False)


@pytest.mark.usefixtures("_of_any_release")
def test_every_place_gives_its_labels_and_is_counted():
    asked = type_in("r0/label_next.csv", {0: "fruit", 1: "sport", 9: "weather"})
    type_in("few.csv", {1: "fruit"})
    in_pool = type_in(
        "pool.csv", {list(POOL).index(next(t for t in POOL if t not in asked)): "sport"}
    )
    toy.write_csv("r0/suspect_labels.csv", [(FEW[2][0], "fruit"), FEW[3]])
    wrong = [(MORE[0][0], "sport", "fruit"), (MORE[2][0], "", "fruit")]
    toy.write_csv("r0/wrong_labels.csv", wrong, ["text", "label", "model_guess"])
    update = updated(labeled=toy.write_csv("more.csv", MORE[2:]))

    expected = dict(FEW + MORE[2:]) | dict(zip(asked, ["fruit", "sport", "weather"], strict=True))
    expected |= {FEW[1][0]: "fruit", FEW[2][0]: "fruit", MORE[0][0]: "sport", in_pool[0]: "sport"}
    assert labels(update) == {text: [label] for text, label in expected.items()}
    assert len(update.inputs.labeled) == len(expected)
    assert note(update, "Labels:").replace(f"{Path.cwd()}/", "") == (
        "Labels: 18 from r0, 1 corrected from few.csv, 4 new from more.csv, 1 new from pool.csv, "
        "2 new and 1 corrected from r0/label_next.csv, 1 corrected from r0/suspect_labels.csv, "
        "1 new from r0/wrong_labels.csv."
    )
    # The first row of label_next.csv is drawn at random, so only the second counts as picked.
    assert (update.is_picked().sum(), note(update, "choose_from")) == (2, None)


def test_a_correction_finds_its_text_despite_case_and_spacing():
    update = updated(labeled=toy.write_csv("fix.csv", [(FEW[0][0].upper() + " ", "sport")]))
    assert (len(update.inputs.labeled), labels(update)[FEW[0][0]]) == (21, ["sport"])


def test_two_places_that_disagree_are_refused():
    (text,) = type_in("r0/label_next.csv", {0: "fruit"})
    with pytest.raises(JaxstError, match=r"'sport' in more.csv, row 1, but 'fruit' in r0/label_n"):
        updated(labeled=toy.write_csv("more.csv", [(text, "sport")]))
    assert len(updated(labeled=toy.write_csv("more.csv", [(text, "Fruit")])).inputs.labeled) == 22


def test_a_chain_keeps_corrections_and_blank_rows_and_sees_later_edits():
    type_in("r0/label_next.csv", {9: "weather"})
    blanks = [(text, "") for text, _ in MORE[1:]] + [(next(iter(POOL)), "")]
    first = jaxst.train(
        update="r0", labeled=toy.write_csv("more.csv", [MORE[0], *blanks]), out="r1"
    )
    assert first.metrics["rows"] == {"labeled": 22, "unlabeled": 106}
    assert jaxst.train(update="r0", labeled="more.csv", out="r1").metrics == first.metrics
    assert jaxst.train("r1/config.yaml").metrics == first.metrics

    (late,) = type_in("r0/label_next.csv", {0: "sport"})
    type_in("more.csv", {1: "fruit"})
    update = updated("r1", labeled="few.csv")
    found = [labels(update)[text] for text in (FEW[0][0], late, MORE[1][0])]
    assert found == [["weather"], ["sport"], ["fruit"]]
    assert (len(update.inputs.labeled), len(update.inputs.pool)) == (24, 105)
    assert note(update, "The correction stands")

    Path("few.csv").unlink()
    assert note(updated("r1"), "Cannot find few.csv")
    assert len(updated("r1").inputs.labeled) == 24


def test_a_deleted_row_keeps_its_label():
    toy.write_csv("few.csv", FEW[1:])
    update = updated()
    assert (len(update.inputs.labeled), bool(note(update, "no longer has 1 label"))) == (21, True)


def test_a_partly_labeled_pool_gives_new_labels_but_no_stale_ones(settings):
    toy.write_csv("one.csv", [*FEW, *((text, "") for text in POOL)], ["text", "category"])
    jaxst.train(settings, unlabeled="one.csv", out="a")
    type_in("a/label_next.csv", {9: "weather"})
    jaxst.train(update="a", out="b")
    rows = pd.read_csv("one.csv")
    rows.loc[21:30, "category"] = "sport"
    rows.to_csv("one.csv", index=False)
    update = updated("b")
    assert (len(update.inputs.labeled), len(update.inputs.pool)) == (31, 91)
    assert labels(update)[FEW[0][0]] == ["weather"]


def test_another_pool_replaces_the_earlier_one():
    update = updated(unlabeled=toy.write_csv("new.csv", [[text] for text, _ in MORE], ["text"]))
    assert update.inputs.pool.texts() == toy.texts(MORE)
    assert [Path(r.path).name for r in update.inputs.sources if r.in_pool] == ["new.csv"]


def test_a_table_that_a_spreadsheet_saved_with_losses_reads_as_it_was():
    saving = {"sep": ";", "encoding": "ascii", "errors": "replace"}
    (text,) = type_in("r0/label_next.csv", {0: "sport"}, **saving)
    assert "caf?" in Path("r0/label_next.csv").read_text()
    assert labels(updated()) == {t: [label] for t, label in [*FEW, (text, "sport")]}
    shutil.move("r0/label_next.csv", "copy.csv")
    assert labels(updated(labeled="copy.csv"))[text] == ["sport"]


def test_a_table_saved_as_a_workbook_is_read_and_a_row_typed_over_is_a_new_text():
    rows = pd.read_csv("r0/label_next.csv", dtype=str)
    rows.loc[0, ["text", "label"]] = "my own words", "fruit"
    rows.to_excel("r0/label_next (1).xlsx", index=False)
    assert labels(updated()).keys() - dict(FEW).keys() == {"my own words"}


@pytest.mark.usefixtures("_of_any_release")
def test_another_folders_files_of_the_same_names_are_never_read(original, project, monkeypatch):
    (project / "other").mkdir()
    monkeypatch.chdir(project / "other")
    for name in ("few.csv", "pool.csv", "test.csv"):
        toy.write_csv(name, toy.rows(30, 9))
    inputs = updated("../r0").inputs
    assert (inputs.pool.texts(), inputs.test.texts()) == (list(POOL), toy.texts(TEST))
    assert inputs.labeled.texts() == toy.texts(FEW)

    shutil.move("../r0", "r0")  # Now the run lies beside them, and its own are gone.
    if (record := Path("r0/sources.json")).exists():
        assert updated().inputs.pool.texts() == list(POOL)
        record.write_text(record.read_text().replace(str(original), str(project / "gone")))
    with pytest.raises(JaxstError, match=r"Cannot find pool\.csv.*--unlabeled"):
        updated()
    with pytest.raises(JaxstError, match=r"Cannot find test\.csv.*--test"):
        updated(unlabeled="../pool.csv")


def test_a_model_in_a_folder_is_found_from_elsewhere(settings, project, monkeypatch):
    shutil.copytree(settings["model"], "encoder")
    record = Path("r0/run.json")
    record.write_text(record.read_text().replace(settings["model"], "encoder"))
    assert Earlier.read("r0").beneath({})["model"] == "encoder"
    monkeypatch.chdir("..")
    assert Earlier.read("project/r0").beneath({})["model"] == str(project / "encoder")


@pytest.mark.parametrize(
    "typed", ["fruit | sport", "fruit and sport", "Fruit|sport", "fruit, sport", "fruit; sport"]
)
def test_several_typed_classes_are_several_labels(typed):
    (text,) = type_in("r0/label_next.csv", {2: typed})
    with pytest.raises(JaxstError, match=r"label_next\.csv, row 3.*--multi-label"):
        updated()
    update = updated(multi_label=True)
    assert (labels(update)[text], list(update.classes)) == (["fruit", "sport"], CLASSES)


def test_label_next_reads_the_same_as_a_new_runs_labeled_file(settings):
    type_in("r0/label_next.csv", dict.fromkeys(range(5), "fruit | sport"))
    task, _ = pipeline._read_task(Request(settings | {"labeled": "r0/label_next.csv"}), {})
    assert (list(task.config.classes), task.config.multi_label) == (CLASSES, True)
    assert not [note for note in task.inputs.notes if "choose_from" in note]


def earlier_answers(**names):
    audit = pd.read_csv("r0/audit.csv")
    return {t: [names.get(a, a)] for t, a in zip(audit["text"], audit["pseudo_label"], strict=True)}


def test_a_renamed_class_keeps_its_place_and_changes_no_answer():
    relabel("r0/label_next.csv", {"fruit": "food"})
    relabel("test.csv", {"fruit": "food"})
    for classes in (None, "food,sport,Weather"):
        update = updated(classes=classes)
        assert next(iter(update.classes)) == "food"
        assert update.change(earlier_answers(fruit="food"), None) == {"changed": 0}
    assert update.change(earlier_answers(fruit="sport"), None)["changed"] > 0.2


def test_no_label_removes_a_class_without_retyping_the_others():
    update = updated(no_label="fruit")
    assert (list(update.classes), len(update.inputs.labeled)) == (CLASSES[1:], 14)
    assert update.change(earlier_answers(), None) == {}


def test_classes_and_texts_that_look_like_formulas_change_no_answer(settings):
    signs = {"fruit": "+", "sport": "-", "weather": "=0"}
    rows = [(f"-{text}", signs[label]) for text, label in FEW]
    pool = toy.write_csv("pool.csv", [[f"={text}"] for text in POOL], ["text"])
    files = {"labeled": toy.write_csv("few.csv", rows), "unlabeled": pool}
    jaxst.train(settings, **files, classes=list(signs.values()), out="a")
    metrics = jaxst.train(update="a", out="b").metrics
    assert (metrics["update"], metrics["rows"]["labeled"]) == ({"changed": 0}, 21)


def test_a_run_that_lost_its_model_keeps_the_labels_typed_into_it():
    type_in("r0/label_next.csv", {0: "fruit"})
    typed = Path("r0/label_next.csv").read_bytes()
    shutil.rmtree("r0/model")
    assert len(updated().inputs.labeled) == 22
    assert jaxst.train("r0/config.yaml").model.classes == CLASSES
    assert Path("r0/label_next.csv").read_bytes() == typed


def test_the_earlier_score_is_not_quoted_if_that_run_trained_on_test_rows():
    scores = {"accuracy": 0.5}
    assert "earlier_score" in updated().change({}, scores)
    with Path("r0/examples.jsonl").open("a") as file:
        print(json.dumps({"text": TEST[0][0], "label": TEST[0][1]}), file=file)
    update = updated()
    assert (update.change({}, scores), len(update.inputs.labeled)) == ({}, 21)


def test_an_update_by_the_first_rules_keeps_the_rows_that_it_began_with():
    (text,) = type_in("r0/label_next.csv", {0: "fruit"})
    earlier, more = Earlier.read("r0"), toy.write_csv("more.csv", [*MORE, ("blank", "")])
    for labeled, texts in (None, [text, *dict(FEW)]), (more, toy.texts(FEW + MORE)):
        given = {"labeled": labeled, "unlabeled": None, "test": None}
        inputs = read_update(earlier, config.parse(earlier.beneath({})), given, True).inputs
        assert (inputs.labeled.texts(), inputs.pool.texts()) == (texts, list(POOL))


def test_a_run_from_an_earlier_model_is_not_scored_on_that_models_labeled_rows():
    settings = {
        "model": "r0/model",
        "labeled": toy.write_csv("more.csv", MORE),
        "unlabeled": "pool.csv",
    }
    with pytest.raises(JaxstError, match=r"trained on 21 texts of few\.csv"):
        jaxst.train(settings, test="few.csv")


def test_a_run_that_read_html_as_it_was_is_not_given_its_texts_twice():
    page = "<html><body><p>rain and snow</p></body></html>"
    toy.write_csv("few.csv", [*FEW, (page, "weather")])
    with Path("r0/examples.jsonl").open("a") as file:
        print(json.dumps({"text": page, "label": "weather"}), file=file)
    record = json.loads(Path("r0/run.json").read_text())
    del record["resolved"]["data.clean"]
    Path("r0/run.json").write_text(json.dumps(record))
    assert len(updated().inputs.labeled) == 22


def test_the_columns_of_a_new_file_do_not_apply_to_the_runs_own():
    toy.write_csv("more.csv", MORE, ["body", "kind"])
    columns = {"data": {"text_column": "body", "label_column": "kind"}}
    inputs = updated(labeled="more.csv", **columns).inputs
    assert [len(rows) for rows in inputs.parts.values()] == [len(FEW + MORE), len(POOL), len(TEST)]


def test_a_copied_projects_file_that_has_other_texts_is_not_passed_over_in_silence():
    toy.write_csv("few.csv", MORE)
    assert "name it with --labeled" in note(updated(), "few.csv has other texts")


def test_a_refusal_lists_the_classes_in_their_order():
    type_in("r0/label_next.csv", {0: "none"})
    with pytest.raises(JaxstError, match=f"--classes {','.join(CLASSES)},none"):
        updated()
