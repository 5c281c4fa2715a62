"""`jaxst.Session`: label a pool with a model that learns from each label."""

import collections
import itertools
import threading
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from jaxst import api
from jaxst import config as configs
from jaxst.common.options import validated
from jaxst.data import journal
from jaxst.data.journal import NONE, Header, Patch, State
from jaxst.data.tables import ReadOptions
from jaxst.errors import JaxstError
from jaxst.evaluation.suggesting import Suggestion, suggest_rows
from jaxst.runs.monitor import progress_bar
from jaxst.session import changes, exploring, learning
from jaxst.session.assistant import Assistant, checked_config
from jaxst.session.learner import WORKING_ROWS, Learner
from jaxst.session.opening import given_patch, open_folder
from jaxst.session.pool import Pool, read_given

Answer: TypeAlias = str | list[str] | None
Found: TypeAlias = dict[str, Any]

_GUESSES = 9
# More labels have stopped helping if their later half added less than this to the accuracy.
_SMALL_GAIN = 0.03
_HISTORY_GROWTH = 1.05


class Session:
    """Labels for a pool, kept in the folder `out`. Rows count from 0.

    Each method that changes something writes to the folder's journal before it returns, and gives
    the change's number for `undo`. The copies of a text share one label.

    Args:
      unlabeled: the pool, from any source that `jaxst.train` takes. It may be left out when the
        folder is opened again.
      labeled, classes: labels and classes to start from.
      multi_label: whether a text may have several classes.
      model: the encoder; by default the one that `jaxst.train` would choose.
      seed: decides which rows are drawn at random, in a new folder.
      data: options for reading, such as `{"text_column": "body"}`.
      llm: the LLM for `propose` and `name_group`, as `jaxst.train` takes it. Nothing else asks it.

    Example:
      session = jaxst.Session(unlabeled="tickets.csv", out="labels")
      for found in session.suggest(10):
          session.label({found["row"]: input(found["text"])})
      session.train().model.predict(["Where is my parcel?"])
    """

    def __init__(
        self,
        unlabeled: Any = None,
        *,
        out: str | PathLike[str],
        labeled: Any = None,
        classes: Any = None,
        multi_label: bool = False,
        model: str | PathLike[str] | None = None,
        seed: int = 0,
        data: Mapping[str, Any] | None = None,
        llm: Any = None,
    ) -> None:
        llm = checked_config(llm)
        config = configs.parse({"classes": classes, "multi_label": multi_label, "seed": seed})
        options, named = validated(ReadOptions, dict(data or {})), config.classes or {}
        given = read_given(unlabeled, labeled, options, named)
        self.notes = given.notes
        self._folder = open_folder(out, given, config, str(model) if model else None)
        try:
            patch = given_patch(self._state, given.labels, named, self.multi_label)
            if any(patch.values()):
                self._folder.append("given", patch)
            texts = [text for text, _ in self._state.texts.values()]
            self.assistant = Assistant(llm, self._folder, texts)
        except JaxstError:
            self.close()
            raise
        self.pool = Pool.of(texts, self._header.rows, self._header.seed)
        self.learner, self._writing = Learner(self._folder, self.pool), threading.RLock()
        # If other threads run the learner, no method waits for it.
        self.waits = True

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._header.rows

    def close(self) -> None:
        """Lets another process open the folder. Everything is saved already."""
        self._folder.close()

    @property
    def folder(self) -> Path:
        return self._folder.path

    @property
    def multi_label(self) -> bool:
        return self._header.multi_label

    @property
    def classes(self) -> dict[str, str | None]:
        """Each class's description, by its name."""
        return {c["name"]: c["description"] for _, c in sorted(self._state.classes.items())}

    @property
    def labels(self) -> dict[int, Answer]:
        """The labeled rows' classes. A text's copies are not listed."""
        state = self._state
        return {row: self._answer(state.names(own)) for row, own in state.labels.items()}

    @property
    def proposals(self) -> dict[int, Answer]:
        """The LLM's classes for rows without a label. Nothing learns from them until `label`."""
        return {row: self._answer(names) for row, names in self.assistant.proposals().items()}

    def labels_of(self, rows: Iterable[int]) -> list[Answer]:
        state = self._state
        found = (state.labels.get(self._row(row)) for row in rows)
        return [None if own is None else self._answer(state.names(own)) for own in found]

    def table(self) -> list[Found]:
        """Every row's `id`, `text` and `label`, as `jaxst train` reads them from the folder."""
        return list(map(dict, journal.label_records(self._header, self._state).rows))

    def label(self, labels: Mapping[int, Any], *, bulk: bool = False) -> int:
        """Gives rows a class, or a list of classes. A new name adds a class, and None unlabels.

        Pass `bulk` for rows that you did not read one by one. Such a row may be suggested again
        for the random sample, and does not count in the accuracy until then.
        """
        if not hasattr(labels, "items"):
            raise JaxstError("Give the labels as a dict, such as {17: 'refund'}.")
        lists = {
            self._row(row): own if own is None or isinstance(own, list | tuple | set) else [own]
            for row, own in labels.items()
        }
        with self._writing:
            patch = changes.set_labels(self._state, lists, self.multi_label, bulk)  # type: ignore[arg-type]
            return self._change("label", patch)

    def skip(self, rows: Iterable[int]) -> int:
        """Keeps rows out of the suggestions."""
        return self._change("skip", {"skipped": dict.fromkeys(map(self._row, rows), True)})

    def add_class(self, name: str, description: str | None = None) -> int:
        with self._writing:
            patch = changes.add_classes(self._state, {name: description}, self.multi_label)
            if not patch["classes"]:
                raise JaxstError(f"There is a class {name!r} already.")
            return self._change("add", patch)

    def rename(self, old: str, new: str) -> int:
        """Renames a class. If `new` is a class already, the two are merged."""
        with self._writing:
            return self._change("rename", changes.rename(self._state, old, new))

    def merge(self, name: str, into: str) -> int:
        with self._writing:
            changes.known_class(self._state, into)
            return self.rename(name, into)

    def describe(self, name: str, description: str | None) -> int:
        with self._writing:
            return self._change("describe", changes.describe(self._state, name, description))

    def delete_class(self, name: str) -> int:
        """Removes a class, and takes it from the rows that have it."""
        with self._writing:
            return self._change("delete", changes.delete(self._state, name, self.multi_label))

    def undo(self, change: int | None = None) -> int:
        """Takes back a change, by default the last one that stands."""
        with self._writing:
            if change is None and (change := changes.last_undoable(self._folder.changes)) is None:
                raise JaxstError("There is nothing to undo.")
            patch = changes.undo(self._state, self._folder.changes, change)
            return self._folder.append("undo", patch, change)

    def suggest(self, n: int = 10) -> list[Found]:
        """The `n` rows to label next, as `rows` gives them, each also with `is_random`.

        The accuracy is measured on the random ones, in order. So label or `skip` each of them.
        """
        chosen = list(itertools.islice(self._suggestions(), _count(n)))
        described = self.rows(row for row, _ in chosen)
        return [d | {"is_random": s.is_random} for d, s in zip(described, chosen, strict=True)]

    def propose(self, rows: Iterable[int] = (), *, suggested: int = 0) -> list[Found]:
        """Asks the LLM about `rows`, and about that many `suggested` rows that it has not seen.

        Returns them as `rows` does. Random suggestions are left to you, since they measure the
        accuracy. No text is sent twice, and none once the budget is spent.
        """
        chosen = list(dict.fromkeys(map(self._row, rows)))
        if _count(suggested):
            seen = self.assistant.asked().union(chosen)
            new = (s.row for s in self._suggestions() if not s.is_random and s.row not in seen)
            chosen += itertools.islice(new, suggested)
        self.assistant.propose(chosen)
        return self.rows(chosen)

    def name_group(self, rows: Iterable[int]) -> str:
        """The LLM's name for a group, from the first ten of its `rows`. It adds no class."""
        return self.assistant.name(list(map(self._row, rows)))

    def rows(self, rows: Iterable[int]) -> list[Found]:
        """Each `row`'s `text` and `label`, the model's `guess`, and its `likeliest` classes.

        A row without a label may have the LLM's `proposal`, if it `was_sent` to the LLM.
        """
        state, model, proposals, found = self._state, self.learner.model, self.proposals, []
        sent = self.assistant.asked()
        for row in rows:
            first, guess, likeliest = self._row(row), None, []
            if model and model.fit and first in model.rows:
                logits = model.fit.logits[np.searchsorted(model.rows, first)]
                # A class may have been renamed or removed since the fit.
                order = [c for c in np.argsort(-logits) if model.classes[c] in state.classes]
                likeliest = state.names([model.classes[c] for c in order[:_GUESSES]])
                count = int(np.sum(logits[order] > 0)) if self.multi_label else 1
                guess = self._answer(state.names([model.classes[c] for c in order[:count]]))
            text, (label,) = self.pool.texts[row], self.labels_of([row])
            found.append(
                {"row": int(row), "text": text, "label": label, "guess": guess}
                | {
                    "likeliest": likeliest,
                    "proposal": proposals.get(first),
                    "was_sent": first in sent,
                }
            )
        return found

    def search(self, query: str, n: int = 50, *, by: str = "words") -> list[Found]:
        """The texts that hold all the query's words, or with `by="meaning"` are nearest to it."""
        if by not in ("words", "meaning"):
            raise JaxstError(f"Search by 'words' or by 'meaning', not by {by!r}.")
        if not (words := query.casefold().split()):
            return []
        if by == "words":
            texts = ((row, self.pool.texts[row].casefold()) for row in np.sort(self.pool.shuffled))
            matches = (row for row, text in texts if all(word in text for word in words))
            return self.rows(itertools.islice(matches, _count(n)))
        self._embed()
        if not len(rows := self.learner.embedded) or not (vectors := self.learner.vectors):
            raise JaxstError("The model is still loading. Search by words until it is ready.")
        wanted = vectors.encode([query]).embeddings[0]
        return self.rows(rows[exploring.nearest(vectors.embeddings, rows, wanted)[: _count(n)]])

    def groups(self, count: int | None = None, *, unknown: bool = False) -> list[Found]:
        """Groups of unlabeled texts, as `jaxst discover` finds them.

        Each has its `size`, telling `words`, `examples` and `rows`, the most typical first. With
        `unknown`, only the texts that fit no class are grouped.
        """
        self._embed()
        self._catch_up()
        rows, model, vectors = self.learner.embedded, self.learner.model, self.learner.vectors
        if vectors is None:
            return []
        if unknown and model and model.fit:
            rows = model.rows[exploring.strays(model.geometry, model.task)]
        state = self._state
        rows = np.array([r for r in rows if state.labels.get(r, [NONE]) == [NONE]], int)
        return exploring.describe_groups(self.pool.texts, vectors.embeddings, rows, count)

    def answers(self) -> list[Answer]:
        """A class for each row: your label, or else the live model's. A blank text gets None."""
        self._embed()
        self._catch_up()
        state, model, vectors = self._state, self.learner.model, self.learner.vectors
        found: dict[int, list[int]] = {}
        if model and model.fit and vectors:
            logits = learning.logits_of_new(
                model.geometry, model.task, model.fit, vectors.embeddings
            )
            logits[model.rows] = model.fit.logits
            logits[:, [c not in state.classes for c in model.classes]] = -np.inf
            masks, numbers = model.task.decide(logits), np.array(model.classes)
            found = {row: numbers[masks[row]].tolist() for row in self.learner.embedded.tolist()}
        elif self.waits:
            raise JaxstError("There is no model yet. Label texts of at least two classes.")
        found |= state.labels
        return [
            self._answer(state.names([c for c in found[row] if c in state.classes]))
            if row in found
            else None
            for row in self.pool.first[: len(self)].tolist()
        ]

    def estimate(self) -> Found:
        """How good the live model is.

        Returns:
          `accuracy`, with the `low` and `high` ends of its 95% interval, all None until twelve
          `random` rows have labels. With several labels, it is the mean F1 of a text's classes.
          `history` lists (labels, accuracy, low, high). `has_plateaued` says that the later half of
          the labels added under 3 points. `classes` gives each one's `labels`, its `share` of the
          pool, and how many of its `sampled` random rows were `found`. `suspects` are the rows
          whose label looks wrong, each with a `likelier` class.
        """
        self._catch_up()
        while self.waits and self.learner.assess():
            pass
        self.record_estimate()
        state, model = self._state, self.learner.model
        counts = collections.Counter(itertools.chain(*state.labels.values()))
        shares = (
            dict(zip(model.classes, model.fit.shares.tolist(), strict=True))
            if model and model.fit
            else {}
        )
        classes = {
            number: {**own, "labels": counts[number], "share": shares.get(number)}
            | {"found": 0, "sampled": 0, "is_none": number == NONE}
            for number, own in sorted(state.classes.items())
        }
        estimate, gain, suspects = None, None, []
        if self.learner.assessed:
            seen, (estimate, found, sampled, doubted, gain) = self.learner.assessed
            for number, right, total in zip(seen.classes, found, sampled, strict=True):
                classes.get(number, {}).update(found=int(right), sampled=int(total))
            for row, likelier in ((int(seen.rows[at]), seen.classes[c]) for at, c in doubted):
                is_unchanged = state.labels.get(row) == seen.state.labels[row]
                if is_unchanged and likelier in classes and row not in state.skipped:
                    suspects.append({"row": row, "likelier": classes[likelier]["name"]})
        return {
            "labels": len(state.labels),
            "random": sum(row in state.labels and state.is_random(row) for row in state.random),
            **dict(zip(("accuracy", "low", "high"), estimate or [None] * 3, strict=False)),
            "history": sorted(
                (n, *e) for n, e in state.estimates.items() if n <= len(state.labels)
            ),
            "has_plateaued": gain is not None and gain < _SMALL_GAIN,
            "classes": list(classes.values()),
            "suspects": suspects,
        }

    def record_estimate(self) -> None:
        """Adds the newest accuracy to the history, if the labels have grown enough since."""
        with self._writing:
            if (assessed := self.learner.assessed) and (found := assessed[1].estimate):
                labels = len(assessed[0].state.labels)
                last = max((n for n in self._state.estimates if n <= labels), default=0)
                if labels >= _HISTORY_GROWTH * last and self._folder.is_open:
                    self._folder.append("estimate", {"estimates": {labels: list(found[:3])}})

    def train(self, out: str | PathLike[str] | None = None, **settings: Any) -> api.Run:
        """Trains the full model, as `jaxst train --labeled FOLDER` does.

        Without `out`, the run goes to the next free number under the folder's `runs`.
        """
        if self.learner.vectors:
            self.learner.vectors.save()
        source: Found = {"labeled" if self._state.labels else "unlabeled": self.folder}
        return api.train(**source | settings, out=str(out or self.next_run()))

    def next_run(self) -> Path:
        folders = (self.folder / "runs" / str(number) for number in itertools.count(1))
        return next(folder for folder in folders if not folder.exists())

    @property
    def _state(self) -> State:
        return self._folder.state

    @property
    def _header(self) -> Header:
        return self._folder.header

    def _suggestions(self) -> Iterator[Suggestion]:
        """Rows with a proposal come first, or else the next refit would bury what was paid for."""
        self._catch_up()
        state, model, proposed = self._state, self.learner.model, self.assistant.proposals()
        checked = state.labels.keys() - state.bulk.keys()
        ranked = () if model is None else (r for r in model.ranked if r not in proposed)
        return suggest_rows(
            (
                r
                for r in itertools.chain(proposed, ranked)
                if r < len(self) and r not in state.labels
            ),
            self.pool.shuffled,
            known=checked | state.skipped.keys(),
            answered=len(checked) + len(state.skipped),
        )

    def _change(self, kind: str, patch: Patch) -> int:
        with self._writing:
            joining = changes.random_sample(
                self._state.patched(patch), map(int, self.pool.shuffled)
            )
            return self._folder.append(kind, patch | {"random": joining})

    def _row(self, row: Any) -> int:
        """The first row with this row's text."""
        is_number = isinstance(row, int | np.integer) and not isinstance(row, bool)
        if not is_number or not 0 <= row < len(self.pool.texts):
            raise JaxstError(f"There is no row {row!r:.40}. Rows count from 0 to {len(self) - 1}.")
        if not self.pool.texts[row]:
            raise JaxstError(f"Row {row} has no text, so it takes no label.")
        return int(self.pool.first[row])

    def _answer(self, names: list[str]) -> Answer:
        return names if self.multi_label else next(iter(names), None)

    def _embed(self, most: int | None = None) -> None:
        if self.waits and self.learner.embed(most):
            total = len(self.pool.shuffled[:most])
            with progress_bar(None, "embedding the pool", unit="text") as bar:
                bar.total = total
                while self.learner.embed(most):
                    bar.update(min(len(self.learner.embedded), total) - bar.n)

    def _catch_up(self) -> None:
        if self.waits:
            self._embed(WORKING_ROWS)
            self.learner.refit()


def _count(n: Any) -> int:
    if not isinstance(n, int | np.integer) or n < 0:
        raise JaxstError(f"Ask for a whole number of rows, not {n!r:.40}.")
    return int(n)
