"""`--update`: a new run that adds labels to an earlier one, and says what that changed."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxst.common.options import setting_names
from jaxst.config import Config
from jaxst.data import tables
from jaxst.data.messages import listed
from jaxst.data.tables import GUESS_COLUMN, ReadOptions, Rows
from jaxst.data.templates import Text, describe
from jaxst.data.votes import with_votes_of
from jaxst.errors import JaxstError
from jaxst.runs.earlier import LABEL_NEXT, TRUSTED_VOTES, Earlier
from jaxst.runs.merging import Place, merged_labels, successors
from jaxst.store.sources import Answers, SourceRecord
from jaxst.task.filled_in import rows_of, with_labels, with_original_texts
from jaxst.task.inputs import Inputs, gathered, in_label_space
from jaxst.task.reader import Reader, Source, answers_of, each_source, lasting_path
from jaxst.task.renaming import renamed_answers

Classes = dict[str, str | None]
# These options describe a file's layout. The others say what its labels mean.
_LAYOUT = set(setting_names(ReadOptions)) - {"no_label", "label_separator", "clean"}


class Update(NamedTuple):
    """The rows and classes of a run that updates the `earlier` one.

    Attributes:
      picked: the keys of the texts that this run or one before it suggested for labeling.
      renamed: as `successors` returns them.
    """

    earlier: Earlier
    inputs: Inputs
    classes: Classes
    picked: set[str]
    renamed: Mapping[str, str | None]

    def is_picked(self) -> np.ndarray | None:
        if not self.inputs.labeled:
            return None
        return np.array(
            [tables.text_key(t) in self.picked for t in self.inputs.labeled.each_text()]
        )

    def change(
        self, answers: Mapping[Text, Sequence[str]], test: Mapping[str, float] | None
    ) -> dict[str, float]:
        """Compares the pool's `answers`, and the scores on the same test rows, with the earlier."""
        found: dict[str, float] = {}
        if test and self.earlier.was_scored_on(self.inputs):
            before = self.earlier.metrics["test"]
            key = "micro_f1" if "micro_f1" in test and "micro_f1" in before else "accuracy"
            found |= {"earlier_score": before[key], "score": test[key]}
        names = {key: self.renamed.get(key, key) for key in tables.label_keys(self.earlier.classes)}
        # An answer that names a class without a successor cannot be compared.
        if answers and set(names.values()) <= tables.label_keys(self.classes):
            now = {tables.text_key(text): tables.label_keys(new) for text, new in answers.items()}
            changed = [
                now[key] != {names.get(name) for name in tables.label_keys(old)}
                for key, old in self.earlier.audited()
                if key in now
            ]
            found |= {"changed": float(np.mean(changed))} if changed else {}
        return found


def read_update(
    earlier: Earlier, config: Config, given: Mapping[str, Any], first_rules: bool
) -> Update:
    """Reads the `given` sources and the earlier run's, and merges the labels in all of them."""
    rename = config.rename or {}
    names = [*earlier.classes, *(config.classes or ()), *rename, *rename.values()]
    reader = Reader(
        config.data, config.weak_labels, config.none_class, names, is_update=True, rename=rename
    )
    found = earlier.find_sources(given, reader.notes)
    sources = _read_sources(earlier, reader, given, found, first_rules)
    previous = earlier.labeled_rows(reader)
    originals = [previous, *(source.rows for source in sources if source.role != "table")]
    sources = [s._replace(rows=with_original_texts(s.rows, originals)) for s in sources]
    multi_label = config.multi_label
    sources = [in_label_space(source, multi_label, reader.notes) for source in sources]
    previous = previous if multi_label else previous.with_one_label()
    named = set(map(lasting_path, each_source(given["labeled"])))
    picked = {key for source in sources for key in _suggested(source, first_rules)}
    sources = [source._replace(rows=source.rows.without_extra(GUESS_COLUMN)) for source in sources]

    if first_rules:
        known, pools = _by_first_rules(earlier, previous, sources, named)
    else:
        places = [
            Place(
                s.rows.labeled(),
                renamed_answers(_before(earlier, s, found, previous), rename),
                s.path in named,
            )
            for s in sources
            if s.gives_labels
        ]
        known = merged_labels(previous, places, reader.notes)
        if pool := set(map(lasting_path, each_source(given["unlabeled"]))):
            sources = [s for s in sources if s.role != "unlabeled" or s.path in pool]
        pools = _pools(sources)
    # Weak labels may still teach a class that no trusted row has.
    renamed = {} if config.weak_labels else successors(previous, known)
    renamed |= {tables.label_key(old): tables.label_key(new) for old, new in rename.items()}
    classes = config.classes or _classes(earlier, config, known, renamed, reader.notes)
    if not first_rules and not config.has_votes:
        known = tables.concat([known, stand_ins := _descriptions(classes, config, known)])
        picked.update(map(tables.text_key, stand_ins.each_text()))
    if not len(known) and not config.has_votes:
        raise JaxstError(
            f"Fill in some labels in {earlier.folder.name}/{LABEL_NEXT}, or give --labeled."
        )
    known = reader.renamed(_with_trusted_votes(known, earlier, config.weak_labels))
    test = given["test"]
    if test is None:
        test = next((path for path, record in found.items() if record.role == "test"), None)
        reader = reader if first_rules else _as_laid_out(reader, found.get(test or ""))
    inputs = gathered(reader, [known], pools, test, sources, multi_label, first_rules)
    if given["unlabeled"] is None and (had := earlier.metrics["rows"].get("unlabeled")):
        if not inputs.pool:
            raise earlier.lacks_pool()
        if len(inputs.pool) + len(known) < had + len(previous):
            note = f"The pool has {len(inputs.pool)} rows, and had {had} in {earlier.folder.name}."
            inputs = dataclasses.replace(inputs, notes=(*inputs.notes, note))
    return Update(earlier, inputs, classes, picked, renamed)


