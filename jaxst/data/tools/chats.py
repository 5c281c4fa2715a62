"""Conversations for fine-tuning a language model, as OpenAI's and ShareGPT's formats store them.

The user's last message is the text, and the assistant's reply to it is the label.
"""

from collections.abc import Sequence

from jaxst.data.cells import as_text, parsed
from jaxst.data.names import LABEL_NAMES, TEXT_RANKS, name_key
from jaxst.data.profiles import profile
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table, cells, objects, word


def recognize(table: Table) -> Export | None:
    column = table.find("messages", "conversations", "conversation")
    if column is None or table.find(*TEXT_RANKS[0], *TEXT_RANKS[1]):
        return None
    exchanges = [_exchange(cell) for cell in table.cells(column)]
    if not any(text for text, _ in exchanges):
        return None

    def votes(task: Sequence[Record], name: str) -> list[object]:
        return [_exchange(task[0].get(column))[1]] if name == "assistant" else cells(task, name)

    has_classes = (
        any(reply for _, reply in exchanges) and not profile(r for _, r in exchanges).is_sentences
    )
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
    for message in objects(cell):
        role = word(message.get("role") or message.get("from"))
        content = message.get("content", message.get("value"))
        if isinstance(content, list):
            content = "\n".join(
                as_text(part["text"]) for part in objects(content) if part.get("text")
            )
        if role in ("user", "human"):
            text, reply = as_text(content), None
        elif role in ("assistant", "gpt", "model") and message.get("weight") != 0:
            reply = parsed(content)
    if isinstance(reply, dict):  # A structured reply, such as {"label": "billing"}.
        named = [key for key in reply if len(reply) == 1 or name_key(key) in LABEL_NAMES]
        reply = reply[named[0]] if len(named) == 1 else as_text(reply)
    return text, reply
