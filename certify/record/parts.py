"""The parts of a certificate that several stages share. A record's fields are its JSON."""

import hashlib
import json
from typing import Any, Final, Literal, NamedTuple

import msgspec

FORMAT: Final = 3  # of both kinds of certificate
FORMATS = (1, 2, 3)
Verdict = Literal["certified", "refuted", "undecided"]
BasisName = Literal["iid", "declared", "transfer", "estimated"]
Reading = Literal["mass", "volume"]
Doubt = Literal[  # a reason why a pass could be wrong
    "clustered",
    "copies",
    "scale",
    "encoder",
    "picked",
    "map",
    "stale",
    "uncovered",
    "uneven",
]
# These claims are always required, and must exceed their requirement. Any other need only reach its
# own, and is not required where that is 0.
STRICT = ("net_gain", "typical_group", "each_class")


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Subclasses repeat `frozen` for mypy, and `kw_only`, which msgspec does not inherit."""


class ClaimBound(Record, frozen=True, kw_only=True):
    """One lower bound on a claim. `lower` is 0 unless `status` is ok; then `reason` says why."""

    lower: float
    upper: float | None = None
    eta: float | None = None
    basis: BasisName
    status: Literal["ok", "vacuous", "withdrawn", "unavailable"]
    reason: str | None = None
    successes: int | None = None
    trials: int | None = None


class Parameter(Record, frozen=True, kw_only=True):
    """`low` and `high` give an estimate's uncertainty. `note` says why `value` is null."""

    value: float | None
    source: Literal["estimated", "declared", "exact", "fixed"]
    low: float | None = None
    high: float | None = None
    note: str | None = None


class ClassParameters(Record, frozen=True, kw_only=True):
    """Assumptions 1–3 for one class. `c` is the centre's distance from the origin."""

    C: Parameter
    alpha: Parameter
    A: Parameter
    r: Parameter
    c: Parameter


class Parameters(Record, frozen=True, kw_only=True):
    legacy: ClassParameters
    new: ClassParameters


class Simulation(Record, frozen=True, kw_only=True):
    """One statement's lower bound on a probability, against its rate in Monte-Carlo episodes."""

    statement: str
    bound: float
    rate: float
    trials: int
    status: Literal["respected", "violated", "vacuous"]
    source: Literal["rows", "synthetic"]


class ModelSummary(Record, frozen=True, kw_only=True):
    """A corrector. The exact D is within `D_error` of `D`. Without `deployed`, θ is a trial."""

    kernel: str
    formula: str
    steps: tuple[str, ...] = ()
    k: int
    n: int
    origin_rows: int
    theta: float | None
    deployed: bool
    D: float
    D_error: float
    classes: tuple[str, ...] = ()
    when_predicted: str | None = None
    target: str | None = None
    digests: dict[str, str | list[str]]


class TradePoint(Record, frozen=True, kw_only=True):
    """Lower bounds on both rates at one threshold. A rate without rows has the bound 0."""

    theta: float
    recall: float
    retention: float


class Source(Record, frozen=True, kw_only=True):
    """What was read of one file, array or frame. A file that was passed over has no `format`."""

    name: str
    format: str
    rows: int
    features: tuple[str, ...] = ()  # of many, the first and the last few
    label: str | None = None
    prediction: str | None = None
    group: str | None = None
    ids: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()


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


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Readers differ on which of two equal keys wins, so one could hide behind the checksum."""
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


class Claim(NamedTuple):
    """A claim of either kind of certificate. Advice, wording and `verify` loop over these.

    `name` is its field in the JSON, where the counts and the design behind its bounds stand.
    `verdict` is None where nothing is required, and `upper` where the certificate states none.
    The claim holds only if all its `parts` do. Those are its classes, or a monitor's recent rows.
    """

    name: str
    verdict: Verdict | None
    required: float
    lower: float
    upper: float | None = None
    parts: tuple["Claim", ...] = ()

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()
