"""The text of a file, in pieces of whole lines."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from certify.base.errors import InputError

LONGEST_ROW = 2**22  # characters: room for the widest row of features
_PIECE = 2**20
_ENCODINGS = (
    "Name its encoding, as in --encoding utf-16 or --encoding cp1252, or save it as UTF-8 text."
)


def _zstandard(path: Path) -> Any:
    import pyarrow as pa

    return pa.input_stream(pa.OSFile(bytes(path)), "zstd")


COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstandard,
}


def pieces(path: Path, name: str, encoding: str | None, skip: int = 0) -> Iterator[str]:
    """About 1 MB at a time, after `skip` lines. Every line ends in a plain newline."""
    opener = COMPRESSIONS.get(path.suffix.lower(), lambda path: path.open("rb"))
    try:
        with io.TextIOWrapper(opener(path), encoding or "utf-8") as stream:
            first = True
            while text := stream.read(_PIECE):
                end = stream.readline(LONGEST_ROW)
                if len(end) == LONGEST_ROW:
                    raise too_long(name)
                if "\0" in text:
                    raise InputError(f"{name} is binary, or is not UTF-8. {_ENCODINGS}")
                text = (text.removeprefix("\ufeff") if first else text) + end
                text, first = text if text.endswith("\n") else text + "\n", False
                if skip:
                    *skipped, text = text.split("\n", min(skip, len(text)))
                    skip -= len(skipped)
                if text:
                    yield text
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding or 'UTF-8'} text. {_ENCODINGS}") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {name}: {error}. Save or copy it again.") from error


def too_long(name: str) -> InputError:
    return InputError(
        f"{name} has a row of over {LONGEST_ROW:,} characters, which is the limit. "
        "Save one row per line."
    )
