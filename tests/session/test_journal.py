"""What a session keeps. Nothing here embeds a text."""

import os

import pytest

from jaxst import JaxstError, config
from jaxst.data import tables
from jaxst.runs import sessions
from jaxst.task.inputs import read_inputs
from tests import toy

TEXTS = ["an apple", "a pear", "", "golf", "An  Apple", "rain", "=1+1"]


def contents(session):
    return session.classes, session.labels


def test_every_change_is_restored_and_can_be_undone_after_reopening(open_session):
    session = open_session(TEXTS)
    steps = [
        lambda: session.label({0: "fruit", 1: "Fruit ", 3: "golf"}),
        lambda: session.add_class("weather", "rain or sun"),
        lambda: session.label({5: "weather", 1: None}),
        lambda: session.rename("golf", "sport"),
        lambda: session.describe("sport", "a game"),
        lambda: session.merge("weather", "sport"),
        lambda: session.delete_class("fruit"),
    ]
    before = []
    for step in steps:
        before.append(contents(session))
        step()
    assert before[1] == (dict.fromkeys(["fruit", "golf"]), {0: "fruit", 1: "fruit", 3: "golf"})
    session = open_session(None)
    assert contents(session) == ({"sport": "a game"}, {3: "sport", 5: "sport"})
    for earlier in reversed(before):
        session.undo()
        assert contents(session) == earlier
    with pytest.raises(JaxstError, match="nothing to undo"):
        session.undo()


def test_copies_of_a_text_share_a_label(open_session):
    session = open_session(TEXTS)
    session.label({4: "fruit"})
    assert session.labels_of([0, 1, 4]) == ["fruit", None, "fruit"]


def test_an_undo_never_takes_a_later_label_with_it(open_session):
    session = open_session(TEXTS)
    first, second = session.label({0: "fruit"}), session.label({1: "fruit"})
    session.label({3: "fruit"})
    with pytest.raises(JaxstError, match="later change"):
        session.undo(first)
    session.undo(second)
    assert session.labels == {0: "fruit", 3: "fruit"}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({7: "a"}, "no row 7"),
        ({-1: "a"}, "no row -1"),
        ({"0": "a"}, "no row '0'"),
        ({2: "a"}, "no text"),
        ({0: " "}, "needs a name"),
        ({0: float("nan")}, "needs a name"),
        ({0: "a" * 101}, "at most 100"),
        ({0: "a\x1b[2J"}, "control character"),
        ({0: ["a", "b"]}, "one label a text"),
    ],
)
def test_a_bad_label_is_refused_with_the_rest_of_its_call(open_session, labels, message):
    session = open_session(TEXTS)
    with pytest.raises(JaxstError, match=message):
        session.label({1: "fine"} | labels)
    assert contents(open_session(None)) == ({}, {})


def test_several_labels_merge_and_lose_a_class(open_session):
    session = open_session(TEXTS, multi_label=True)
    session.label({0: ["a", "b"], 1: [], 3: "c", 5: ["b", "c"]})
    session.merge("b", "a")
    session.delete_class("c")
    assert session.labels == {0: ["a"], 1: [], 3: [], 5: ["a"]}
    found = tables.read(session.folder, lists=True).label_lists()
    assert found == [["a"], [], None, [], None, ["a"], None]


def test_a_line_that_a_kill_cut_short_is_written_over(open_session):
    session = open_session(TEXTS)
    session.label({0: "fruit"})
    with (session.folder / "journal.jsonl").open("a") as file:
        file.write('{"change": "label", "set": {"labels": {"1": ' + " " * 500)
    open_session(None).label({3: "sport"})
    assert open_session(None).labels == {0: "fruit", 3: "sport"}


def test_a_label_that_could_not_be_saved_does_not_count(open_session, monkeypatch):
    def refuse(_):
        raise OSError("No space left on device")

    session = open_session(TEXTS)
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", refuse)
        with pytest.raises(JaxstError, match="not saved"):
            session.label({0: "fruit"})
    session.label({3: "sport"})
    assert session.labels == open_session(None).labels == {3: "sport"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('_journal": 1', '_journal": 2', "newer jaxst"), ('"label"', "", "Line 3 .* damaged")],
)
def test_a_journal_that_cannot_be_read_is_left_alone(open_session, old, new, message):
    session = open_session(TEXTS)
    session.label({0: "fruit"})
    file = session.folder / "journal.jsonl"
    file.write_text(changed := file.read_text().replace(old, new))
    with pytest.raises(JaxstError, match=message):
        open_session(None)
    assert file.read_text() == changed


