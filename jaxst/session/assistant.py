"""An LLM that proposes labels and names groups. Its answers stay in their own journal."""

import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from jaxst.common.options import validated
from jaxst.data.journal import NONE, State
from jaxst.data.messages import counted
from jaxst.errors import JaxstError
from jaxst.session import changes
from jaxst.session.folder import Folder
from jaxst.teachers.client import Client
from jaxst.teachers.journal import JOURNAL_FILE, PROPOSAL, Call, Journal, digest
from jaxst.teachers.llm import Sender
from jaxst.teachers.options import LLMConfig
from jaxst.teachers.prompt import Naming, Prompt, Question, choose_examples

_NAME = "name"  # The journal's question for a group's name.


def checked_config(llm: str | Mapping[str, Any] | LLMConfig | None) -> LLMConfig:
    """Refuses bad settings, and a missing key or package. It sends nothing."""
    if not isinstance(llm, LLMConfig):
        llm = validated(
            LLMConfig, dict(llm) if isinstance(llm, Mapping) else {"model": llm}, "llm."
        )
    llm.check()
    if llm.model:
        Client(llm).close()
    return llm


class Assistant:
    """Without a model in `config` it sends nothing, and only gives the earlier proposals."""

    def __init__(self, config: LLMConfig, folder: Folder, texts: Sequence[str]) -> None:
        self._config, self._folder, self._texts = config, folder, texts
        self._journal = Journal(epath.Path(folder.path / JOURNAL_FILE))
        self._sender, self._sending = Sender(config, self._journal), threading.Lock()
        self._has_announced = False
        # For one state of the classes, what `changes.successors` gave for each question.
        self._successors: tuple[object, dict[str, dict[str, int]]] = None, {}
        sent = {call.text for call in self._calls(PROPOSAL)}
        self._rows: dict[str, int] = {}
        for row, key in enumerate(map(digest, texts if sent else ())):
            if key in sent:
                self._rows.setdefault(key, row)
        if config.model:
            folder.on_close(self._close)

    def status(self) -> dict[str, Any] | None:
        """The `notice` of where texts go, the calls `left`, and how many have been `answered`."""
        if not (config := self._config).model:
            return None
        client, left = self._sender.client, self._sender.remaining
        notice = (
            f"Asking sends those texts, and a few labeled ones, to {config.model} at "
            f"{client.address}, {'on' if client.is_local else 'outside'} this machine. "
            f"The budget has {left:,} of {counted(config.budget, 'call')} left."
        )
        answered = sum(call.outcome == "answered" for call in self._calls())
        return {"notice": notice if left else self._spent(), "left": left, "answered": answered}

    def asked(self) -> set[int]:
        """The rows that may have been paid for. None is sent again, whatever the classes become."""
        return {self._rows[call.text] for call in self._calls(PROPOSAL) if call.text in self._rows}

    def proposals(self, labeled: bool = False) -> dict[int, list[str]]:
        """The present names of the classes proposed for unlabeled rows, or for `labeled` ones."""
        calls, (state, count), found = self._calls(PROPOSAL), self._folder.moment, {}
        classes, successors = self._successors
        if classes is not state.classes:
            self._successors = state.classes, (successors := {})
        for call in calls:
            row = self._rows.get(call.text)
            if row is None or (row in state.labels) != labeled or call.labels is None:
                continue
            if (now := successors.get(call.question)) is None:
                start = int(call.question.removeprefix(PROPOSAL))
                now = changes.successors(self._folder.changes[:count], start)
                successors[call.question] = now
            numbers = sorted({now[name] for name in call.labels if name in now})
            if numbers or not call.labels:
                found[row] = state.names(numbers)
        return found

    def propose(self, rows: Sequence[int]) -> None:
        """Sends the rows that have no label and were never sent, as far as the budget goes."""
        with self._turn():
            (state, count), asked = self._folder.moment, self.asked()
            if new := [row for row in rows if row not in asked and row not in state.labels]:
                question = self._question(state)
                self._rows |= {digest(self._texts[row]): row for row in new}
                self._send(question, f"{PROPOSAL}{count}", [self._texts[row] for row in new])

    def name(self, rows: Sequence[int]) -> str:
        with self._turn():
            if not rows:
                raise JaxstError("Give the rows of the group that should be named.")
            text = Naming.listed([self._texts[row] for row in rows], self._config.max_characters)
            key = digest(text)
            if all(call.text != key for call in self._calls(_NAME)):
                self._send(Naming(self._config.instructions), _NAME, [text])
            for call in self._calls(_NAME):
                if call.text == key and call.labels:
                    return call.labels[0]
        raise JaxstError(f"{self._config.model} gave no name for this group. Type one yourself.")

    def stop(self) -> None:
        """Sends no more of the present request. The calls under way are still journaled."""
        self._sender.stop()

    def _turn(self) -> "threading.Lock":
        if not self._config.model:
            raise JaxstError("This session has no LLM. Name one with --llm MODEL, or with llm=.")
        return self._sending

    def _send(self, prompt: Prompt, question: str, texts: list[str]) -> None:
        self._folder.check_open()  # Only the folder's lock keeps others from the same budget.
        if not (left := self._sender.remaining):
            raise JaxstError(self._spent())
        if not self._has_announced and (status := self.status()):
            print(status["notice"], file=sys.stderr)
            self._has_announced = True
        self._sender.send(prompt, question, texts[:left])

    def _question(self, state: State) -> Question:
        multi_label, numbers = self._folder.header.multi_label, sorted(state.classes)
        if len(numbers) < (1 if multi_label else 2):
            raise JaxstError("The LLM needs classes to choose from. Name at least two first.")
        read = [row for row in state.labels if row not in state.bulk]
        labels = [tuple(map(numbers.index, state.labels[row])) for row in read]
        return Question(
            {state.classes[n]["name"]: state.classes[n]["description"] for n in numbers},
            0 if NONE in numbers else None,
            multi_label,
            [(self._texts[read[at]], labels[at]) for at in choose_examples(labels)],
            self._config.instructions,
        )

    def _calls(self, question: str = "") -> list[Call]:
        calls = self._journal.calls.copy()  # Other threads write to it.
        return [call for call in calls.values() if call.question.startswith(question)]

    def _spent(self) -> str:
        return (
            f"The budget of {counted(self._config.budget, 'call')} to {self._config.model} is "
            "spent. To ask more, start again with a higher --llm.budget."
        )

    def _close(self) -> None:
        self.stop()
        with self._sending:
            self._sender.close()
