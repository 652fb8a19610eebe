"""No output may replace an input."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from certify.base.errors import InputError


def require_not_inputs(outputs: Iterable[Any], inputs: Iterable[Any]) -> None:
    """Refuse to write over a file that the command reads, or to write one file twice."""
    flat = (each for given in inputs for each in (given if isinstance(given, tuple) else [given]))
    taken = {Path(each).resolve() for each in flat if each}
    for output in outputs:
        if (path := Path(output).resolve()) in taken:
            raise InputError(f"{output} is an input or another output. Write to a new file.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {output}: its folder does not exist. Create it first.")
        taken.add(path)
