"""Asks an LLM about texts: each only once, several at a time, and never past the budget."""

import concurrent.futures
import functools
import json
import threading
import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxst.data.messages import counted
from jaxst.data.templates import Text
from jaxst.errors import JaxstError
from jaxst.teachers.client import Client, Lost, Reply, Unpaid
from jaxst.teachers.journal import Call, Journal, digest
from jaxst.teachers.options import LLMConfig
from jaxst.teachers.prompt import Classes, Prompt, Question

# The seconds before each retry, unless the server asks for more.
_WAITS = (0.5, 1, 2, 4, 8, 16, 32)
_MOST_LOST_IN_A_ROW, _MOST_USELESS_IN_A_ROW = 3, 20
_BYTES_PER_TOKEN, _TOKENS_PER_MESSAGE, _REPLY_KEPT = 4, 4, 200


class Sender:
    """Makes the calls and journals them. One thread at a time may `send`.

    Args:
      track: wraps the range of calls, to show progress. If it raises, the calls that are under way
        are still journaled.
    """

    def __init__(
        self, config: LLMConfig, journal: Journal, track: Callable[[range], Iterable[int]] = iter
    ) -> None:
        self.config, self.journal, self._track = config, journal, track
        self._client: Client | None = None
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._next_start, self._lost, self._useless = 0.0, 0, 0

    @property
    def remaining(self) -> int:
        return max(self.config.budget - len(self.journal.calls), 0)

    @property
    def client(self) -> Client:
        self._client = self._client or Client(self.config)
        return self._client

    def close(self) -> None:
        if self._client:
            self._client.close()

    def send(self, prompt: Prompt, question: str, texts: Sequence[Text]) -> None:
        """Sends the texts as far as the budget goes. `question` marks them in the journal."""
        client = self.client
        self._stopped.clear()
        try:
            self._send_all(client, functools.partial(self._send, prompt, question), texts)
        except JaxstError as error:
            paid = len(self.journal.calls)
            kept = f" The journal keeps the {counted(paid, 'call')} so far." if paid else ""
            raise JaxstError(f"{error}{kept}") from None

    def stop(self) -> None:
        """Makes `send` return once the calls that are under way have ended."""
        self._stopped.set()

    def _send_all(
        self, client: Client, send: Callable[[Text], None], texts: Sequence[Text]
    ) -> None:
        with concurrent.futures.ThreadPoolExecutor(self.config.concurrency) as pool:
            try:
                # The first call goes alone, so that a wrong setting is sent only one text.
                calls = [pool.submit(send, texts[0])]
                if not client.has_replied:
                    calls[0].result()
                calls += [pool.submit(send, text) for text in texts[1:]]
                finished = concurrent.futures.as_completed(calls)
                for _ in self._track(range(len(calls))):
                    next(finished).result()
            finally:
                self._stopped.set()

    def _send(self, prompt: Prompt, question: str, text: Text) -> None:
        try:
            self._send_with_retries(prompt, question, text)
        except BaseException:
            self._stopped.set()
            raise

    def _send_with_retries(self, prompt: Prompt, question: str, text: Text) -> None:
        client, messages = self.client, prompt.messages(text, self.config.max_characters)
        about = str(self.config.model), question, digest(text)
        for wait in (*_WAITS, None):
            if not self._take_turn() or not (
                call := self.journal.begin(*about, self.config.budget)
            ):
                return
            try:
                return self._record(call, prompt, client.complete(messages, prompt.schema))
            except Unpaid as failure:
                self.journal.write([call._replace(outcome="unpaid")])
                if failure.wait is None or wait is None:
                    raise
                with self._lock:  # A busy server is busy for every thread.
                    resume = time.monotonic() + max(wait, failure.wait)
                    self._next_start = max(self._next_start, resume)
            except Lost:
                self._lost += 1
                if self._lost >= _MOST_LOST_IN_A_ROW or not client.has_replied:
                    raise
                return

    def _take_turn(self) -> bool:
        """Waits until the rate limits allow a call. Returns False if the asking has stopped."""
        wait = 0.0
        while not self._stopped.wait(wait):
            with self._lock:
                if (wait := self._next_start - time.monotonic()) <= 0:
                    gap = 60 / self.config.per_minute if self.config.per_minute else 0
                    self._next_start = time.monotonic() + gap
                    return True
        return False

    def _record(self, call: Call, prompt: Prompt, reply: Reply) -> None:
        call = call._replace(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
        if reply.content is None:
            call = call._replace(outcome="refused")
        elif (names := prompt.answer(reply.content)) is None:
            call = call._replace(outcome="no class", reply=reply.content[:_REPLY_KEPT])
        else:
            call = call._replace(outcome="answered", labels=names)
        self.journal.write([call])
        self._lost, self._useless = 0, 0 if call.outcome == "answered" else self._useless + 1
        if self._useless >= _MOST_USELESS_IN_A_ROW:
            last = "was refused" if call.reply is None else f"was {call.reply!r:.80}"
            raise JaxstError(
                f"{self._useless} replies of {self.config.model} in a row named no class, so the "
                f"asking stopped. The last {last}. Use another model or server. A reasoning model "
                "may need a higher --llm.max_tokens."
            )


class LLM(Sender):
    """One model's answers to one `Question`.

    Args:
      announce: is told where the texts go and what that takes, before the first call.
    """

    def __init__(
        self,
        config: LLMConfig,
        question: Question,
        journal: Journal,
        announce: Callable[[str], None],
        track: Callable[[range], Iterable[int]] = iter,
    ) -> None:
        super().__init__(config, journal, track)
        self.question, self._announce = question, announce
        self._digest = digest([config.model, question.identity])

    def inherit(self, earlier: Iterable[Call], renamed: Callable[[str], str]) -> None:
        """Takes over this model's answers in an `earlier` run, whose classes may have differed."""
        self.journal.inherit(
            call._replace(
                question=self._digest, labels=call.labels and list(map(renamed, call.labels))
            )
            for call in earlier
            if call.model == self.config.model
        )

    def recall(
        self, texts: Iterable[Text], only_inherited: bool = False
    ) -> dict[int, Classes | None]:
        """The answer to each text that was sent, by its position. None is no vote."""
        calls = {
            call.text: call
            for call in self.journal.calls.values()
            if call.question == self._digest and (call.is_inherited or not only_inherited)
        }
        found = enumerate(calls.get(digest(text)) for text in (texts if calls else ()))
        return {at: self._classes(call) for at, call in found if call}

    def ask(self, texts: Sequence[Text]) -> dict[int, Classes | None]:
        """Sends the new texts in order, as far as the budget goes, and then recalls them all."""
        known = self.recall(texts)
        new = [*dict.fromkeys(t for at, t in enumerate(texts) if at not in known)][: self.remaining]
        if not new:
            return known
        if self._client is None:
            self._announce(self._forecast(self.client, new))
        self.send(self.question, self._digest, new)
        return self.recall(texts)

    def _classes(self, call: Call) -> Classes | None:
        found = set(map(self.question.find, call.labels or ()))
        if call.labels is None or found == {None}:
            return None
        return tuple(sorted(number for number in found if number is not None))

    def _forecast(self, client: Client, texts: Sequence[Text]) -> str:
        prompts = [self.question.messages(text, self.config.max_characters) for text in texts]
        sizes = [
            sum(len(m["content"].encode()) / _BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE for m in prompt)
            for prompt in prompts
        ]
        reply = len(json.dumps({"label": max(self.question.classes, key=len)})) / _BYTES_PER_TOKEN
        tokens = (round(float(f"{self.remaining * n:.2g}")) for n in (np.mean(sizes), reply))
        examples = len(self.question.examples)
        return (
            f"Sending texts to {self.config.model} at {client.address}, "
            f"{'on' if client.is_local else 'outside'} this machine: at most "
            f"{counted(self.remaining, 'call')}, with about {next(tokens):,} tokens in and "
            f"{next(tokens):,} out, besides any reasoning."
            + f" Each prompt also holds {counted(examples, 'labeled text')}."
            * bool(examples)
        )
