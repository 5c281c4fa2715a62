"""Each job of the page, done in a real browser."""

import re
import threading

import pandas as pd
import pytest

from jaxst.session.vectors import Vectors
from tests import toy
from tests.teachers.stand_in import StandIn, completion, error, rightly

expect = pytest.importorskip("playwright.sync_api").expect
ROWS = toy.rows(101, 1, topical=6)
TRUTH = [label for _, label in ROWS]


def shown_row(page):
    return int(re.match(r"Row (\d+)", page.locator(".reading .faint").inner_text())[1]) - 1


def answer(page, *keys, typed=""):
    """Answers the text that is shown, waits for the next, and returns the answered row."""
    row = shown_row(page)
    page.keyboard.type(typed)
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator(".reading .faint")).not_to_contain_text(f"Row {row + 1} ")
    return row


def test_a_group_is_named_without_its_strays_and_search_results_are_labeled(serve, visit):
    session, address = serve()
    page = visit(address)
    page.get_by_label("Groups").fill("3")
    page.get_by_role("button", name="Group again").click()
    expect(page.locator(".group")).to_have_count(3)
    page.locator(".group").first.click()
    expect(page.get_by_label("Name their class")).to_be_focused()
    texts = page.locator(".texts .text").all_inner_texts()
    page.keyboard.type("first")
    for key in ("ArrowDown", "ArrowDown", "Space", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".group").last).to_contain_text(f"1 of {len(texts)} texts left")
    assert {ROWS[row][0] for row in session.labels} == set(texts) - {texts[1]}
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#tally")).to_have_text("0 labels")

    page.get_by_role("link", name="Search").click()
    query = page.get_by_label("Words, or a description")
    query.fill("rugby zebra")
    query.press("Enter")
    expect(page.get_by_text("No text holds all these words")).to_be_visible()
    query.fill("rugby judo")
    query.press("Enter")
    page.get_by_label("Name their class").fill("sport")
    page.get_by_role("button", name="as a new class").click()
    rows = [row for row, (text, _) in enumerate(ROWS) if "rugby" in text and "judo" in text]
    expect(page.locator(".chip")).to_have_count(len(rows))
    assert session.labels == dict.fromkeys(rows, "sport")
    query.fill("rain snow wind fog hail frost")
    page.get_by_label("By meaning").check()
    expect(page.locator(".texts li")).to_have_count(30)
    assert dict(ROWS)[page.locator(".texts .text").first.inner_text()] == "weather"


def test_suggestions_take_one_key_each(serve, visit):
    session, address = serve(labeled=ROWS[:9])
    page = visit(address)
    expect(page.locator("#status")).to_be_hidden()
    while session.learner.model is None:
        page.wait_for_timeout(50)
    page.reload()
    row = answer(page, "2")
    expect(page.locator(".llm")).to_be_hidden()
    assert session.labels[row] == "sport"
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".reading .faint")).to_contain_text(f"Row {row + 1} ")
    assert row not in session.labels
    guess = page.locator(".choice").first
    expect(guess).to_contain_text("guess")
    name = guess.locator("bdi").inner_text()
    assert session.labels_of([answer(page, "Enter")]) == [name]
    assert session.labels_of([answer(page, "ArrowRight")]) == [None]
    assert session.labels_of([answer(page, "0")]) == ["none of these"]
    expect(page.locator(".reading")).to_contain_text("Drawn at random")
    expect(page.locator(".choice.default")).to_have_count(0)
    assert session.labels_of([answer(page, "Enter", typed="eath")]) == ["weather"]
    assert session.labels_of([answer(page, "Enter", typed="room 101")]) == ["room 101"]


def test_the_page_works_before_any_text_is_embedded_and_with_several_labels(
    serve, visit, monkeypatch
):
    released = threading.Event()
    monkeypatch.setattr(Vectors, "embed", lambda *_: released.wait())
    session, address = serve(classes=[f"topic {n}" for n in range(30)], multi_label=True)
    try:
        page = visit(address)
        expect(page.locator("#status")).to_contain_text("0 of 101")
        expect(page.locator(".choice")).to_have_count(9)
        page.keyboard.type("topic 27")
        page.keyboard.press("Enter")
        assert session.labels_of([answer(page, "1", "2", "1", "Enter")]) == [
            ["topic 1", "topic 27"]
        ]
        assert session.labels_of([answer(page, "0")]) == [[]]
    finally:
        released.set()


