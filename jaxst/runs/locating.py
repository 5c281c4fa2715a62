"""Finds the files of an earlier run, from any working folder and after a move."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from etils import epath

from jaxst.common.options import setting_names, validated
from jaxst.data import tables
from jaxst.data.options import Labels
from jaxst.data.sources import is_hub_name, split_part
from jaxst.data.tables import ReadOptions
from jaxst.errors import JaxstError
from jaxst.store.folder import RunFolder
from jaxst.store.locks import is_remote
from jaxst.store.sources import Role, SourceRecord, Sources

# A file at another place is taken for the run's own if it has this share of its texts.
# An inferred sample of labeled rows also has those of other files, and none of the blank ones.
_LEAST_SHARED, _LEAST_INFERRED = 0.9, 0.5


def find_source(
    record: SourceRecord, sources: Sources, folder: RunFolder, weak_labels: Sequence[str]
) -> str | None:
    """Where the source is now, or None. A place that is a guess must hold the recorded texts."""
    if not record.path:
        return None
    if is_remote(record.path):
        return record.path if epath.Path(record.path).exists() else None
    if os.path.isabs(record.path) and sources.run == str(folder.path):
        return record.path if _exists(record.path) else None
    places = list(dict.fromkeys(filter(_exists, possible_places(record.path, sources, folder))))
    if not places and is_hub_name(split_part(record.path)[0]):
        return record.path
    return next((place for place in places if _is_recorded(place, record, weak_labels)), None)


def find_path(name: str, sources: Sources, folder: RunFolder) -> str:
    """Spells the path of a model or of a method's file so that it works from the current folder."""
    place = next(filter(os.path.exists, possible_places(name, sources, folder)), name)
    return name if os.path.abspath(os.path.expanduser(name)) == place else place


def possible_places(name: str, sources: Sources, folder: RunFolder) -> Iterator[str]:
    """The place of `name` if it moved with the run's folder, if it stayed, and from here."""
    path = os.path.normpath(os.path.join(sources.working_folder, os.path.expanduser(name)))
    if not (is_remote(folder.path) or is_remote(sources.run)):
        yield os.path.normpath(os.path.join(folder.path, os.path.relpath(path, sources.run)))
    yield path
    yield os.path.abspath(os.path.expanduser(name))


def inferred_sources(
    folder: RunFolder,
    config: Mapping[str, Any],
    texts: Mapping[Role, Sequence[str]],
    digests: Mapping[str, str],
) -> Sources:
    """The sources of a run whose `config.yaml` has only their paths as they were typed.

    `texts` has the keys of the texts that the run kept of each role, and `digests` their hashes.
    """
    here, out = str(folder.path), os.path.normpath(os.path.expanduser(config["out"] or "."))
    # The command ran as many folders above the run as a relative --out has parts.
    depth = 1 if os.path.isabs(out) else len(out.split(os.sep))
    working = os.getcwd() if is_remote(here) else os.path.normpath(here + "/.." * depth)
    options = {name: config["data"].get(name) for name in setting_names(ReadOptions)}
    options["clean"] = False
    pool: Role = "labeled" if config["unlabeled"] in (None, config["labeled"]) else "unlabeled"
    roles: tuple[Role, ...] = "labeled", pool, "test"
    records = [
        SourceRecord(
            role,
            config[role],
            options,
            in_pool=role == pool and "unlabeled" in digests,
            sample=tuple(texts.get(role, ())),
            digest=digests.get(role),
        )
        for role in dict.fromkeys(roles)
        if config[role]
    ]
    return Sources(here, working, tuple(records))


def _exists(path: str) -> bool:
    return os.path.exists(split_part(path)[0])


def _is_recorded(path: str, record: SourceRecord, weak_labels: Sequence[str]) -> bool:
    options, is_test = validated(ReadOptions, record.options), record.role == "test"
    try:
        labels: Labels = "required" if is_test and not record.sample else "ignored"
        rows = tables.read(path, options, labels=labels, lists=True, extra=weak_labels)
    except JaxstError:
        return False
    if not (sample := set(record.sample)):
        rows = (rows.labeled() if is_test else rows).without_blanks()
        return record.digest in (rows.digest(), rows.without_lists().digest())
    shared = sample.intersection(map(tables.text_key, rows.each_text()))
    least = _LEAST_INFERRED if record.digest and record.role == "labeled" else _LEAST_SHARED
    return len(shared) >= least * min(len(sample), len(rows))
