"""The name of a file, as a user gave it."""

import os
from pathlib import Path

from certify.base.errors import InputError


def as_path(given: str | os.PathLike[str]) -> Path:
    if not os.fspath(given):  # Path("") is the working folder
        raise InputError("A path is empty, as when a variable is not set. Give the file's name.")
    return Path(given)
