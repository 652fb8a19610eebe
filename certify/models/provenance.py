"""The record that `fit` leaves of which rows chose what."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import msgspec
import numpy as np

from certify.arrays import Flags, Integers
from certify.errors import InputError
from certify.models.fields import Fields
from certify.records import Record

KEYS = ("fit_record", "fit_rows", "fit_fingerprints", "fit_roles")


class Role(IntEnum):
    ORIGIN = 1  # gave the origin, and with the SPACE rows the bandwidth, map and kernel
    SPACE = 2
    STORED = 3  # kept as `legacy`; these calibrated θ, if the record has a calibration


class Candidate(Record, frozen=True, kw_only=True):
    """One feature space that `--kernel auto` compared. Every figure is an estimate."""

    name: str
    recall: float
    quasi_orthogonality: float
    separability: float
    effective_dimension: float
    chosen: bool


class Calibration(Record, frozen=True, kw_only=True):
    """θ was put above the rank-th smallest of `trials` scores, the rank being fixed beforehand."""

    rank: int
    trials: int


class FitRecord(Record, frozen=True, kw_only=True):
    score_digest: str
    theta: float
    calibration: Calibration | None
    retention: float
    confidence: float
    seed: int
    recheck_rows: int | None = None
    after: tuple[str, ...] = ()  # the digests of the earlier patches that the rank counts in
    space_saw_support: bool = False
    space_saw_legacy: bool = False
    candidates: tuple[Candidate, ...] = ()
    suspects: tuple[int, ...] = ()  # rows of the file that `fit` read that look like the new class


@dataclass(frozen=True, eq=False)
class Provenance:
    """For each legacy row that `fit` used, in order: its index, fingerprint and role."""

    record: FitRecord
    rows: Integers
    fingerprints: Integers
    roles: Integers

    @property
    def stored(self) -> Flags:
        return self.roles == Role.STORED

    def arrays(self) -> dict[str, Any]:
        record = msgspec.json.encode(self.record).decode()
        return dict(zip(KEYS, (record, self.rows, self.fingerprints, self.roles), strict=True))


def read_provenance(fields: Fields) -> Provenance | None:
    if not any(key in fields for key in KEYS):
        return None
    try:
        record = msgspec.json.decode(fields.text("fit_record") or "", type=FitRecord)
        rows, fingerprints, roles = arrays = [np.asarray(fields.array(key)) for key in KEYS[1:]]
        whole = all(a.shape == (rows.size,) and a.dtype.kind in "iu" for a in arrays)
    except (KeyError, msgspec.DecodeError):
        whole = False
    if not whole:
        raise InputError(
            f"The record that `fit` left ({', '.join(KEYS)}) is damaged or incomplete. "
            "Keep those keys as they were written, or run `fit` again."
        )
    return Provenance(record, rows, fingerprints.astype(np.uint64), roles)
