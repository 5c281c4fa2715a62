"""Conversations with a language model: data for fine-tuning, or a batch of requests.

The user's last message is the text, and the assistant's reply to it is the label.
"""

import dataclasses
from collections.abc import Sequence

from jaxst.data.answers import unwrapped
from jaxst.data.cells import as_text, parsed
from jaxst.data.names import LABEL_NAMES, TEXT_RANKS, leaf_key
from jaxst.data.profiles import profile
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table, cells, objects, word
from jaxst.errors import JaxstError

_TURNS = {"messages", "conversations", "conversation", "contents", "input", "prompt"}
_REQUESTS = {"body", "params", "request"}


def recognize(table: Table) -> Export | None:
    named = [column for column in table.columns if leaf_key(column) in _TURNS | _REQUESTS]
    column = next((c for c in named if any(_exchange(cell)[0] for cell in table.cells(c))), None)
    others = dataclasses.replace(table, columns=[c for c in table.columns if c != column])
    if others.find(*TEXT_RANKS[0], *TEXT_RANKS[1]):
        return None
    if column is None:
        is_output = table.find("custom_id") and table.under("response", "result")
        if is_output and not table.options.text_column:
            raise JaxstError(
                "This is a batch's output, which holds a model's answers but no texts. Join it to "
                "the requests by 'custom_id', into a table with a text and an answer on each row."
            )
        return None
    exchanges = [_exchange(cell) for cell in table.cells(column)]

    def votes(task: Sequence[Record], name: str) -> list[object]:
        return [_exchange(task[0].get(column))[1]] if name == "assistant" else cells(task, name)

    replies = [unwrapped(reply) for _, reply in exchanges]
    has_classes = any(replies) and not profile(replies).is_sentences
    return Export(
        "conversations",
        "The text is the user's last message.",
        texts={f"{column}.text": lambda row: _exchange(row.get(column))[0]},
        questions=["assistant"] if has_classes and not table.find(*LABEL_NAMES) else [],
        metadata=[column],
        votes=votes,
    )


def _exchange(cell: object) -> tuple[str | None, object]:
    """The user's last message and the reply to it. Earlier turns are usually worked examples."""
    text, reply = None, None
    if isinstance(request := parsed(cell), dict):
        cell = next((request[key] for key in request if key in _TURNS), cell)
    for message in objects(cell):  # Gemini's messages have parts, and the user's need no role.
        role = word(message.get("role") or message.get("from") or "user" * ("parts" in message))
        content = message.get("content", message.get("value", message.get("parts")))
        if isinstance(content, list):
            content = "\n".join(
                as_text(part["text"]) for part in objects(content) if part.get("text")
            )
        if role in ("user", "human"):
            text, reply = as_text(content), None
        elif role in ("assistant", "gpt", "model") and message.get("weight") != 0:
            reply = parsed(content)
    reply = unwrapped(reply) if isinstance(reply, dict) else reply
    return text, as_text(reply) if isinstance(reply, dict) else reply
