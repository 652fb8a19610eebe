"""The record that `fit` leaves of which rows chose what."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import msgspec
import numpy as np

from certify.arrays import Integers
from certify.errors import InputError
from certify.fields import Fields
from certify.records import Record

KEYS = ("fit_record", "fit_fingerprints", "fit_roles")


class Role(IntEnum):
    ORIGIN = 1  # gave the origin, and with SPACE rows the bandwidth, map and kernel
    SPACE = 2
    THETA = 3  # stored as `legacy`; calibrated θ unless the record has no rank


class Candidate(Record, kw_only=True):
    """One feature space that `--kernel auto` compared. Every figure is an estimate."""

    name: str
    recall: float
    quasi_orthogonality: float
    separability: float
    effective_dimension: float
    chosen: bool


class FitRecord(Record, kw_only=True):
    corrector: str  # the digest of the corrector that `fit` made
    rank: int | None  # θ lies above the rank-th smallest score of the THETA rows
    retention: float
    confidence: float
    seed: int
    recheck_rows: int | None = None
    after: tuple[str, ...] = ()  # the digests of the earlier patches that the rank counts in
    space_saw_support: bool = False
    space_saw_legacy: bool = False
    candidates: tuple[Candidate, ...] = ()


@dataclass(frozen=True, eq=False)
class Provenance:
    """`fingerprints` and `roles` have an entry for each legacy row that `fit` used."""

    record: FitRecord
    fingerprints: Integers
    roles: Integers

    def arrays(self) -> dict[str, Any]:
        record = msgspec.json.encode(self.record).decode()
        return dict(zip(KEYS, (record, self.fingerprints, self.roles), strict=True))


def read_provenance(fields: Fields) -> Provenance | None:
    if not any(key in fields for key in KEYS):
        return None
    try:
        record = msgspec.json.decode(fields.text("fit_record") or "", type=FitRecord)
        fingerprints, roles = (np.asarray(fields.array(key)) for key in KEYS[1:])
        whole = fingerprints.dtype.str[1:] == "u8" and fingerprints.shape == roles.shape
    except (KeyError, msgspec.DecodeError):
        whole = False
    if not (whole and roles.ndim == 1 and roles.dtype.kind in "iu"):
        raise InputError(
            f"The record that `fit` left ({', '.join(KEYS)}) is damaged or incomplete. "
            "Keep those keys as they were written, or run `fit` again."
        )
    return Provenance(record, fingerprints.astype(np.uint64), roles)