def vote_lines(labeled: Rows, columns: Sequence[str]) -> Iterator[str]:
    """The lines of `TRUSTED_VOTES`. A pair's `text` is a list of two."""
    for text, *cells in zip(labeled.each_text(), *map(labeled.extra, columns), strict=True):
        yield json.dumps({"text": text, "votes": dict(zip(columns, cells, strict=True))}) + "\n"


def _read_sources(
    earlier: Earlier,
    reader: Reader,
    given: Mapping[str, Any],
    found: Mapping[str, SourceRecord],
    first_rules: bool,
) -> list[Source]:
    """Reads the earlier run's sources and then the new ones, each file once."""

    def of_role(role: str) -> list[Any]:
        own = [path for path, record in found.items() if record.role == role]
        return [*own, *each_source(given.get(role), besides=own)]

    def record_of(source: Any) -> SourceRecord | None:
        return found.get(lasting_path(source) or "")

    filled = of_role("table")
    labeled = [source for source in of_role("labeled") if each_source(source, besides=filled)]
    unlabeled = [source for source in of_role("unlabeled") if each_source(source, besides=labeled)]
    sources = []
    for source in labeled:
        own = _as_laid_out(reader, record := record_of(source))
        sources.append(own.labeled(source, bool(record and record.in_pool) and not unlabeled))
    columns = ["label", *filter(None, (source.rows.label_column for source in sources))]
    columns += filter(None, [reader.options.label_column, *earlier.label_columns])
    for source in unlabeled:
        record = record_of(source)
        own = (
            _as_laid_out(reader, record)
            if given["unlabeled"] is None and not first_rules
            else reader
        )
        if record and record.label_column:
            own = own.with_options(label_column=record.options.get("label_column"))
            sources.append(own.pool(source, None, was_partial=True))
        else:
            is_alone = not (labeled or earlier.label_columns or reader.options.label_column)
            sources.append(own.pool(source, None if is_alone else columns))
    return [*sources, *filter(None, (earlier.table(path, found[path], reader) for path in filled))]


def _as_laid_out(reader: Reader, record: SourceRecord | None) -> Reader:
    """The options that the update gives for a new file need not fit one of the earlier run's."""
    return reader.with_options(**{k: record.options.get(k) for k in _LAYOUT if record})


def _before(
    earlier: Earlier, source: Source, found: Mapping[str, SourceRecord], previous: Rows
) -> Answers:
    """The labels in `source` that are not news: those that it had when the earlier run read it."""
    record = found.get(source.path or "")
    if record is None or record.answers is not None:
        return (record and record.answers) or {}
    now, current = answers_of(source.rows), answers_of(previous)
    if source.role == "unlabeled" and earlier.config.get("update"):
        # Nobody recorded these labels, and the update may have corrected them.
        return {key: now[key] for key in now.keys() & current.keys()}
    if source.role == "table" and not source.rows.name.endswith(LABEL_NEXT):
        # Such a table may list only one of the rows of a repeated text.
        return {k: now[k] for k in now if all(answer in current.get(k, ()) for answer in now[k])}
    stand_ins = zip(describe(earlier.classes), earlier.classes, strict=True)
    described = {tables.text_key(text): [[tables.label_key(name)]] for text, name in stand_ins}
    return {key: answers for key, answers in described.items() if now.get(key) == answers}


