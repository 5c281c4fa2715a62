"""Tables with a row for each worker's answer."""

import json

import pytest

from jaxst.data.tables import ReadOptions, read, stream
from jaxst.data.votes import count_votes

TEXTS = ["The kettle leaks at the base", "My password is not accepted", "The lid came cracked"]
# (task, worker, answer, whether it was accepted), in the order in which the work came in
WORK = [
    (0, "bo", "login", True),
    (1, "bo", "login", True),
    (2, "bo", "login", False),
    (0, "al", "fault", True),
    (1, "al", "fault", True),
    (2, "al", "login", False),
    (0, "cy", "fault", True),
    (2, "cy", "fault", True),
]


def mturk(task, worker, answer, accepted):
    return {
        "HITId": f"H{task}",
        "Title": "Sort a ticket",
        "Description": "Read the ticket and choose what it is about",
        "WorkerId": worker,
        "AssignmentStatus": "Approved" if accepted else "Rejected",
        "Input.ticket": TEXTS[task],
        "Answer.about.label": answer,
        "Answer.remarks": f"I think that {worker} is right about {task}",
    }


def mturk_json(*work):
    row = mturk(*work) | {"AssignmentStatus": "Submitted", "Reject": "" if work[3] else "Too fast"}
    answer = json.dumps([{"about": {"label": row.pop("Answer.about.label")}}])
    return row | {"Answer.taskAnswers": answer}


def mturk_boxes(*work):
    row = mturk(*work)
    answer = row.pop("Answer.about.label")
    return row | {f"Answer.{name}": name == answer for name in ("fault", "login")}


def toloka(task, worker, answer, accepted):
    return {
        "INPUT:body": TEXTS[task],
        "OUTPUT:queue": answer,
        "GOLDEN:queue": "",
        "ASSIGNMENT:worker_id": worker,
        "ASSIGNMENT:status": "APPROVED" if accepted else "REJECTED",
    }


def long(task, worker, answer, accepted):
    status = "ok" if accepted else "rejected"
    return {"task": task, "rater": worker, "ticket": TEXTS[task], "label": answer, "status": status}


@pytest.mark.parametrize("tool", [mturk, mturk_json, mturk_boxes, toloka, long])
def test_a_task_becomes_one_row_with_the_majority_of_accepted_work(tool):
    source = [tool(*work) for work in WORK]
    rows = read(source, labels="required")
    assert (rows.texts(), rows.labels()) == (TEXTS, ["fault", None, "fault"])
    assert next(stream(source)).texts == [TEXTS[task] for task, *_ in WORK]


@pytest.mark.parametrize(
    ("tool", "column"),
    [(mturk_json, "Answer.taskAnswers"), (toloka, "OUTPUT:queue"), (long, "label")],
)
@pytest.mark.parametrize("labels", ["ignored", "optional"])
def test_as_weak_labels_each_worker_is_a_source(tool, column, labels):
    pool = read([tool(*work) for work in WORK], labels=labels, extra=[column])
    votes = count_votes(None, pool, [column], ["fault", "login"])
    assert votes.sources == [f"{column}[{worker}]" for worker in ("al", "bo", "cy")]
    assert (votes.pool @ [1, 2]).tolist() == [[1, 2, 1], [1, 2, 0], [0, 0, 1]]


def test_a_column_that_came_with_the_task_is_one_source():
    pool = read([long(*w) | {"llm": ["fault", "login"][w[0] % 2]} for w in WORK], extra=["llm"])
    assert pool.extra("llm") == [["fault"], ["login"], ["fault"]]


def test_the_least_active_of_a_large_crowd_share_a_source():
    work = [(0, f"w{number}", "fault", True) for number in range(130)] + [
        (1, "w129", "login", True)
    ]
    pool = read([long(*row) for row in work], extra=["label"])
    votes = count_votes(None, pool, ["label"], ["fault", "login"])
    assert (len(votes.sources), votes.sources[-1]) == (101, "label[others]")
    assert votes.pool[0, -1].tolist() == [30, 0]
    assert votes.pool[1, votes.sources.index("label[w129]")].tolist() == [0, 1]


def test_without_cleaning_each_row_stays():
    source = [long(*work) | {"text": TEXTS[work[0]]} for work in WORK]
    assert len(read(source, ReadOptions(clean=False))) == len(WORK)


def test_a_note_says_that_rejected_rows_give_no_label(save):
    rows = read(save("text,worker,status,label\nfirst,ann,open,a\nsecond,bo,rejected,b\n"))
    assert rows.labels() == ["a", None]
    assert "Rejected, skipped and expired rows give no label" in rows.notes[0]


def test_a_request_without_a_role_is_the_users(rows_of):
    texts = ["my card was charged twice", "where is my parcel"]
    batch = [{"key": t[0], "request": {"contents": [{"parts": [{"text": t}]}]}} for t in texts]
    assert rows_of(batch) == [(text, None) for text in texts]
