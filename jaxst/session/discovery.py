"""`jaxst discover`: from a pool, and perhaps some labels, to each text's group."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxst.data.labels import label_key
from jaxst.data.tables import GUESS_COLUMN, ReadOptions
from jaxst.errors import JaxstError
from jaxst.runs.earlier import Earlier
from jaxst.runs.monitor import progress_bar
from jaxst.session import exploring, learning
from jaxst.session.learner import WORKING_ROWS
from jaxst.session.pool import Pool, default_model, read_given, rows_of
from jaxst.session.vectors import Vectors
from jaxst.store.examples import read_examples
from jaxst.task.classes import find_class

_BATCH_ROWS, _NAME_WORDS, _MOST_LABELS = 1024, 3, 2048


class Discovered(NamedTuple):
    """`groups` are as `Session.groups` gives them, each with a `name`. `rows` are the output's."""

    groups: list[dict[str, Any]]
    rows: list[dict[str, Any]]


def discover(
    source: Any,
    count: int | None,
    labeled: Any,
    run: str | None,
    model: str | None,
    options: ReadOptions,
    tell: Callable[[Sequence[str]], None],
) -> Discovered:
    exploring.check_count(count)
    given = read_given(source, labeled, options, ())
    assert given.pool
    labels, classes, none_name = given.labels, dict[str, str | None](), None
    if run:
        earlier = Earlier.read(run)
        classes, none_name = earlier.classes, earlier.config.get("none_class")
        examples = read_examples(earlier.folder.path)
        if any(not isinstance(text, str) for text, _ in examples):
            raise JaxstError(f"{run} classifies pairs of texts. Give --run a run on single texts.")
        labels = {str(t): [own] if isinstance(own, str) else own for t, own in examples} | labels
    for name in (name for own in labels.values() for name in own):
        classes = classes | ({name: None} if find_class(name, classes) is None else {})
    model, notes = (model, []) if model else default_model(given.pool)
    tell([*given.notes, *notes])

    texts = list(map(str, given.pool.texts()))
    known, added = rows_of(texts, labels)
    pool = Pool.of([*texts, *added], len(texts), seed=0)
    vectors, wanted = Vectors(pool.texts, model), np.union1d(pool.shuffled, list(known))
    for start in progress_bar(range(0, len(wanted), _BATCH_ROWS), "embedding the pool"):
        vectors.embed(wanted[start : start + _BATCH_ROWS].astype(int))
    fitting = _fitting(pool, vectors, known, classes, none_name) if classes else {}
    rest = np.array([row for row in pool.shuffled if row not in fitting], int)
    groups = exploring.describe_groups(pool.texts, vectors.embeddings, rest, count)

    places, taken = dict[int, tuple[str, int]](), set(map(label_key, classes))
    copies = np.bincount(pool.first[: len(texts)])
    for number, group in enumerate(groups, 1):
        name = " ".join(group["words"][:_NAME_WORDS])
        name = name if name and label_key(name) not in taken else f"{name or 'group'} {number}"
        taken.add(label_key(name))
        group |= {"name": name, "size": int(copies[group["rows"]].sum())}
        places |= {row: (name, rank) for rank, row in enumerate(group["rows"], 1)}
    rows = []
    for row, (text, own_id) in enumerate(zip(texts, given.pool.ids(), strict=True)):
        own, rank = places.get(pool.first[row], (None, None))
        # The guess keeps these rows out of a run's accuracy, if the groups are taken as labels.
        guess = own or fitting.get(pool.first[row])
        cells = {"id": own_id or str(row + 1), "text": text, "group": own, "rank": rank}
        rows.append(cells | {GUESS_COLUMN: guess})
    return Discovered(sorted(groups, key=lambda group: -group["size"]), rows)


def _fitting(
    pool: Pool,
    vectors: Vectors,
    known: dict[int, list[str]],
    classes: dict[str, str | None],
    none_name: str | None,
) -> dict[int, str]:
    """The class of each row that fits one."""
    names, none_class = list(classes), find_class(none_name, classes) if none_name else None
    numbers = {label_key(name): number for number, name in enumerate(names)}
    multi_label = any(len(own) != 1 for own in known.values())
    labeled = np.random.default_rng(0).permutation(np.array(list(known), int))[:_MOST_LABELS]
    masks = np.zeros((len(labeled), len(names)), bool)
    for mask, row in zip(masks, labeled, strict=True):
        mask[[numbers[label_key(name)] for name in known[row]]] = True
    task = learning.Task(
        vectors.of_classes(classes),
        np.arange(len(labeled)),
        masks,
        np.ones(len(labeled), bool),
        none_class,
        multi_label,
    )
    task, found = exploring.with_none_class(task), dict[int, str]()
    # A linear head cannot tell what is far from every class, so the labeler sees every row.
    others = pool.shuffled[~np.isin(pool.shuffled, labeled)]
    for part in np.array_split(others, len(others) // WORKING_ROWS + 1):
        rows = np.append(labeled, part)
        tokens = [vectors.tokens[row] for row in rows]
        geometry = learning.prepare(vectors.embeddings[rows], tokens, multi_label)
        logits = learning.fit(geometry, task).logits
        fits = ~exploring.is_unknown(task, logits)
        found |= {row: names[c] for row, c in zip(rows[fits], logits[fits].argmax(1), strict=True)}
    for row, own in known.items():
        found.pop(row, None)
        if own and numbers[label_key(own[0])] != none_class:
            found[row] = " | ".join(own)
    return found
