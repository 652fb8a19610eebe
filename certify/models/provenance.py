"""What a model says beyond its score: which rows chose what in `fit`, and declared parameters.

Serving needs neither, so the records are imported only when they are read.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import InputError
from certify.files.copies import SIZE
from certify.scoring.corrector import Corrector
from certify.scoring.fields import Fields
from certify.scoring.space import Affine

if TYPE_CHECKING:
    from certify.record.audit import Prefix
    from certify.record.fit import FitRecord
    from certify.record.paper import Declared, DeclaredSet

_REQUIRED = {"fit_rows": "rows", "fit_fingerprints": "fingerprints", "fit_roles": "roles"}
_KEY_SETS = {
    "fit_taught": "taught_prints",
    "fit_chose_groups": "chose_groups",
    "fit_calibrating_groups": "calibrating_groups",
}
SKETCHES, _PREFIXES = "fit_sketches", "fit_logs"
_SKETCHED = {SKETCHES: "sketches", "fit_taught_sketches": "taught_sketches"}
_ARRAYS = _REQUIRED | _KEY_SETS | _SKETCHED
FIT_KEYS = ("fit_record", _PREFIXES, *_ARRAYS)
_DECLARED = ("C", "alpha", "A", "r")
DECLARED_KEYS = (*(f"{name}_{side}" for side in "XY" for name in _DECLARED), "b_X", "reading")
_NO_KEYS = np.empty(0, np.uint64)


class LegacyUse(IntEnum):
    ORIGIN = 1  # gave the origin, and with the SPACE rows the bandwidth, map and kernel
    SPACE = 2
    STORED = 3  # kept as `legacy`; these calibrated θ, if the record has a calibration


@dataclass(frozen=True, eq=False)
class Provenance:
    """For each legacy row that `fit` used, in order: its index, fingerprint, role and sketch.

    The other arrays are the rows of a log that taught the model, the groups that shaped its
    score, and the groups whose rows calibrated θ.
    """

    record: "FitRecord"
    rows: Integers
    fingerprints: Integers
    roles: Integers
    sketches: Floats | None = None
    prefixes: tuple["Prefix", ...] = ()  # of the logs that taught it or placed θ
    taught_sketches: Floats = field(default_factory=lambda: np.empty((0, SIZE)))
    taught_prints: Integers = field(default_factory=_NO_KEYS.copy)
    chose_groups: Integers = field(default_factory=_NO_KEYS.copy)
    calibrating_groups: Integers = field(default_factory=_NO_KEYS.copy)

    @property
    def stored(self) -> Flags:
        return self.roles == LegacyUse.STORED

    def arrays(self) -> dict[str, Any]:
        import msgspec

        held = {key: getattr(self, name) for key, name in _ARRAYS.items()}
        texts = {"fit_record": self.record, _PREFIXES: self.prefixes}
        return {
            **{key: msgspec.json.encode(value).decode() for key, value in texts.items() if value},
            **{key: array for key, array in held.items() if array is not None and len(array)},
        }


def read_provenance(fields: Fields) -> Provenance | None:
    if not any(key in fields for key in FIT_KEYS):
        return None
    import msgspec

    from certify.record.audit import Prefix
    from certify.record.fit import FitRecord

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


def read_declared(fields: Fields, corrector: Corrector) -> "Declared":
    from certify.record.paper import Declared

    # Whitening and scaling move the origin to a sample's mean, as `origin` rows do.
    shifts = (step.shift.any() for step in corrector.space.steps if isinstance(step, Affine))
    has_origin = len(corrector.origin) or any(shifts)
    legacy, offset = _declared_set(fields, "X"), fields.positive("b_X", zero=True)
    if legacy and has_origin and offset is None:
        raise InputError(
            "The model has `origin` (or a shift) and declares C_X, alpha_X, A_X and r_X, but not "
            "`b_X`. Declare how far the legacy centre can be from that origin."
        )
    reading: Any = fields.choice("reading", ("volume", "mass")) or "volume"
    return Declared(legacy, _declared_set(fields, "Y"), offset or 0.0, reading)


def _declared_set(fields: Fields, side: str) -> "DeclaredSet | None":
    from certify.record.paper import DeclaredSet

    values = {f"{name}_{side}": fields.positive(f"{name}_{side}") for name in _DECLARED}
    given = [value for value in values.values() if value is not None]
    if not given:
        return None
    if missing := [f"`{key}`" for key, value in values.items() if value is None]:
        raise InputError(
            f"The declared parameters lack {', '.join(missing)}. "
            f"Give all of {', '.join(values)}, or none."
        )
    declared = DeclaredSet(*given)
    if declared.C * declared.A < 1:
        raise InputError(
            f"`C_{side}` × `A_{side}` is {declared.C * declared.A:g}, and no distribution has it "
            "below 1. Declare larger values."
        )
    return declared
