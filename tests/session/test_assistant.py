"""A session's LLM, against the stand-in server."""

import concurrent.futures
import contextlib
import csv
import threading
import types

import pytest

import jaxst
from jaxst import JaxstError, cli
from jaxst.data import tables
from jaxst.page import server as page_server
from jaxst.page.actions import Actions
from jaxst.session.learner import Learner
from tests import toy
from tests.session.conftest import ROWS
from tests.teachers.stand_in import StandIn, completion, error, rightly, text_of

TRUTH, KEY = [label for _, label in ROWS], "sk-not-a-real-key-1234"
FRUIT, SPORT, WEATHER = map(TRUTH.index, ("fruit", "sport", "weather"))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with StandIn() as server:
        yield server


@pytest.fixture
def start(open_session, server):
    def start(budget=10, **arguments):
        llm = {"model": "m", "base_url": server.url, "budget": budget}
        return open_session(**{"classes": list(toy.TOPICS), "llm": llm} | arguments)

    return start


def test_a_proposal_is_no_label_until_it_is_confirmed(start, server, capsys, monkeypatch):
    monkeypatch.setattr(Learner, "embed", lambda *_: False)
    session = start()
    session.label({50: TRUTH[50]})
    journal = (session.folder / "journal.jsonl").read_bytes()
    assert not server.requests
    found = session.propose([0, 1, 1, 50])
    assert f"{server.url}, on this machine. The budget has 10 of 10" in capsys.readouterr().err
    assert [row["proposal"] for row in found] == [*TRUTH[:2], None]
    assert [m["content"] for m in server.requests[0]["messages"][1:-1:2]] == [ROWS[50][0]]
    assert (session.folder / "journal.jsonl").read_bytes() == journal
    read = tables.read(str(session.folder), tables.ReadOptions(), labels="optional")
    assert (len(read), read.labeled().texts()) == (len(ROWS), [ROWS[50][0]])
    session.label({1: TRUTH[1]})
    assert session.proposals == {0: TRUTH[0]}
    actions = Actions(session)
    lines, labels = list(actions.predictions_table()), list(actions.labels_table())
    actions.close()
    rows = list(csv.reader(lines))
    assert [rows[1 + row][-2:] for row in (0, 1, 50)] == [
        [TRUTH[0], "LLM"],
        [TRUTH[1], "LLM, confirmed by you"],
        [TRUTH[50], "you"],
    ]
    assert len(labels) == 1 + 2
    assert not [f for f in session.folder.iterdir() if KEY.encode() in f.read_bytes()]


def test_the_budget_holds_across_restarts_and_no_text_is_sent_twice(start, server):
    first = start(4)
    first.propose(range(3))
    second = start(4)
    with pytest.raises(JaxstError, match="opened again"):
        first.propose([9])
    second.add_class("cars")
    assert [row["proposal"] for row in second.propose(range(6))] == [*TRUTH[:4], None, None]
    for ask in (second.propose, second.name_group):
        with pytest.raises(JaxstError, match="budget of 4 calls to m is spent"):
            ask([5])
    start(5).propose(range(6))
    plain = start(llm=None)
    assert (plain.proposals, plain.assistant.status()) == (dict(enumerate(TRUTH[:5])), None)
    with pytest.raises(JaxstError, match="has no LLM"):
        plain.propose([7])
    assert sorted(server.paid) == sorted(toy.texts(ROWS[:5]))


def test_proposals_follow_their_classes(start):
    session = start()
    session.propose([FRUIT, SPORT, WEATHER])

    def proposed():
        return [session.proposals.get(row) for row in (FRUIT, SPORT, WEATHER)]

    session.rename("fruit", "food")
    session.rename("sport", "fruit")
    assert proposed() == ["food", "fruit", "weather"]
    session.merge("food", "fruit")
    assert proposed() == ["fruit", "fruit", "weather"]
    session.delete_class("weather")
    session.add_class("cars")  # It gets the deleted class's number.
    session = start()
    assert proposed() == ["fruit", "fruit", None]
    for _ in range(3):
        session.undo()
    assert proposed() == ["food", "fruit", "weather"]


def test_a_proposal_may_have_several_classes_or_none(start):
    session = start(unlabeled=["apple rugby", "nothing", "rugby"], multi_label=True)
    session.propose(range(3))
    assert session.proposals == {0: ["fruit", "sport"], 1: [], 2: ["sport"]}
    session.delete_class("sport")
    assert session.proposals == {0: ["fruit"], 1: []}


def test_a_mistake_costs_nothing(start, server):
    session = start(classes=["fruit"])
    with pytest.raises(JaxstError, match="at least two"):
        session.propose([FRUIT])
    session.add_class("sport")
    server.respond = lambda request: error(401, f"{KEY} is wrong")
    with pytest.raises(JaxstError, match="did not accept the key"):
        session.propose([FRUIT, SPORT])
    assert (len(server.requests), session.assistant.status()["left"]) == (1, 10)
    server.respond = rightly
    assert session.propose([FRUIT])[0]["proposal"] == "fruit"


def test_a_group_is_named_once_from_its_first_texts(start, server):
    server.respond = lambda request: completion('{"name": "things"}')
    for _ in range(2):
        session = start()
        assert session.name_group(range(30)) == "things"
    [request] = server.requests
    assert text_of(request).splitlines() == toy.texts(ROWS[:10])
    assert (list(session.classes), session.proposals) == (list(toy.TOPICS), {})
    server.respond = lambda request: completion(None, refusal="No.")
    with pytest.raises(JaxstError, match="gave no name"):
        session.name_group([40])


def test_closing_keeps_the_call_under_way_and_sends_no_more(start, server):
    session, arrived, released = start(), threading.Event(), threading.Event()
    server.respond = lambda request: arrived.set() or (released.wait(30) and rightly(request))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(session.propose, range(5))
        assert arrived.wait(30)
        session.label({9: "fruit"})
        threading.Timer(0.2, released.set).start()
        session.close()
        assert start().proposals == {0: TRUTH[0]}
    assert len(server.requests) == 1


def test_the_command_says_where_texts_go_and_sends_none(start, server, capsys, monkeypatch):
    page = contextlib.nullcontext(("an address", types.SimpleNamespace(run=lambda _: None)))
    monkeypatch.setattr(page_server, "page_of", lambda *_: page)
    with start() as session:
        session.propose([0])
    capsys.readouterr()
    flags = ["--llm", "m", "--llm.base_url", server.url, "--llm.budget", "7", "--no-browser"]
    assert not cli.main(["label", "--out", str(session.folder), *flags])
    assert f"{server.url}, on this machine. The budget has 6 of 7" in capsys.readouterr().err
    assert len(server.requests) == 1


def test_bad_settings_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(JaxstError, match="need a model"):
        jaxst.Session(["a text"], out=tmp_path / "new", llm={"budget": 3})
    assert not (tmp_path / "new").exists()


def test_a_run_on_the_session_does_not_pay_again_for_its_proposals(start, server):
    session = start(budget=30)
    session.label({row: TRUTH[row] for row in (FRUIT, SPORT, WEATHER)})
    session.propose(range(20, 50))
    llm = {"model": "m", "base_url": server.url, "budget": 40}
    figures = session.train(llm=llm, effort="quick", log={"progress": False}).metrics["llm"]
    assert (figures["calls"], figures["inherited"]) == (40, 30)
    assert len(server.requests) == len(set(map(text_of, server.requests))) == 40
