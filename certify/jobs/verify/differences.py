"""Where two JSON documents differ, and what `verify` has found so far."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from certify.record.parts import Record

Place = tuple[str | int, ...]
ABSENT: Any = object()
_PROSE = {"reason", "note", "missing", "withdrawn", "warning", "statement", "transfer", "domain"}
_SHOWN = 70


class Difference(Record, frozen=True, kw_only=True):
    """`field` is a path into the certificate, such as `recall.bounds.measured.lower`."""

    field: str
    problem: str


@dataclass
class Findings:
    differences: list[Difference]
    checked: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def differences(
    stated: Any, expected: Any, source: str, tolerance: float = 0.0, place: Place = ()
) -> Iterator[Difference]:
    """Floats may differ by the relative `tolerance`, and explanations in their wording.

    >>> list(differences({"a": [1, 2]}, {"a": [1.0, 3]}, "the rows give"))
    [Difference(field='a[1]', problem='is 2, but the rows give 3')]
    """
    if isinstance(stated, dict) and isinstance(expected, dict):
        for key in stated | expected:
            pair = stated.get(key, ABSENT), expected.get(key, ABSENT)
            if not (key in _PROSE and all(isinstance(each, str) for each in pair)):
                yield from differences(*pair, source, tolerance, (*place, key))
    elif isinstance(stated, list) and isinstance(expected, list) and len(stated) == len(expected):
        for index, pair in enumerate(zip(stated, expected, strict=True)):
            yield from differences(*pair, source, tolerance, (*place, index))
    elif not _same(stated, expected, tolerance):
        problem = f"is {_shown(stated)}, but {source} {_shown(expected)}"
        yield Difference(field=field_name(place), problem=problem)


def as_json(value: Any) -> Any:
    """A record, as its JSON would read."""
    return msgspec.json.decode(msgspec.json.encode(value))


def value_at(document: Any, place: Place) -> Any:
    for step in place:
        if not isinstance(document, dict) or step not in document:
            return ABSENT
        document = document[step]
    return document


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*place, key))
    else:
        yield place, value


def field_name(place: Place) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in place).removeprefix(".")


def _same(stated: Any, expected: Any, tolerance: float) -> bool:
    if {type(stated), type(expected)} == {float}:
        # An estimate whose true value is 0 is all rounding error, so it has no leading digits.
        return math.isclose(stated, expected, rel_tol=tolerance, abs_tol=tolerance / 10)
    if {type(stated), type(expected)} == {int, float}:
        return abs(stated) < 1e308 and _same(float(stated), float(expected), tolerance)
    return type(stated) is type(expected) and stated == expected


def _shown(value: Any) -> str:
    if value is ABSENT:
        return "nothing"
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list) and not all(isinstance(item, str) for item in value):
        return f"a list of {len(value):,}"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN else text[: _SHOWN - 1] + "…"
