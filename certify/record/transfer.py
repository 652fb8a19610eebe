"""What a certificate stores of the transfer bound."""

from typing import Literal

from certify.record.parts import Record

ASSUMES = (
    "The new class is like a random large legacy class and absent from their rows; its examples "
    "are random; no one class sways the space or θ. Confidence is over classes, not for this one."
)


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
