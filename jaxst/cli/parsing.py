"""What the commands share: declaring flags, reading settings from them, and printing."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from jaxst.common.options import validated
from jaxst.data import tables
from jaxst.errors import JaxstError, suggest

# When repeated, these flags add up: files as a list, and columns as if joined by commas.
_FILES, _COLUMNS = {"labeled", "unlabeled"}, {"weak_labels", "rename", "data.text_column"}


class _Store(argparse.Action):
    """Stores a flag's value, and never drops one for a later one."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: str | None = None) -> None:
        given = vars(args).setdefault("given", {}).setdefault(self.dest, [])
        given += [value] * (value not in given)
        if len(given) > 1 and self.dest not in _FILES | _COLUMNS:
            raise _repeated(str(flag), *given)
        joined = ",".join(given) if self.dest in _COLUMNS else given
        setattr(args, self.dest, joined if len(given) > 1 else value)


class Parser(argparse.ArgumentParser):
    """Parses one command. The flags declared with `setting` are collected in `args.settings`."""

    def __init__(self, **kwargs: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **kwargs)
        self.takes_any_setting = False
        self._flags: list[str] = []
        self._settings: list[str] = []
        self._section: Any = self

    def error(self, message: str) -> NoReturn:
        raise JaxstError(f"{message}. See {self.prog} --help.")

    def flag(self, key: str, **kwargs: Any) -> None:
        """Declares a flag. The key `data.max_length` gives `--max-length`."""
        self._flags.append(_flag(key))
        self._section.add_argument(self._flags[-1], dest=key, **{"action": _Store} | kwargs)

    def dotted_flag(self, key: str, **kwargs: Any) -> None:
        """Declares a flag that keeps its section's name, spelt with dashes or with underscores."""
        spellings = dict.fromkeys([f"--{key}", f"--{key.replace('_', '-')}"])
        self._flags += spellings
        self._section.add_argument(*spellings, dest=key, action=_Store, **kwargs)

    def setting(self, key: str, metavar: str, about: str) -> None:
        self._settings.append(key)
        self.flag(key, metavar=metavar, help=about)

    def switch(self, key: str, about: str) -> None:
        """Declares a setting that is true if its flag is given."""
        self._settings.append(key)
        self.flag(key, action="store_const", const=True, help=about)

    def section(self, title: str) -> None:
        """Puts the flags that follow under this title in the help."""
        self._section = self.add_argument_group(title)

    def reading_flags(self) -> None:
        self.section("reading files")
        for field in dataclasses.fields(tables.ReadOptions):
            about = getattr(field.default, "description", "")
            self.setting(f"data.{field.name}", field.name.split("_")[-1].upper(), about)

    def parse(self, words: list[str]) -> argparse.Namespace:
        words, others = self._take_settings(words) if self.takes_any_setting else (words, {})
        for flag in ("--no-label", "--classes"):  # argparse would take a value -1,0 for a flag.
            while flag in words[:-1]:
                at = words.index(flag)
                words = [*words[:at], "=".join(words[at : at + 2]), *words[at + 2 :]]
        args, unknown = self.parse_known_args(words)
        if unknown:
            raise JaxstError(f"Unknown argument {unknown[0]!r}. {suggest(unknown[0], self._flags)}")
        declared = {key: getattr(args, key) for key in self._settings}
        args.settings = others | {key: v for key, v in declared.items() if v is not None}
        return args

    def _take_settings(self, words: list[str]) -> tuple[list[str], dict[str, str | None]]:
        """Separates `--key value` for the settings that have no flag of their own."""
        rest: list[str] = []
        settings: dict[str, str | None] = {}
        words = list(words)
        while words:
            word = words.pop(0)
            name, equals, value = word.partition("=")
            spelt = name.replace("_", "-")
            if not word.startswith("--") or word in ("--", "--help"):
                rest.append(word)
            elif spelt in self._flags:
                rest.append(spelt + equals + value)
            else:
                if not equals:  # A flag without a value means true.
                    value = words.pop(0) if words and not words[0].startswith("--") else "true"
                key, parsed = name[2:].replace("-", "_"), None if value == "null" else value
                if key in self._settings and "." in key and parsed is not None:
                    rest.append(f"{_flag(key)}={value}")
                elif settings.setdefault(key, parsed) != parsed:
                    raise _repeated(name, settings[key], value)
        return rest, settings


def _flag(key: str) -> str:
    return "--" + key.rpartition(".")[2].replace("_", "-")


def _repeated(flag: str, first: object, second: object) -> JaxstError:
    return JaxstError(f"{flag} is given twice, as {first!r} and as {second!r}. Give it once.")


def read_options(args: argparse.Namespace) -> tables.ReadOptions:
    given = {k.removeprefix("data."): v for k, v in args.settings.items() if k.startswith("data.")}
    return validated(tables.ReadOptions, given)


def show(result: object) -> None:
    print(json.dumps(result, indent=2))


def tell(notes: Sequence[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)