def test_other_texts_and_other_folders_are_refused(open_session, tmp_path):
    open_session(TEXTS).label({0: "fruit"})
    with pytest.raises(JaxstError, match="other texts"):
        open_session(TEXTS[::-1])
    with pytest.raises(JaxstError, match="not a labeling session"):
        open_session(TEXTS, out=tmp_path)
    with pytest.raises(JaxstError, match="pairs"):
        open_session([{"text_a": "a", "text_b": "b"}], out=tmp_path / "new")
    moved = open_session(TEXTS[::-1], out=tmp_path / "new", labeled=tmp_path / "labels")
    assert moved.labels_of([6]) == ["fruit"]


def test_a_second_opening_in_one_process_closes_the_first(open_session):
    first = open_session(TEXTS)
    open_session(None).label({0: "fruit"})
    with pytest.raises(JaxstError, match="opened again"):
        first.label({1: "fruit"})


def test_the_same_command_takes_only_what_is_new_in_its_files(open_session):
    given = [("A PEAR", "fruit"), ("snow", "weather")]
    session = open_session(TEXTS, labeled=given, classes="fruit,weather,spare")
    assert (len(session), session.labels) == (7, {1: "fruit", 7: "weather"})
    session.rename("fruit", "food")
    session.delete_class("spare")
    session = open_session(
        TEXTS, labeled=[*given, ("golf", "sport")], classes="fruit,weather,spare"
    )
    assert list(session.classes) == ["food", "weather", "sport"]
    assert session.labels == {1: "food", 7: "weather", 3: "sport"}


def test_a_partly_labeled_pool_gives_its_labels(open_session, tmp_path):
    pool = toy.write_csv(tmp_path / "pool.csv", [("an apple", "fruit"), ("golf", ""), ("fog", "")])
    more = toy.write_csv(tmp_path / "more.csv", [("golf", "sport")])
    assert open_session(pool).labels == {0: "fruit"}
    assert open_session(pool, labeled=more, out=tmp_path / "2").labels == {0: "fruit", 1: "sport"}


def test_the_sample_is_the_answered_start_of_the_random_order(open_session):
    session = open_session()
    session.waits = False
    first, second, third, fourth, fifth = session.pool.shuffled[:5].tolist()
    session.label({second: "a", fifth: "a"})
    session.label({fourth: "a"}, bulk=True)
    assert session.estimate()["random"] == 0
    session.label({first: "b"})
    session.skip([third])
    assert session.estimate()["random"] == 2
    # The row that was labeled in bulk is asked about when its turn comes.
    (asked,) = session.suggest(1)
    assert (asked["row"], asked["label"], asked["is_random"]) == (fourth, "a", True)
    session.label({fourth: "b"})
    assert session.estimate()["random"] == 4


def test_the_seed_decides_the_order(open_session, tmp_path):
    orders = [open_session(seed=seed, out=tmp_path / str(seed)).pool.shuffled for seed in (0, 1)]
    assert orders[0].tolist() != orders[1].tolist()


def test_a_run_reads_the_folder_and_knows_which_rows_are_random(open_session):
    session = open_session(classes={"NA": "North America", "b": None})
    drawn, picked = session.pool.shuffled[[0, 50]].tolist()
    session.label({drawn: "NA", picked: "b", session.pool.shuffled[60]: "none of these"})
    given = {"labeled": str(session.folder)}
    asked = config.parse(sessions.beneath(given, config.parse(given)))
    assert asked.classes == {"NA": "North America", "b": None, "none of these": None}
    inputs = read_inputs(
        None, asked.labeled, None, asked.data, none_class=asked.none_class, classes=asked.classes
    )
    found = dict(zip(inputs.labeled.labels(), inputs.picked, strict=True))
    assert found == {"NA": False, "b": True, asked.none_class: True}
    assert (len(inputs.pool), inputs.labeled.extras, inputs.pool.extras) == (98, [], [])
    session.add_class("empty")
    with pytest.raises(JaxstError, match="No text is labeled 'empty'"):
        session.train()
