"""Each tool's export, rebuilt from its documented layout and saved in every container."""

import csv
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from jaxst.data import paraphrases
from jaxst.data.tables import ReadOptions, Roles, read, stream
from jaxst.errors import JaxstError

TEXTS = [
    "The kettle leaks at the base",
    "My password is not accepted",
    "The lid arrived cracked, sadly",
    "The reset link has expired",
    "The handle came off today",
    "Nobody has read this one yet",
]
SINGLE = [["fault"], ["login"], ["fault"], ["login"], ["fault"], None]
SEVERAL = [["fault", "login"], *SINGLE[1:]]
CLASSES = ["fault", "login"]


def annotation(labels, question="topic", **more):
    result = [{"from_name": question, "type": "choices", "value": {"choices": labels}}]
    return {"result": result if labels else [], "was_cancelled": not labels, **more}


def label_studio(i, text, labels):
    guess = [annotation(["stale"])]
    data = {"text": text, "label": "stale"}
    return {"id": i, "data": data, "annotations": [annotation(labels)], "predictions": guess}


def label_studio_flat(i, text, labels):
    answer = labels and (labels[0] if len(labels) == 1 else json.dumps({"choices": labels}))
    return {"annotation_id": i + 1, "annotator": 1, "id": i, "verdict": answer, "text": text}


def prodigy_choice(i, text, labels):
    options = [{"id": name, "text": name.title()} for name in CLASSES]
    answer = {"accept": labels or ["fault"], "answer": "accept" if labels else "reject"}
    return {"text": text, "_input_hash": i, "options": options, "label": "stale", **answer}


def argilla(i, text, labels):
    response = {"value": labels or ["fault"], "status": "submitted" if labels else "draft"}
    return {
        "id": f"r{i}",
        "fields": {"text": text},
        "suggestions": {"label": {"value": "stale"}},
        "responses": {"label": [response | {"user_id": "u"}]},
    }


def argilla_flat(i, text, labels):
    return {
        "id": f"r{i}",
        "text": text,
        "topic.responses": [labels or ["fault"]],
        "topic.responses.status": ["submitted" if labels else "discarded"],
        "topic.suggestion": "stale",
    }


def argilla_feedback(i, text, labels):
    status = "submitted" if labels else "discarded"
    response = {"user_id": "u", "value": labels or ["fault"], "status": status}
    return {"text": text, "label": [response], "label-suggestion": "stale", "external_id": i}


def argilla_classification(i, text, labels):
    status = "Validated" if labels else "Discarded"
    answer = {"annotation": labels or ["fault"], "annotation_agent": "u", "status": status}
    return {"text": text, "prediction": [{"label": "stale", "score": 0.9}], **answer}


def doccano(i, text, labels):
    return {"id": i, "text": text, "label": labels or [], "Comments": ""}


def doccano_joined(i, text, labels):
    return {"id": i, "text": text, "label": "#".join(labels or [])}


def chat(i, text, labels):
    turns = [("system", "Sort it."), ("user", "An example"), ("assistant", "stale"), ("user", text)]
    turns += [("assistant", json.dumps({"label": labels}))] * bool(labels)
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


def spacy(i, text, labels):
    return {"text": text, "cats": labels and {name: float(name in labels) for name in CLASSES}}


def one_hot_columns(i, text, labels):
    return {"id": i, "text": text} | {name: labels and int(name in labels) for name in CLASSES}


def printed_list(i, text, labels):
    return {"text": text, "label": labels}


TOOLS = {
    label_studio: "Label Studio",
    label_studio_flat: "Label Studio",
    prodigy_choice: "Prodigy",
    argilla: "Argilla",
    argilla_flat: "Argilla",
    argilla_feedback: "Argilla",
    argilla_classification: "Argilla",
    doccano: "doccano",
    doccano_joined: "doccano",
    chat: "conversations",
    spacy: "spaCy",
    one_hot_columns: "a column for each class",
    printed_list: "",
}


def export(tool, labels=SEVERAL):
    return [tool(i, *row) for i, row in enumerate(zip(TEXTS, labels, strict=True))]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(rows):
    csv.writer(content := io.StringIO()).writerows(rows)
    return content.getvalue()


