"""`llm.jsonl`: every call to an LLM, written before it is sent and again when it is answered.

The first line holds the format's number. Each other line is a `Call`, and replaces the earlier
lines that have its `number`. A call that was sent and never answered may have been paid for, so it
counts towards the budget and is not sent again.
"""

import collections
import hashlib
import json
import os
import threading
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from etils import epath

from jaxst.errors import JaxstError

FORMAT = 1
JOURNAL_FILE = "llm.jsonl"
# A bucket's files cannot be appended to, so there each write is a file in a folder of this name.
PARTS = ".parts"
# A labeling session's question for a label. It ends with the number of the session's next change,
# since an answer names the classes as they were then.
PROPOSAL = "label before change "
_HEADER: dict[str, Any] = {"format": FORMAT, "journal": "llm"}

Outcome = Literal["lost", "unpaid", "answered", "refused", "no class"]


class Call(NamedTuple):
    """One request about one text.

    Attributes:
      question: a digest of what was asked, or a labeling session's name for it.
      text: a digest, so that the journal holds no text.
      outcome: "lost" until a response arrives, and "unpaid" if the server did not take the request.
      labels: the names of the classes in the answer.
      reply: the start of a reply that gave no answer.
      is_inherited: whether an earlier run made the call.
    """

    number: int
    model: str
    question: str
    text: str
    outcome: Outcome = "lost"
    labels: list[str] | None = None
    reply: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    is_inherited: bool = False


def digest(value: Any) -> str:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=12).hexdigest()


class Journal:
    """The calls that may have been paid for. The caller keeps other processes from `file`."""

    def __init__(self, file: epath.Path | None = None) -> None:
        self.calls: dict[int, Call] = {}
        self._file, self._lock = file, threading.RLock()
        self._numbers = self._parts = 0
        self._has_header = False
        if file is not None:
            self._read(file)

    def begin(self, model: str, question: str, text: str, budget: int) -> Call | None:
        """Records a call that is about to be sent, or returns None if the budget is spent."""
        with self._lock:
            if len(self.calls) >= budget:
                return None
            self.write([call := Call(self._numbers, model, question, text)])
            return call

    def inherit(self, calls: Iterable[Call]) -> None:
        """Adds an earlier run's calls, apart from those that were added before."""
        known = {(call.question, call.text) for call in self.calls.values()}
        new = [call for call in calls if (call.question, call.text) not in known]
        numbered = enumerate(new, self._numbers)
        self.write([call._replace(number=number, is_inherited=True) for number, call in numbered])

    def write(self, calls: list[Call]) -> None:
        defaults = Call._field_defaults | {"outcome": None}
        records = [{k: v for k, v in c._asdict().items() if v != defaults.get(k)} for c in calls]
        with self._lock:
            if self._file is not None and records:
                self._append(self._file, records)
            for call in calls:
                self._keep(call)

    def figures(self) -> dict[str, int]:
        calls = self.calls.values()
        outcomes = collections.Counter(call.outcome for call in calls)
        return {
            "calls": len(calls),
            "inherited": sum(call.is_inherited for call in calls),
            "answered": outcomes["answered"],
            "refused": outcomes["refused"],
            "no_class": outcomes["no class"],
            "lost": outcomes["lost"],
            "input_tokens": sum(call.input_tokens for call in calls),
            "output_tokens": sum(call.output_tokens for call in calls),
        }

    def _keep(self, call: Call) -> None:
        self.calls[call.number], self._numbers = call, max(self._numbers, call.number + 1)
        if call.outcome == "unpaid":
            del self.calls[call.number]

    def _append(self, file: epath.Path, records: list[dict[str, Any]]) -> None:
        records = records if self._has_header else [_HEADER, *records]
        lines = "".join(json.dumps(record) + "\n" for record in records).encode()
        if "://" in str(file) or self._parts:
            (epath.Path(f"{file}{PARTS}") / f"{self._parts:09}").write_bytes(lines)
            self._parts += 1
        else:
            with open(file, "a+b") as opened:
                opened.seek(max(opened.tell() - 1, 0))
                if opened.read(1) not in (b"", b"\n"):  # A crash left half a line.
                    opened.seek(0)
                    opened.truncate(opened.read().rfind(b"\n") + 1)
                opened.write(lines)
                opened.flush()
                os.fsync(opened.fileno())
        self._has_header = True

    def _read(self, file: epath.Path) -> None:
        folder = epath.Path(f"{file}{PARTS}")
        parts = sorted(folder.glob("[0-9]*")) if folder.exists() else []
        content = b"".join(part.read_bytes() for part in [file] * file.exists() + parts)
        *lines, _ = content.split(b"\n")  # Nothing was sent on the strength of half a line.
        self._parts, self._has_header = len(parts), bool(content)
        try:
            header = json.loads(lines[0]) if content else _HEADER
            if header["journal"] == "llm" and header["format"] <= FORMAT:
                for line in lines[1:]:
                    self._keep(Call(**json.loads(line)))
                return
        except (ValueError, TypeError, LookupError):
            raise JaxstError(
                f"{file} is damaged, or is not a journal of an LLM's answers, so it was left as it "
                "is. Restore it from a copy, or move it away to pay for the answers again."
            ) from None
        raise JaxstError(f"A newer jaxst wrote {file}. Upgrade jaxst to open it.")
