"""What a check saw in the rows. Every bound on the certificate follows from these counts."""

from certify.record.fit import Calibration
from certify.record.paper import Assumptions
from certify.record.parts import Record
from certify.record.transfer import Transfer


class Tally(Record, frozen=True, kw_only=True):
    """Successes, counted against a lower bound; the `upper_` pair is against an upper one."""

    successes: int
    trials: int
    upper_successes: int
    upper_trials: int


class Repairs(Record, frozen=True, kw_only=True):
    """Rows that an error patch fixed and broke, counted against each bound in the same way.

    `rows` counts the repeats too.
    """

    rows: int
    fixed: int
    broken: int
    trials: int
    upper_fixed: int
    upper_broken: int
    upper_trials: int


class Disagreements(Record, frozen=True, kw_only=True):
    rows: int
    trials: int


class Grouping(Record, frozen=True, kw_only=True):
    """One row stands for each of the `groups`, but for those `left_out` as they chose something."""

    rows: int
    groups: int
    left_out: int


class Window(Record, frozen=True, kw_only=True):
    """A stream's rows from `start` to the last. Those in doubt count as successes."""

    start: int
    successes: int
    trials: int


class Observed(Record, frozen=True, kw_only=True):
    """`new` has an entry per new class, and null stands for no rows.

    `legacy_classes` holds every class where a requirement needs it, else the worst-hit few.
    `thresholds_chosen` counts the θ that were chosen on the legacy rows, and
    `new_thresholds_chosen` those that were chosen on the groups of the new rows.
    """

    new: dict[str, Tally | None]
    legacy: Tally | None
    thresholds_chosen: int = 0
    calibration: Calibration | None = None
    legacy_class_count: int = 0
    legacy_classes: dict[str, Tally] = {}  # noqa: RUF012 (msgspec copies it)
    repairs: Repairs | None = None
    disagreements: dict[str, Disagreements] = {}  # noqa: RUF012
    new_thresholds_chosen: int = 0
    theta_raised: bool = False  # whether `fit` was free to put θ above the calibrated one
    uncovered_classes: tuple[str, ...] = ()  # known legacy classes without a counted row
    legacy_groups: Grouping | None = None
    new_groups: dict[str, Grouping] = {}  # noqa: RUF012
    found_groups: dict[str, str] = {}  # noqa: RUF012 (by sample: a column that nobody named)
    legacy_window: Window | None = None
    new_windows: dict[str, Window] = {}  # noqa: RUF012
    assumptions: Assumptions
    transfer: Transfer | str  # or the reason why there is none
