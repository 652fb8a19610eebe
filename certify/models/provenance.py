"""The record that `fit` leaves of which rows chose what."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import msgspec
import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import InputError
from certify.files.copies import SIZE
from certify.models.fields import Fields
from certify.record.audit import Prefix
from certify.record.fit import FitRecord

_REQUIRED = {"fit_rows": "rows", "fit_fingerprints": "fingerprints", "fit_roles": "roles"}
_KEY_SETS = {
    "fit_taught": "taught_prints",
    "fit_chose_groups": "chose_groups",
    "fit_calibrating_groups": "calibrating_groups",
}
SKETCHES, _PREFIXES = "fit_sketches", "fit_logs"
_SKETCHED = {SKETCHES: "sketches", "fit_taught_sketches": "taught_sketches"}
_ARRAYS = _REQUIRED | _KEY_SETS | _SKETCHED
KEYS = ("fit_record", _PREFIXES, *_ARRAYS)
_NO_KEYS = np.empty(0, np.uint64)


class Role(IntEnum):
    ORIGIN = 1  # gave the origin, and with the SPACE rows the bandwidth, map and kernel
    SPACE = 2
    STORED = 3  # kept as `legacy`; these calibrated θ, if the record has a calibration


@dataclass(frozen=True, eq=False)
class Provenance:
    """For each legacy row that `fit` used, in order: its index, fingerprint, role and sketch.

    The other arrays are the rows of a log that taught the model, the groups that shaped its
    score, and the groups whose rows calibrated θ.
    """

    record: FitRecord
    rows: Integers
    fingerprints: Integers
    roles: Integers
    sketches: Floats | None = None
    prefixes: tuple[Prefix, ...] = ()  # of the logs that taught it or placed θ
    taught_sketches: Floats = field(default_factory=lambda: np.empty((0, SIZE)))
    taught_prints: Integers = field(default_factory=_NO_KEYS.copy)
    chose_groups: Integers = field(default_factory=_NO_KEYS.copy)
    calibrating_groups: Integers = field(default_factory=_NO_KEYS.copy)

    @property
    def stored(self) -> Flags:
        return self.roles == Role.STORED

    @property
    def in_origin(self) -> int:
        return int((self.roles == Role.ORIGIN).sum())

    def arrays(self) -> dict[str, Any]:
        held = {key: getattr(self, name) for key, name in _ARRAYS.items()}
        texts = {"fit_record": self.record, _PREFIXES: self.prefixes}
        return {
            **{key: msgspec.json.encode(value).decode() for key, value in texts.items() if value},
            **{key: array for key, array in held.items() if array is not None and len(array)},
        }


def read_provenance(fields: Fields) -> Provenance | None:
    if not any(key in fields for key in KEYS):
        return None
    try:
        record = msgspec.json.decode(fields.text("fit_record") or "", type=FitRecord)
        prefixes = msgspec.json.decode(fields.text(_PREFIXES) or "[]", type=tuple[Prefix, ...])
        found = {name: _vector(fields.array(key)) for key, name in _REQUIRED.items()}
        found["fingerprints"] = found["fingerprints"].astype(np.uint64)
        for key in filter(fields.__contains__, _KEY_SETS):
            found[_KEY_SETS[key]] = _vector(fields.array(key)).astype(np.uint64)
        for (key, name), rows in zip(_SKETCHED.items(), ("rows", "taught_prints"), strict=True):
            if key in fields:
                found[name] = _sketches(fields.array(key), len(found[rows]))
        if len({len(found[name]) for name in _REQUIRED.values()}) == 1:
            return Provenance(record, prefixes=prefixes, **found)
    except (KeyError, TypeError, msgspec.DecodeError):
        pass
    raise InputError(
        "The record that `fit` left (the keys that start with `fit_`) is damaged or incomplete. "
        "Keep those keys as they were written, or run `fit` again."
    )


def _vector(value: Any) -> Any:
    array = np.asarray(value)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise TypeError
    return array


def _sketches(value: Any, count: int) -> Any:
    array = np.asarray(value)
    if array.shape != (count, SIZE) or array.dtype.kind != "f" or not np.isfinite(array).all():
        raise TypeError
    return array
