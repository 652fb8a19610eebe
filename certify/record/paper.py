"""What a certificate stores of the paper's assumptions, and of the transfer bound."""

from dataclasses import dataclass
from typing import Literal

from certify.record.parts import Parameter, Reading, Record

ASSUMES = (
    "The new class is like a random large legacy class and absent from their rows; its examples "
    "are random; no one class sways the space or θ. Confidence is over classes, not for this one."
)


class Direction(Record, frozen=True, kw_only=True):
    """The cap condition along the deployed direction alone, estimated from held-out `rows`.

    The share of the class that scores t or more beyond `centre`, on the side of the threshold,
    is taken to be at most C·(1 − (t/r)²)^(alpha/2).
    """

    C: float
    alpha: float
    r: float
    centre: float
    rows: int
    withdrawn: str | None = None


class Side(Record, frozen=True, kw_only=True):
    """How one class's parameters may be used.

    `missing` says what the input lacks, which sizes alone decide. `withdrawn` says what
    contradicts the parameters.
    """

    basis: Literal["declared", "estimated"]
    reading: Reading
    rows: int = 0  # those that gave the estimates, or tested the declared values
    exact_caps: bool = False
    missing: str | None = None
    withdrawn: str | None = None
    deployed: Direction | None = None


class Assumptions(Record, frozen=True, kw_only=True):
    """What the bounds need beside the parameters. `b` bounds ‖c − o‖ for legacy traffic."""

    legacy: Side
    new: Side
    b: float = 0.0
    space_saw_support: bool = False
    support_repeats: int = 0  # examples that repeat an earlier one or an origin row
    reason: str | None = None  # why else the examples are no independent random draws


class Tail(Record, frozen=True, kw_only=True):
    """The share of rows beyond s·r from the centre, its upper confidence limit, and G(s)."""

    side: Literal["legacy", "new"]
    direction: Literal["widest", "deployed"]
    s: tuple[float, ...]
    empirical: tuple[float, ...]
    band: tuple[float, ...]
    fitted: tuple[float, ...]


class VolumeReading(Record, frozen=True, kw_only=True):
    """One class, from `rows` of its rows. A parameter without a value may still have a bound.

    `reason` says which assumption cannot hold as the paper states it, even if the domain mends it.
    """

    domain: str
    rows: int
    log10_V: Parameter
    C: Parameter
    alpha: Parameter
    C_star: Parameter
    beta: Parameter
    log10_A: Parameter
    r: Parameter
    c: Parameter
    exact_caps: bool
    reason: str | None = None


@dataclass(frozen=True)
class DeclaredSet:
    """The parameters that a user declares for one class; C and alpha stand for C* and β."""

    C: float
    alpha: float
    A: float
    r: float


@dataclass(frozen=True)
class Declared:
    legacy: DeclaredSet | None = None
    new: DeclaredSet | None = None
    offset: float = 0.0  # b_X
    reading: Reading = "volume"


class Transfer(Record, frozen=True, kw_only=True):
    """The legacy classes' episodes, in brief. `prediction` and `errors` are in probits."""

    shots: int  # different rows in the support
    classes: int  # legacy classes that took part
    large_classes: int  # those with enough rows, read or not
    class_limit: int  # the most that are read at this width and size of support
    episodes: int = 0  # for each class
    thresholds: Literal["calibrated", "any"] | None = None  # those that the bound holds for
    prediction: float | None = None
    errors: tuple[float, ...] = ()  # the largest, in falling order
    reason: str | None = None  # why no number of classes would do
    warning: str | None = None
    contaminated: bool = False  # whether some legacy rows look like the new class
