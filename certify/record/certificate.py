"""The certificate: a judgement, with everything that it was derived from."""

import hashlib
import json
import os
from typing import Any, Literal

import msgspec

from certify.base.errors import InputError, as_path
from certify.migrations import PickledAsJson
from certify.record.claims import Judgement
from certify.record.fit import FitRecord
from certify.record.observed import Observed
from certify.record.paper import Tail, VolumeReading
from certify.record.parts import (
    Doubt,
    ModelSummary,
    Parameters,
    Record,
    Simulation,
    Source,
    TradePoint,
)
from certify.record.settings import Settings

FORMAT, FORMATS = 3, (1, 2, 3)
EXIT_CODES = {"certified": 0, "refuted": 1, "undecided": 3}
_LARGEST_FILE = 2**27


class Histogram(Record, frozen=True, kw_only=True):
    """The scores of each side, counted between consecutive `edges`."""

    edges: tuple[float, ...]
    legacy: tuple[int, ...]
    new: tuple[int, ...]


class Plots(Record, frozen=True, kw_only=True):
    scores: Histogram | None = None
    trade_off: tuple[TradePoint, ...] = ()
    tails: tuple[Tail, ...] = ()


class Change(Record, frozen=True, kw_only=True):
    """One difference from an earlier certificate."""

    what: str
    before: str
    after: str


class Certificate(PickledAsJson, Judgement, frozen=True, kw_only=True):
    """What `check` returns. Its attributes are the JSON's fields, listed in docs/formats.md.

    In a stack `model` is the last patch, and `earlier_patches` holds the others in order.
    """

    format: int
    kind: Literal["check"] | None = None  # from format 2 on
    parameters: Parameters
    volume: dict[str, VolumeReading]
    monte_carlo: tuple[Simulation, ...]
    model: ModelSummary
    earlier_patches: tuple[ModelSummary, ...] = ()
    fit: FitRecord | None = None
    about: dict[str, str]
    settings: Settings
    replaced: tuple[str, ...] = ()  # the arguments that overrode the model's own evidence
    observed: Observed
    fresh_rows: dict[str, int]  # by claim: about how many would settle it
    next_steps: tuple[str, ...]
    changes: tuple[Change, ...] | None = None
    suspects: tuple[int, ...] = ()  # legacy rows that look like the new class
    sources: dict[str, tuple[Source, ...]] = {}  # noqa: RUF012 (msgspec copies it)
    doubts: tuple[Doubt, ...] = ()  # each has a warning, and keeps the verdict from a pass
    warnings: tuple[str, ...]
    plots: Plots
    versions: dict[str, str]  # of the software that a recount needs
    checksum: str = ""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {"format": self.format} | json.loads(msgspec.json.encode(self))

    def __str__(self) -> str:
        from certify.render.terminal import as_plain_text

        return as_plain_text(self)

    def __repr__(self) -> str:
        recall, retention = self.recall.lower, self.retention.lower
        return f"<Certificate: {self.verdict}, recall ≥ {recall}, retention ≥ {retention}>"


def checksum(document: dict[str, Any]) -> str:
    """SHA-256 of a certificate's other fields. It shows an edit; it is not a signature."""
    content = _canonical({key: value for key, value in document.items() if key != "checksum"})
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _canonical(value: Any) -> Any:
    """Tools such as jq write 1.0 as 1, which is no edit."""
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A certificate's JSON, not yet validated."""
    remedy = "Give the JSON that `certify check --format json` wrote."
    try:
        with as_path(path).open("rb") as file:
            document = json.loads(file.read(_LARGEST_FILE), object_pairs_hook=without_repeats)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). {remedy}") from error
    if not isinstance(document, dict) or not {"checksum", "verdict"} & set(document):
        raise InputError(f"{path} is not a certificate. {remedy}")
    return document


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Readers differ on which of two equal keys wins, so one could hide behind the checksum."""
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def read_certificate(path: str | os.PathLike[str]) -> Certificate:
    document = read_document(path)
    if (version := document.get("format")) not in FORMATS:
        raise InputError(
            f"{path} has format {version!r}, and this release reads up to format {FORMAT}. "
            "Upgrade certify."
        )
    if document.get("kind", "check") != "check":
        raise InputError(f"{path} was not written by `check`. Give a certificate that was.")
    try:
        return msgspec.convert(document, Certificate)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is a damaged certificate: {error}. Run `check` again.") from error
