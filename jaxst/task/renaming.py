"""`--rename old=new`: reads every label of one class as another, in whatever file it stands."""

from collections.abc import Collection, Mapping

from jaxst.data import tables
from jaxst.data.labels import BY_WORKER
from jaxst.data.tables import Rows
from jaxst.errors import JaxstError, suggest
from jaxst.store.sources import Answers


def new_name(name: str, rename: Mapping[str, str]) -> str:
    key = tables.label_key(name)
    return next((new for old, new in rename.items() if tables.label_key(old) == key), name)


def combined(
    earlier: Mapping[str, str], asked: Mapping[str, str], classes: Collection[str]
) -> dict[str, str]:
    """Adds the `asked` renamings to those of the `earlier` updates, whose files keep old names."""
    olds = tables.label_keys(asked)
    for old, new in asked.items():
        if tables.label_key(old) not in tables.label_keys(classes):
            raise JaxstError(f"--rename names {old!r}, which is no class. {suggest(old, classes)}")
        if tables.label_key(new) in olds - {tables.label_key(old)}:
            raise JaxstError(
                f"--rename has {new!r} as an old and as a new name, so a label {new!r} could mean "
                "either. Give the class another name."
            )
    news = tables.label_keys(asked.values())
    kept = {old: new for old, new in earlier.items() if tables.label_key(old) not in news}
    return {old: new_name(new, asked) for old, new in kept.items()} | dict(asked)


def renamed_rows(rows: Rows, rename: Mapping[str, str], weak_labels: Collection[str]) -> Rows:
    if not rename:
        return rows

    def of_vote(vote: str) -> str:
        worker, mark, name = vote.rpartition(BY_WORKER)
        return worker + mark + new_name(name, rename)

    for column in set(weak_labels) & set(rows.extras):
        cells = rows.extra(column)
        votes = {vote: of_vote(vote) for vote in {v for cell in cells for v in cell or () if v}}
        rows = rows.with_extra(column, [cell and [v and votes[v] for v in cell] for cell in cells])
    return rows.relabeled({name: new_name(name, rename) for name in rows.label_counts()})


def renamed_answers(answers: Answers, rename: Mapping[str, str]) -> Answers:
    if not rename:
        return answers

    def renamed(labels: list[str]) -> tuple[str, ...]:
        return tuple(sorted(tables.label_keys(new_name(label, rename) for label in labels)))

    return {key: list(map(list, sorted(set(map(renamed, own))))) for key, own in answers.items()}
