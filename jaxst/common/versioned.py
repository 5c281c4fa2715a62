"""JSON files that carry the number of their format, so that a newer one is refused."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from etils import epath

from jaxst.errors import JaxstError


def dumps(record: Mapping[str, Any], format: int) -> str:
    return json.dumps({"format": format, **record}, indent=2, ensure_ascii=False) + "\n"


def read(file: Path | epath.Path, newest: int) -> dict[str, Any] | None:
    """Returns the file's contents, or None if there is no such file."""
    try:
        record = dict(json.loads(file.read_bytes()))
        is_newer = record.get("format", 0) > newest
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged(file) from error
    if is_newer:
        raise JaxstError(f"A newer jaxst wrote {file}. Upgrade jaxst to open it.")
    return record


def damaged(file: Path | epath.Path) -> JaxstError:
    return JaxstError(f"{file} is damaged. Restore it from a copy, or train again in a new folder.")
