"""The user's options for reading a source."""

from typing import Any, Literal

import pydantic
from pydantic import Field

from jaxst.common.options import options

Labels = Literal["required", "sought", "optional", "ignored"]

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}


@options
class ReadOptions:
    """How to read a source. An option that is left unset is detected from the source."""

    text_column: tuple[str, ...] = Field(
        default=(), description="Text column, by name or position from 1; several (a,b) are joined."
    )
    pair_column: str | None = Field(
        default=None, description="Column of the second text of a pair, by name or position."
    )
    label_column: str | None = Field(default=None, description="Label column, by name or position.")
    label_separator: str | None = Field(
        default=None, description="Character between a row's labels; 'none' keeps each cell whole."
    )
    no_label: tuple[str, ...] = Field(
        default=(), description="Values that mean that a row has no label, such as -1 or NA,-."
    )
    part: str | None = Field(
        default=None, description="Sheet, split or nested task to read; FILE#PART names one file's."
    )
    header: Literal["yes", "no"] | None = Field(
        default=None, description="Whether a table begins with a row of column names."
    )
    delimiter: str | None = Field(
        default=None, description="Character between cells, 'tab', or 'none' for one text a line."
    )
    quoting: Literal["csv", "backslash", "none"] | None = Field(
        default=None, description="How quotes in a cell are escaped; 'none' keeps all as typed."
    )
    encoding: str | None = Field(
        default=None, description="Encoding of text files that are not Unicode, e.g. cp1251."
    )
    clean: bool = Field(
        default=True, description="'no' keeps HTML, label cells and a crowd's rows as they are."
    )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"clean": False} | state)  # An estimator pickled earlier has no `clean`.

    @pydantic.field_validator("text_column", "no_label", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        if value is None:
            return ()
        if isinstance(value, str | int | float):
            value = [value]
        if not isinstance(value, list | tuple):
            return value
        return tuple(name.strip() for item in value for name in str(item).split(",") if name)

    @pydantic.field_validator("header", mode="before")
    @classmethod
    def _accept_booleans(cls, value: Any) -> Any:
        # YAML reads a bare yes or no as a boolean.
        return {"true": "yes", "false": "no"}.get(str(value).lower(), value)

    @pydantic.field_validator("delimiter", "label_separator")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None or value == "none":
            return value
        value = _DELIMITER_NAMES.get(value, value)
        if len(value) != 1 or value in '"\\\r\n':
            raise ValueError("give one character such as ';', or 'tab' or 'none'")
        return value

    @pydantic.field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError(f"{value!r} is not an encoding; try utf-8 or cp1252") from None
        return value

    @property
    def reserved(self) -> str | None:
        """A column that must not be chosen as the text or the label, such as paraphrases."""
        return None

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that these options name."""
        return tuple(filter(None, [*self.text_column, self.pair_column, self.label_column]))
