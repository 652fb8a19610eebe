"""The pieces that every format lays a certificate out from."""

from decimal import Decimal
from typing import NamedTuple

from certify.record.parts import Verdict


class Row(NamedTuple):
    name: str
    value: str
    note: str
    decisive: bool = False


class Section(NamedTuple):
    """`verdict` is None where the section only informs."""

    title: str
    summary: str
    verdict: Verdict | None = None
    rows: tuple[Row, ...] = ()


def as_percent(share: float) -> str:
    """A requirement or a setting, exactly as it was given."""
    return f"{(Decimal(repr(share)) * 100).normalize():f}%"
