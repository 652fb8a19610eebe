"""What `certify plan` finds. The fields are its JSON, and are listed in docs/commands.md."""

from typing import Literal

from certify.record.parts import Record, TradePoint

Source = Literal["given", "rows", "learning curve"]


class Scenario(Record, frozen=True, kw_only=True):
    """If the true rate is `rate`, so many fresh rows pass; they may hold so many `misses`."""

    rate: float
    rows: int | None
    misses: int | None


class InHand(Record, frozen=True, kw_only=True):
    successes: int
    trials: int
    enough: bool


class Outlook(Record, frozen=True, kw_only=True):
    """The rate that we expect (a median), and the fresh rows that would settle the claim."""

    source: Source
    rate: float
    chance_short: float  # that the rate is not above the requirement
    rows: int | None
    misses: int | None
    rows_to_refute: int | None


class RowPlan(Record, frozen=True, kw_only=True):
    required: float
    fewest_rows: int
    label: str | None  # the weakest of several new classes
    in_hand: InHand | None
    outlook: Outlook | None
    scenarios: tuple[Scenario, ...]


class HoldOut(Record, frozen=True, kw_only=True):
    examples: int
    fewest_examples: int
    held_out: int | None
    misses: int | None
    chance: float | None


class ShotsPoint(Record, frozen=True, kw_only=True):
    """Estimates. Recall is at least `recall_low` with the plan's chance."""

    shots: int
    recall: float
    recall_low: float
    held_out: int | None


class Shots(Record, frozen=True, kw_only=True):
    """`needed` is the size that passes with the fewest labels, held-out rows included."""

    status: Literal["reached", "rising", "levels off", "unavailable"]
    reason: str | None = None
    source: Literal["examples", "legacy classes"] | None = None
    classes: int | None = None
    now: int | None = None
    needed: int | None = None
    curve: tuple[ShotsPoint, ...] = ()


class Plan(Record, frozen=True, kw_only=True):
    format: int
    confidence: float
    chance: float
    theta: float | None
    recall: RowPlan
    retention: RowPlan
    split: HoldOut | None
    shots: Shots
    trade_off: tuple[TradePoint, ...]
    warnings: tuple[str, ...]
    grouped: bool = False  # then every count of rows is one of groups