def _pools(sources: Sequence[Source]) -> list[Rows]:
    """The blank rows of the labeled sources that the pool lacks, and then the pool."""
    pools = [source.pool_rows for source in sources if source.role == "unlabeled"]
    blanks: list[Rows] = []
    for source in sources:
        if source.role == "labeled" and len(rows := source.pool_rows):
            # A copy of label_next.csv repeats rows of the pool.
            for other in [*blanks, *pools]:
                rows = rows.masked(~tables.overlap(other, rows))
            blanks.append(rows)
    return [*blanks, *pools]


def _by_first_rules(
    earlier: Earlier, previous: Rows, sources: Sequence[Source], named: set[str | None]
) -> tuple[Rows, list[Rows]]:
    """The labeled rows and the pool with which an update began in a release of the first rules."""
    named = named or {str(earlier.folder.path / LABEL_NEXT)}
    new = next(s for s in reversed(sources) if s.path in named and s.role != "unlabeled").rows
    texts = set(new.labeled().texts())
    kept = previous.masked(np.array([text not in texts for text in previous.each_text()], bool))
    pool = next((s for s in reversed(sources) if s.role == "unlabeled"), sources[0]).rows
    return tables.concat([kept, new.labeled()]), [with_labels(pool, [None] * len(pool))]


def _suggested(source: Source, first_rules: bool) -> list[str]:
    """The texts that `label_next.csv` proposed, and those labeled in a list of likely mistakes."""
    rows = source.rows
    if "choose_from" not in rows.unused:
        rows = rows.head(0) if first_rules else rows.labeled()
    guesses = zip(rows.each_text(), rows.extra(GUESS_COLUMN), strict=True)
    return [tables.text_key(text) for text, guess in guesses if guess]


def _classes(
    earlier: Earlier,
    config: Config,
    labeled: Rows,
    renamed: Mapping[str, str | None],
    notes: list[str],
) -> Classes:
    """The earlier classes, then the new ones. A renamed class keeps its place and description."""
    spelt = {tables.label_key(name): name for name in [*labeled.label_counts(), *earlier.classes]}
    spelt |= {tables.label_key(name): name for name in (config.rename or {}).values()}
    known, marks = tables.label_keys(earlier.classes), tables.label_keys(config.data.no_label)
    classes: Classes = {}
    for name, description in earlier.classes.items():
        key = tables.label_key(name)
        successor = None if key in marks else renamed.get(key, key)
        if successor == key:
            classes[spelt[key]] = description
        elif successor is None or successor in known:
            notes.append(f"No row is labeled {name!r} any more, so it is no longer a class.")
        else:
            classes.setdefault(spelt[successor], description)
            notes.append(f"The class {name!r} is now called {spelt[successor]!r}.")
    known = tables.label_keys(classes)
    if new := [name for name in labeled.label_counts() if tables.label_key(name) not in known]:
        notes.append(f"New classes: {listed(new)}. If one is a typo, correct it and train again.")
    return classes | dict.fromkeys(new)


def _descriptions(classes: Classes, config: Config, labeled: Rows) -> Rows:
    """A labeled row for each class that has none, with its description as the text."""
    known = tables.label_keys([*labeled.label_counts(), config.none_class or ""])
    lacking = {name: text for name, text in classes.items() if tables.label_key(name) not in known}
    lacking = {} if labeled.is_pair else lacking
    labels = [[name] for name in lacking]
    rows = rows_of(describe(lacking), labels, labeled.name, labeled.is_pair)
    return rows if labeled.has_lists else rows.without_lists()


def _with_trusted_votes(labeled: Rows, earlier: Earlier, columns: Sequence[str]) -> Rows:
    """Restores the weak labels that the earlier run's labeled rows had."""
    if not columns or not (file := earlier.folder.path / TRUSTED_VOTES).exists():
        return labeled
    stored = [json.loads(line) for line in file.read_bytes().splitlines()]
    texts = [text if isinstance(text := row["text"], str) else tuple(text) for row in stored]
    rows = rows_of(texts, [None] * len(texts), earlier.folder.name, labeled.is_pair)
    for column in columns:
        rows = rows.with_extra(column, [row["votes"].get(column) for row in stored])
        labeled = with_votes_of(labeled, rows, column)
    return labeled
