"""The record that `fit` leaves of which rows chose what."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import msgspec
import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.errors import InputError
from certify.models.fields import Fields
from certify.record.fit import Calibration, Candidate, FitRecord  # noqa: F401 (see migrations.py)

KEYS = ("fit_record", "fit_rows", "fit_fingerprints", "fit_roles")


class Role(IntEnum):
    ORIGIN = 1  # gave the origin, and with the SPACE rows the bandwidth, map and kernel
    SPACE = 2
    STORED = 3  # kept as `legacy`; these calibrated θ, if the record has a calibration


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
