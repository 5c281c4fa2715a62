"""What the page can ask for. A request's JSON holds the arguments of one method here."""

import threading
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import pydantic

from jaxst.data import tables
from jaxst.data.tables import GUESS_COLUMN
from jaxst.errors import JaxstError
from jaxst.page.background import Asking, Learning, Training
from jaxst.runs.earlier import Earlier
from jaxst.session.session import Answer, Found, Session

ACTIONS = (
    *("state", "next", "rows", "search", "groups", "label", "skip", "undo"),
    *("add_class", "rename", "describe", "delete_class", "train", "stop_training", "predict"),
    *("propose", "name_group", "stop_asking"),
)
_SHOWN_CHARACTERS, _MOST_ROWS, _MOST_SUSPECTS = 20_000, 2000, 30
Text = Annotated[str, pydantic.Field(max_length=_SHOWN_CHARACTERS)]
Count = Annotated[int, pydantic.Field(ge=1, le=_MOST_ROWS)]
Rows = Annotated[list[int], pydantic.Field(max_length=_MOST_ROWS)]


class Actions:
    """Each action that changes something returns the `change`'s number and the new `state`."""

    def __init__(self, session: Session) -> None:
        self.session, self._labeling = session, threading.Lock()
        self.learning, self.training = Learning(session), Training(session)
        self.asking = Asking(session)

    def close(self) -> None:
        self.session.assistant.stop()
        self.training.stop(wait=True)
        self.learning.stop()

    def state(self) -> Found:
        session, found = self.session, self.session.estimate()
        doubted = found["suspects"][:_MOST_SUSPECTS]
        suspects = zip(doubted, self.rows([one["row"] for one in doubted]), strict=True)
        return found | {
            "name": session.folder.name,
            "multi_label": session.multi_label,
            "texts": len(session.pool.shuffled),
            "embedded": len(session.learner.embedded),
            "is_ready": session.learner.model is not None,
            "is_current": session.learner.is_current,
            "error": self.learning.error,
            "suspects": [doubt | row for doubt, row in suspects],
            "training": self.training.state(),
            "llm": self.asking.state(),
        }

    def next(self) -> Found | None:
        return next(iter(_shortened(self.session.suggest(1))), None)

    def rows(self, rows: Rows) -> list[Found]:
        return _shortened(self.session.rows(rows))

    def search(self, query: Text, by: Literal["words", "meaning"], n: Count) -> list[Found]:
        return _shortened(self.session.search(query, n, by=by))

    def groups(self, count: int | None = None, unknown: bool = False) -> list[Found]:
        found = self.session.groups(count, unknown=unknown)
        return [group | {"examples": [text[:300] for text in group["examples"]]} for group in found]

    def label(
        self,
        rows: list[int],
        label: Answer,
        seen: list[Answer],
        new: list[str],
        bulk: bool = False,
    ) -> Found:
        """Gives `rows` one label, but keeps the labels that another tab has given them meanwhile.

        Args:
          seen: the label that the page showed for each row.
          new: the classes that may be added. Another tab may have renamed the others.
        """
        if len(seen) != len(rows):
            raise JaxstError("Say for each row which label it had.")
        with self._labeling:
            known = tables.label_keys([*self.session.classes, *new])
            for name in [label] if isinstance(label, str) else label or []:
                if tables.label_key(name) not in known:
                    raise JaxstError(f"{name!r} is no longer a class. Choose the class again.")
            now = self.session.labels_of(rows)
            free = [row for row, a, b in zip(rows, seen, now, strict=True) if b in (a, label, None)]
            change = self.session.label(dict.fromkeys(free, label), bulk=bulk) if free else None
        return self._changed(change) | {"kept": len(rows) - len(free)}

    def skip(self, rows: list[int]) -> Found:
        return self._changed(self.session.skip(rows))

    def undo(self, change: int) -> Found:
        return self._changed(self.session.undo(change))

    def add_class(self, name: str, description: str | None = None) -> Found:
        return self._changed(self.session.add_class(name, description))

    def rename(self, old: str, new: str, merges: bool = False) -> Found:
        if merges:
            return self._changed(self.session.merge(old, new))
        if tables.label_key(new) in tables.label_keys(self.session.classes.keys() - {old}):
            raise JaxstError(f"There is a class {new!r} already. To join the two, use Merge.")
        return self._changed(self.session.rename(old, new))

    def describe(self, name: str, description: str | None) -> Found:
        return self._changed(self.session.describe(name, description))

    def delete_class(self, name: str) -> Found:
        return self._changed(self.session.delete_class(name))

    def train(self, effort: Literal["quick", "normal"]) -> Found:
        self.training.start(effort)
        return self._changed(None)

    def stop_training(self) -> Found:
        self.training.stop()
        return self._changed(None)

    def propose(self, rows: Rows, suggested: Count | None = None) -> Found:
        self.asking.propose(rows, suggested or 0)
        return self._changed(None)

    def name_group(self, rows: Rows) -> Found:
        self.asking.name_group(rows)
        return self._changed(None)

    def stop_asking(self) -> Found:
        self.session.assistant.stop()
        return self._changed(None)

    def predict(self, text: Text) -> list[Found]:
        if not text.strip():
            raise JaxstError("Type a text first.")
        model = self.training.model()
        found = zip(model.classes, model.predict_proba([text])[0].tolist(), strict=True)
        return [{"name": c, "probability": p} for c, p in sorted(found, key=lambda x: -x[1])[:5]]

    def labels_table(self) -> Iterator[str]:
        rows = [row for row in self.session.table() if row["label"] is not None]
        columns = ["id", "text", "label", GUESS_COLUMN]
        return tables.csv_lines([columns, *([row[name] for name in columns] for row in rows)])

    def predictions_table(self) -> Iterator[str]:
        """Each row's own label, or else the LLM's, the trained model's or the live model's."""
        session, trained = self.session, dict[str, list[str]]()
        if self.training.run:
            run = Earlier.read(str(self.training.run))
            trained = dict(run.audited()) if run.classes.keys() == session.classes.keys() else {}
        labels, rows = session.labels, [["id", "text", "label", "labeled_by"]]
        proposals, answered = session.proposals, session.assistant.proposals(labeled=True)
        for row, first, answer in zip(
            session.table(), session.pool.first, session.answers(), strict=False
        ):
            source = "you" if first in labels else None if answer is None else "live model"
            found = trained.get(tables.text_key(row["text"]))
            if first in proposals:
                source, answer = "LLM", proposals[first]
            elif first in answered and answered[first] in (answer, [answer]):
                source = "LLM, confirmed by you"
            elif source != "you" and found is not None:
                source, answer = "trained model", found if session.multi_label else found[0]
            rows.append([row["id"], row["text"], answer, source])  # type: ignore[list-item]
        return tables.csv_lines(rows)

    def _changed(self, change: int | None) -> Found:
        self.learning.wake()
        return {"change": change, "state": self.state()}


def _shortened(rows: list[Found]) -> list[dict[str, Any]]:
    return [
        row
        | {"text": row["text"][:_SHOWN_CHARACTERS], "is_cut": len(row["text"]) > _SHOWN_CHARACTERS}
        for row in rows
    ]
