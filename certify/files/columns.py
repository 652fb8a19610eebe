"""Which columns of a table are the features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Columns:
    """The names of a table's columns. Without `features`, they are all the others."""

    label: str | None = None
    prediction: str | None = None
    ids: tuple[str, ...] = ()
    features: tuple[str, ...] | None = None
