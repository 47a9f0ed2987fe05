"""Finding a file that a row names, whichever system the row was written on."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from refeval.core.errors import UserError, excerpt

_LONGEST_NAME = 255  # bytes, on every common file system
_LONGEST_PATH = 1024


def find_file(name: str, folders: Sequence[Path]) -> Path:
    """Try Windows's backslashes and macOS's split accents too. Where none exists, the first one tried."""
    slashed = name.replace("\\", "/")
    if len(name) > _LONGEST_PATH or any(len(n.encode()) > _LONGEST_NAME for n in slashed.split("/")):
        raise UserError(f"{excerpt(name)} is not a file's name: the name is too long.")
    if "\0" in name:
        raise UserError(f"{excerpt(name)} is not a file's name.")
    spellings = [name, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))]
    paths = [folder / spelling for folder in folders for spelling in spellings]
    return next(filter(os.path.isfile, paths), paths[0])  # Path.is_file raises on a name that is too long
