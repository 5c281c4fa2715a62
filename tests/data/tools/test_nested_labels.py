"""Labels that are nested in objects or spread over columns, and batches of chat requests."""

import json

import pandas as pd
import pytest

from jaxst.data.tables import ReadOptions, read
from jaxst.errors import JaxstError

TEXTS = [f"The {thing} does not work today" for thing in ("lid", "link", "app", "tap", "key")]
LABELS = [["fault"], ["login"], ["login", "fault"], ["fault"], ["login"]]
ROWS = list(zip(TEXTS, LABELS, strict=True))
NUMBERS = {"fault": 0, "login": 1}


def rows_of(source, **options):
    rows = read(source, ReadOptions(**options), labels="sought", lists=True)
    return list(zip(rows.texts(), rows.label_lists(), strict=True))


def vertex(text, labels):
    names = [{"displayName": label} for label in labels]
    key = "classificationAnnotation"
    return {"textContent": text} | ({f"{key}s": names} if names[1:] else {key: names[0]})


def ground_truth(text, labels):
    about = {"job-name": "labeling-job/a", "creation-date": f"2024-01-01T10:{len(text)}"}
    if not labels[1:]:
        return {"source": text, "a": 7, "a-metadata": about | {"class-name": labels[0]}}
    names = {str(NUMBERS[label]): label for label in labels}
    return {"source": text, "a": list(map(int, names)), "a-metadata": about | {"class-map": names}}


def columns(*names):
    return lambda text, labels: {"text": text} | dict(zip(names, [*labels, ""], strict=False))


@pytest.mark.parametrize(
    "tool",
    [vertex, ground_truth, columns("label1", "label2"), columns("Topic", "Secondary topic")],
)
@pytest.mark.parametrize("container", ["jsonl", "csv"])
def test_nested_and_spread_labels(save, tool, container):
    rows = [tool(*row) for row in ROWS]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    content = lines if container == "jsonl" else pd.DataFrame(rows).to_csv(index=False)
    assert rows_of(save(content, f"data.{container}")) == ROWS


@pytest.mark.parametrize("header", ["", "text,label\n", "text,label,\n", "text,label,label\n"])
def test_further_classes_in_further_cells(save, header):
    lines = "".join(",".join([text, *labels]) + "\n" for text, labels in ROWS)
    assert rows_of(save(header + lines)) == ROWS


def test_an_unquoted_comma_is_no_further_class(save):
    with pytest.raises(JaxstError, match="line 4: 3 cells"):
        read(save("text,label\none,fault\ntwo,login\nwell, three,fault\nfour,fault\n"))


@pytest.mark.parametrize(
    "more",
    [
        {"label2": ["fault", "fault", "login", "", ""]},  # another annotator
        {"label2": ["lid", "link", "app", "lid", "link"]},  # a finer level
        {"corrected": ["login", "", "", "", ""]},
    ],
)
def test_other_columns_beside_the_label_add_no_class(more):
    firsts = [labels[0] for labels in LABELS]
    assert read({"text": TEXTS, "label": firsts} | more).labels() == firsts


def test_rasa_yaml(save):
    content = """version: "3.1"
nlu:
- intent: no
  examples: |
    - not on [Monday](day), thanks
    - not from [Rome]{"entity": "city", "role": "start"} or [Oslo][{"entity": "city"}]
- synonym: Rome
  examples: |
    - Roma
- intent: greet
  examples:
  - text: |
      hello [sic] there
    metadata: {mood: good}
"""
    assert rows_of(save(content, "nlu.yml")) == [
        ("not on Monday, thanks", ["no"]),
        ("not from Rome or Oslo", ["no"]),
        ("hello [sic] there", ["greet"]),
    ]
    with pytest.raises(JaxstError, match="no section 'nlu'"):
        read(save("stories:\n- story: a\n", "stories.yml"))


def test_the_list_of_texts_is_found_among_other_lists(save):
    examples = [{"text": text, "intent": labels[0], "entities": []} for text, labels in ROWS]
    lists = {"entity_synonyms": [{"value": "lid"}], "common_examples": examples}
    path = save(json.dumps({"rasa_nlu_data": lists}), "nlu.json")
    assert rows_of(path) == [(text, labels[:1]) for text, labels in ROWS]


def turns(text):
    return [{"role": "system", "content": "Sort the ticket."}, {"role": "user", "content": text}]


@pytest.mark.parametrize(
    "request_for",
    [
        lambda text: {"url": "/v1/chat/completions", "body": {"messages": turns(text)}},
        lambda text: {"url": "/v1/responses", "body": {"model": "m", "input": turns(text)}},
        lambda text: {"url": "/v1/embeddings", "body": {"model": "m", "input": text}},
        lambda text: {"body": json.dumps({"messages": turns(text)})},
        lambda text: {"params": {"system": "Sort the ticket well.", "messages": turns(text)[1:]}},
        lambda text: {"request": {"contents": [{"role": "user", "parts": [{"text": text}]}]}},
    ],
)
def test_a_request_gives_its_last_user_message(request_for):
    source = [{"custom_id": f"r{at}"} | request_for(text) for at, text in enumerate(TEXTS)]
    assert rows_of(source) == [(text, None) for text in TEXTS]


def test_a_batchs_output_is_refused():
    reply = {"body": {"choices": [{"message": {"role": "assistant", "content": "fault"}}]}}
    source = [{"custom_id": "r0", "response": reply, "error": {"message": "It was too long"}}]
    with pytest.raises(JaxstError, match="answers but no texts"):
        read(source)


def flat(at, text, **more):
    return {"id": at, "annotation_id": at + 1, "annotator": 1, "text": text, **more}


def test_label_studios_rating_does_not_win_over_its_label():
    stars = json.dumps([{"rating": 4}])
    source = [flat(at, t, label=labels[0], stars=stars) for at, (t, labels) in enumerate(ROWS)]
    assert rows_of(source) == [(text, labels[:1]) for text, labels in ROWS]
    assert rows_of(source, label_column="stars")[0][1] == ["4"]


def test_an_unannotated_task_of_label_studio_has_no_label():
    source = [flat(at, text, label=labels[0]) for at, (text, labels) in enumerate(ROWS)]
    source[0] |= {"annotation_id": None, "annotator": None}
    assert [labels for _, labels in rows_of(source)[:2]] == [None, ["login"]]


def test_columns_that_label_studios_sdk_renamed():
    source = [
        flat(at, f"a note on row {at}", label=labels[0], _data_text=text, _data_label="old")
        for at, (text, labels) in enumerate(ROWS)
    ]
    assert rows_of(source) == [(text, labels[:1]) for text, labels in ROWS]