def test_classes_are_reviewed_and_edited_and_a_model_is_trained(serve, visit, tmp_path):
    session, address = serve()
    rows = session.pool.shuffled[:45].tolist()
    session.label({row: TRUTH[row] for row in rows[:24]})
    page = visit(address + "#classes")
    expect(page.locator(".summary")).to_contain_text("from 24 random texts")
    wrong = next(row for row in rows[24:] if TRUTH[row] == "fruit")
    session.label({row: TRUTH[row] for row in rows} | {wrong: "sport"})
    expect(page.locator(".summary svg")).to_contain_text("45 labels")
    page.locator(".suspect", has_text=ROWS[wrong][0]).get_by_text("Change to fruit").click()
    count = sum(TRUTH[row] == "fruit" for row in rows)
    cells = page.locator("tr", has_text="fruit").locator("td")
    expect(cells).to_have_text(
        [str(count), re.compile(r"\d\d%"), re.compile(f"of {count}"), "Edit"]
    )

    page.get_by_role("link", name="Train").click()
    page.get_by_role("button", name="Train").click()
    expect(page.get_by_role("progressbar", name="Training")).to_be_visible()
    expect(page.locator(".outcome")).to_contain_text("Trained on 45 labels")
    page.get_by_label("Type a text").fill("rugby golf judo tennis chess")
    page.keyboard.press("Enter")
    expect(page.locator(".answers th").first).to_have_text("sport")
    with page.expect_popup() as report:
        page.get_by_role("link", name="Open the report").click()
    expect(report.value.locator("body")).to_contain_text("The model is right on")
    found = {}
    for name in ("Labels", "Predictions"):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        found[name] = pd.read_csv(download.value.path())
    assert set(zip(found["Labels"].text, found["Labels"].label, strict=True)) == {
        ROWS[r] for r in rows
    }
    assert found["Predictions"].labeled_by.value_counts().to_dict() == {
        "trained model": 56,
        "you": 45,
    }
    assert (found["Predictions"].label == TRUTH).mean() > 0.9

    page.get_by_role("link", name="Classes").click()
    page.get_by_label("Edit fruit").click()
    page.get_by_label("Name", exact=True).fill("sport")
    page.get_by_label("Description").fill("apple and pear")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("use Merge")
    page.get_by_label("Name", exact=True).fill("food")
    page.keyboard.press("Enter")
    page.get_by_label("Edit weather").click()
    page.get_by_label("Merge into").select_option("sport")
    page.get_by_role("button", name="Merge").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    assert session.classes == {"food": "apple and pear", "sport": None}
    page.get_by_label("Edit food").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#tally")).to_contain_text(f"{45 - count} labels")


def test_an_llm_proposes_labels_and_names_a_group_when_it_is_asked(serve, visit, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    released, name = threading.Event(), "<b id=bold>x</b> y"
    with StandIn(lambda request: error(401, "No")) as llm:
        settings = {"model": "m", "base_url": llm.url, "budget": 14}
        session, address = serve(labeled=ROWS[:9], llm=settings)
        page = visit(address + "#groups")
        expect(page.locator(".group").first).to_be_visible()
        page.get_by_role("link", name="Label", exact=True).click()
        bar = page.locator(".llm")
        expect(bar).to_contain_text(f"{llm.url}, on this machine. The budget has 14 of 14")
        assert not llm.requests
        page.get_by_role("button", name="propose 10 labels").click()
        expect(bar).to_contain_text("did not accept the key")

        llm.respond = lambda request: released.wait(60) and rightly(request)
        page.get_by_role("button", name="propose 10 labels").click()
        expect(bar).to_contain_text("Asking the LLM")
        assert session.labels_of([answer(page, "2")]) == ["sport"]
        released.set()
        expect(bar).to_contain_text("The LLM proposed labels")
        assert (len(llm.paid), len(session.labels)) == (10, 10)
        while not (found := session.suggest(1)[0])["is_random"]:
            assert found["proposal"] == TRUTH[found["row"]]
            session.skip([found["row"]])
        session.propose([found["row"]])
        page.reload()
        expect(page.locator(".reading")).to_contain_text("Drawn at random")
        expect(page.locator(".proposal")).to_have_count(0)
        answer(page, "ArrowRight")
        expect(page.locator(".proposal")).to_contain_text(f"proposes {TRUTH[shown_row(page)]}")
        row = answer(page, "ArrowUp")
        assert session.labels[row] == TRUTH[row]

        llm.respond = lambda request: completion(f'{{"name": "{name}"}}')
        page.get_by_role("link", name="Groups").click()
        page.locator(".group").first.click()
        page.get_by_role("button", name="suggest a name").click()
        expect(page.get_by_label("Name their class")).to_have_value(name)
        assert (name not in session.classes, page.locator("#bold").count()) == (True, 0)
        llm.respond = rightly
        page.get_by_role("button", name="LLM propose 2 labels").click()
        expect(bar).to_contain_text("The LLM proposed labels for 2 texts")
        expect(bar).to_contain_text("budget of 14 calls to m is spent")
        item = page.locator(".texts li", has=page.locator(".proposal")).first
        row = toy.texts(ROWS).index(item.locator(".text").inner_text())
        item.get_by_role("checkbox").focus()
        page.keyboard.press("ArrowRight")
        expect(page.locator(".texts li", has_text=ROWS[row][0]).locator(".chip")).to_be_visible()
        assert (session.labels[row], len(set(llm.paid)), len(llm.paid)) == (TRUTH[row], 14, 14)


def test_texts_stay_text_in_two_narrow_tabs_without_a_model(serve, visit, tmp_path):
    markup = "<b id=bold>x</b> &amp; " + "长" * 60
    (empty := tmp_path / "model").mkdir()
    session, address = serve(
        [f"{markup} {n}" for n in range(3)], classes=[markup, "b"], model=empty
    )
    first, second = visit(address), visit(address)
    first.set_viewport_size({"width": 360, "height": 700})
    expect(first.locator("#status")).to_contain_text("The model has stopped")
    expect(first.locator(".reading .text")).to_contain_text(markup)
    assert shown_row(first) == shown_row(second)
    row = answer(first, "1")
    answer(second, "2")
    expect(second.locator("#toast")).to_contain_text("another tab")
    other = answer(second, "2")
    assert session.labels == {row: markup, other: "b"}
    for screen in ("classes", "train", "search", "groups", "label"):
        first.locator(f"nav [href='#{screen}']").click()
        expect(first.locator("nav [aria-current]")).to_have_text(screen.title())
        assert first.locator("#bold").count() == 0
        assert first.evaluate("document.documentElement.scrollWidth") <= 360
    second.route("**/api/*", lambda route: route.abort())
    second.keyboard.press("1")
    expect(second.locator("#toast")).to_contain_text("that was not done")
    expect(second.locator("#status")).to_contain_text("not answering")