def archive(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return path


def labels_of(source, **options):
    rows = read(source, ReadOptions(**options), labels="sought", lists=True)
    assert rows.texts() == TEXTS[: len(rows)]
    return rows.label_lists()


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("container", ["json", "jsonl", "csv", "parquet", "xlsx", "zip", "frame"])
def test_each_tool_in_each_container(tmp_path, tool, container):
    rows, source = export(tool), tmp_path / f"export.{container}"
    frame = pd.DataFrame(rows)
    writers = {
        "json": lambda: source.write_text(json.dumps(rows)),
        "jsonl": lambda: source.write_text(lines(rows)),
        "csv": lambda: frame.to_csv(source, index=False),
        "parquet": lambda: frame.to_parquet(source),
        "xlsx": lambda: frame.to_excel(source, index=False),
        "zip": lambda: archive(source, {"a/all.jsonl": lines(rows), "__MACOSX/._a": "\0"}),
    }
    if container == "frame":
        source = frame
    else:
        writers[container]()
    assert labels_of(source) == SEVERAL
    assert TOOLS[tool] in " ".join(read(source, labels="sought", lists=True).notes)


@pytest.mark.parametrize("tool", TOOLS)
def test_training_reads_single_labels_and_refuses_several(tool):
    plain = read(export(printed_list, SINGLE))
    assert read(export(tool, SINGLE), labels="required").digest() == plain.digest()
    with pytest.raises(JaxstError, match=r"row 1: .* several labels.*only one label"):
        read(export(tool), labels="required")
    assert [text for chunk in stream(export(tool)) for text in chunk.texts] == TEXTS


def test_label_studio_annotators_vote():
    votes = [
        [annotation(["fault"]), annotation(["login"]), annotation(["login"])],
        [annotation(["fault"]), annotation(["login"])],
        [annotation(["fault"]), annotation(["fault"]), annotation(["login"], ground_truth=True)],
        [annotation(["fault"], was_cancelled=True), annotation(["login"])],
        [annotation(None, was_cancelled=False)],
        [],
    ]
    tasks = [{"data": {"text": t}, "annotations": a} for t, a in zip(TEXTS, votes, strict=True)]
    assert labels_of(tasks) == [["login"], None, ["login"], ["login"], [], None]
    notes = " ".join(read(tasks).notes)
    assert "row 1: took the commonest" in notes
    assert "row 2, with no majority" in notes


def test_label_studio_questions_are_chosen_by_name():
    first, second = annotation(["fault"]), annotation(["high"], "urgency")
    path = {"from_name": "area", "value": {"taxonomy": [["Kitchen", "Kettles"]]}}
    span = {"from_name": "part", "value": {"start": 0, "end": 3, "choices": ["x"]}}
    result = [*first["result"], *second["result"], path, span]
    tasks = [{"data": {"text": TEXTS[0], "label": "old"}, "annotations": [{"result": result}]}]
    with pytest.raises(JaxstError, match=r"any of 'topic', 'urgency', 'area'\. "):
        read(tasks)
    assert labels_of(tasks, label_column="urgency") == [["high"]]
    assert labels_of(tasks, label_column="area") == [["Kitchen > Kettles"]]
    assert labels_of(tasks, label_column="data.label") == [["old"]]


def test_a_flat_export_does_not_prefer_an_imported_label():
    stale = ["login", "fault", "login", "fault", "login", "fault"]
    rows = [r | {"label": s} for r, s in zip(export(label_studio_flat, SINGLE), stale, strict=True)]
    with pytest.raises(JaxstError, match=r"any of 'verdict', 'label'.*--label-column"):
        read(rows)
    assert (
        labels_of(
            [
                {k.replace("verdict", "topic"): v for k, v in (r | {"label": "todo"}).items()}
                for r in rows
            ]
        )
        == SINGLE
    )
    order = ["text", "label", "id", "verdict", "annotator", "annotation_id"]
    assert labels_of([{key: row[key] for key in order} for row in rows]) == SINGLE
    rows[-1] |= {"annotation_id": None, "annotator": None}
    assert labels_of(rows) == SINGLE
    assert (
        read(rows, labels="required", trained=Roles(("text",), None, "label")).labels()[0]
        == "fault"
    )


def test_rows_of_one_task_are_merged_only_for_their_labels():
    rows = export(label_studio_flat, SINGLE)
    rows += [rows[0] | {"verdict": "login"}] * 2
    assert labels_of(rows) == [["login"], *SINGLE[1:]]
    assert len(read(rows, labels="ignored")) == len(next(stream(rows)).texts) == 8
    attached = paraphrases.attached(read(rows), rows, ReadOptions(), "text")
    assert attached.table["paraphrase"].to_pylist() == TEXTS


def test_repeated_texts_are_found_under_an_unusual_name():
    rows = export(label_studio_flat, SINGLE) * 3
    assert labels_of([{k.replace("text", "note"): v for k, v in r.items()} for r in rows]) == SINGLE


def test_prodigy_keeps_only_accepted_labels(save):
    answers = [
        (0, "a", "login", "reject"),
        (0, "a", "fault", "accept"),
        (1, "a", "fault", "reject"),
        (2, "a", "fault", "ignore"),
        (3, "a", "login", "accept"),
        (3, "b", "login", "reject"),
        (4, "a", "login", "accept"),
        (4, "b", "fault", "accept"),
    ]
    rows = [(TEXTS[i], i, *rest) for i, *rest in answers]
    path = save(table([["text", "_input_hash", "_session_id", "label", "answer"], *rows]))
    assert labels_of(path) == [["fault"], None, None, None, None]
    assert next(stream(path)).columns["label"][0] == "login"


def test_prodigy_with_one_label_offers_its_answers_as_classes():
    answers = zip(TEXTS, ["accept", "reject", "ignore"], strict=False)
    rows = [{"text": text, "label": "fault", "answer": answer} for text, answer in answers]
    assert "--label-column answer --no-label ignore" in read(rows).notes[0]
    assert labels_of(rows, label_column="answer", no_label="ignore") == [
        ["accept"],
        ["reject"],
        None,
    ]


def test_doccano_annotators_are_merged_but_splits_are_not(tmp_path):
    other = [["login"], None, ["login"], None, None, None]
    files = {"ann.jsonl": SINGLE, "bo.jsonl": other, "cy.jsonl": [["login"], *[None] * 5]}
    path = archive(tmp_path / "a.zip", {n: lines(export(doccano, v)) for n, v in files.items()})
    assert labels_of(path) == [["login"], ["login"], None, ["login"], ["fault"], None]
    assert read(path, labels="ignored").texts() == TEXTS
    assert labels_of(f"{path}#bo") == other
    rows = export(doccano, SINGLE)
    path = archive(
        tmp_path / "b.zip", {"train.jsonl": lines(rows[:4]), "test.jsonl": lines(rows[4:])}
    )
    with pytest.raises(JaxstError, match=r"'test.jsonl', 'train.jsonl'.*--part"):
        read(path)
    assert labels_of(path, part="train.jsonl") == SINGLE[:4]


def test_a_hash_inside_a_class_name_is_kept():
    rows = [
        doccano(i, TEXTS[i], None) | {"label": v} for i, v in enumerate(["C#", "C##Go", "No #1"])
    ]
    assert labels_of(rows) == [["C#"], ["C#", "Go"], ["No #1"]]


def test_one_hot_lists_give_positions_and_lists_of_ids_do_not():
    def rows(*lists):
        return [{"text": text, "label": cell} for text, cell in zip(TEXTS, lists, strict=False)]

    assert labels_of(rows([0, 0, 1], "[1 1 0]", np.zeros(3), None)) == [["2"], ["0", "1"], [], None]
    assert labels_of(rows([1], [0, 1])) == [["1"], ["0", "1"]]


def test_columns_of_flags_are_not_classes():
    rows = [{"text": t, "is_reply": i % 2, "has_link": i // 4} for i, t in enumerate(TEXTS)]
    assert labels_of(rows) == [None] * 6
    assert labels_of(rows, label_column="is_reply,has_link")[:2] == [[], ["is_reply"]]
    assert read(export(one_hot_columns, SINGLE)).labels() == [None] * 6  # as a pool
    dummies = pd.get_dummies(pd.DataFrame({"text": TEXTS[:2], "label": CLASSES}), columns=["label"])
    assert labels_of(dummies) == SINGLE[:2]


def test_qualtrics(save, save_workbook):
    header = ["StartDate", "Status", "ResponseId", "UserLanguage", "Q1", "Q2"]
    wording = ["Start Date", "Response Type", "Response ID", "User Language", "Topic", "Comment"]
    ids = [json.dumps({"ImportId": name}) for name in header]
    rows = [
        [
            "2024-05-01",
            "IP Address" if v else "Survey Preview",
            f"R_{i}",
            "EN",
            (v or CLASSES)[0],
            t,
        ]
        for i, (t, v) in enumerate(zip(TEXTS, SINGLE, strict=True))
    ]
    assert labels_of(save(table([header, wording, ids, *rows]))) == SINGLE
    assert labels_of(save_workbook(Sheet0=[header, wording, *rows]), label_column="Q1") == SINGLE
    assert labels_of(save(table(r[4:] for r in [header, wording, ids, *rows[:5]]))) == SINGLE[:5]


def test_survey_monkey(save):
    rows = [
        ["Respondent ID", "Collector ID", "What happened?", "Which areas?", ""],
        ["", "", "Open-Ended Response", *CLASSES],
    ]
    for i, (text, labels) in enumerate(zip(TEXTS, SEVERAL, strict=True)):
        rows.append([100 + i, 7, text, *(name * (name in (labels or ())) for name in CLASSES)])
    assert labels_of(save(table(rows))) == SEVERAL


def test_jira(save):
    rows = [["Summary", "Issue key", "Labels", "Labels", "Description", "Comment", "Comment"]]
    for i, (text, labels) in enumerate(zip(TEXTS, SEVERAL, strict=True)):
        rows.append(
            [text[:9], f"K-{i}", *[*(labels or ()), "", ""][:2], text, f"Seen by {i} of us", ""]
        )
    assert labels_of(save(table(rows))) == SEVERAL


def test_zendesk(save):
    rows = [["Id", "Requester", "Subject", "Tags", "Via", "Category [list]"]]
    for i, (text, labels) in enumerate(zip(TEXTS, SEVERAL, strict=True)):
        rows.append(
            [i, f"Person no {i}", text, " ".join(labels or "-"), "Mail", (labels or "-")[0]]
        )
    assert labels_of(save(table(rows))) == SINGLE
    assert labels_of(save(table(rows)), label_column="Tags") == SEVERAL


@pytest.mark.parametrize(
    "pattern",
    [
        "{0} {1}",
        " {0} {1}",
        "{1} {0}",
        "{0},{1}",
        "{0} , {1}",
        "{0}\t{1}",
        '{0},"{1}",',
        '"{1}";{0}',
    ],
)
def test_fasttext(save, pattern):
    tags = (" ".join(f"__label__{name}" for name in labels) for labels in SEVERAL[:5])
    content = "\n".join(pattern.format(*row) for row in zip(tags, TEXTS, strict=False))
    assert labels_of(save(content, "train.txt")) == SEVERAL[:5]


def test_a_folder_for_each_class(tmp_path):
    folders = ["fault", "fault", "login", "login", "login", "unsup"]
    files = {f"train/{folders[i]}/{i}.txt": text + "\n" for i, text in enumerate(TEXTS)}
    files |= {"train/fault/.DS_Store": "\0", "train/fault/photo.png": "\0", "test/fault/0.txt": "x"}
    path = archive(tmp_path / "set.zip", files)
    zipfile.ZipFile(path).extractall(tmp_path / "set")
    expected = [[name] for name in folders[:5]] + [None]
    for source in (tmp_path / "set" / "train", f"{tmp_path}/set#train", f"{path}#train"):
        assert labels_of(source) == expected
    assert "'photo.png'" in read(f"{path}#train").notes[-1]
    with pytest.raises(JaxstError, match="'test', 'train'"):
        read(tmp_path / "set")


@pytest.mark.parametrize(
    "more",
    [
        {"meta": {"rating": 5}},
        {"answer": "yes"},
        {"author": "me"},
        {"a": 1, "b": 0},
        {"responses": ["thanks"], "user-suggestion": "none"},
    ],
)
def test_an_ordinary_table_is_no_tools_export(more):
    assert read([{"text": "one", "label": "a#b", **more}] * 2, labels="sought").notes == ()


@pytest.mark.parametrize("in_columns", [True, False])
def test_scores_of_minus_one_are_no_labels_and_never_negatives(in_columns):
    scores = [[1, 0], [0, 1], [1, 1], [-1, -1]]
    cells = [
        dict(zip(CLASSES, row, strict=True)) if in_columns else {"label": row} for row in scores
    ]
    rows = [{"text": text, **cell} for text, cell in zip(TEXTS, cells, strict=False)]
    column = "fault,login" if in_columns else None
    found = read(
        rows, ReadOptions(label_column=column, no_label="-1"), labels="required", lists=True
    )
    assert [labels and len(labels) for labels in found.label_lists()] == [1, 1, 2, None]
    if in_columns:
        with pytest.raises(JaxstError, match=r"'fault' has the score '-1'.*--no-label"):
            read(rows, ReadOptions(label_column=column), labels="required", lists=True)


def test_probabilities_that_sum_to_one_give_the_likeliest_class():
    scores = [[0.45, 0.3, 0.25], [0.5, 0.5, 0], [0.1, 0.1, 0.8]]
    rows = [{"text": text, "label": row} for text, row in zip(TEXTS, scores, strict=False)]
    assert read(rows, labels="required", lists=True).label_lists() == [["0"], None, ["2"]]


def test_an_imported_label_is_not_used_even_if_every_annotation_was_cancelled():
    rows = [label_studio(i, text, None) for i, text in enumerate(TEXTS)]
    assert not len(read(rows, labels="optional").labeled())
    assert (
        read(rows, ReadOptions(label_column="data.label"), labels="required").labels()[0] == "stale"
    )
