"""patch.json: weights and a threshold for each class, and its comparison with a given file.

A linear score is one dot product, with the origin, scaling and whitening folded in. The bounds
are derived in docs/proofs/export.md.
"""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import InputError
from certify.models.model import Model
from certify.models.stack import encoder_entry
from certify.record.parts import checksum, without_repeats
from certify.scoring.corrector import Corrector, ExplicitProjection
from certify.scoring.roundoff import norms_above, roundoff
from certify.scoring.space import Scale, UnitLength

FORMAT = 1  # of every kind of export
TAKES = np.float64
Rule = dict[str, Any]


class Served(NamedTuple):
    """An export's answers for N rows. `winner` counts through every patch's labels, or is −1."""

    fires: Flags
    score: Floats
    winner: Integers


def mismatch(stated: object, own: object) -> str:
    return f"is {str(stated)[:200]}, but the model gives {own}"


@dataclass(frozen=True, eq=False)
class Folded:
    """score(x) = x @ weights − offset, with x scaled to length 1 first if `unit_length`.

    There is a column for each class. Another machine's values may differ by the slacks.
    """

    unit_length: bool
    weights: Floats
    offset: Floats
    weights_slack: Floats
    offset_slack: Floats
    factors: Floats
    per_length: Floats

    def error(self, rows: Floats) -> Floats:
        """ρ, N × classes: what the folding adds to the bound on a score's rounding."""
        lengths = np.ones(len(rows)) if self.unit_length else norms_above(rows * self.factors)
        return 3 * (np.outer(lengths, self.per_length) + self.offset_slack)


def fold(corrector: Corrector, theta: float) -> Folded | None:
    """None unless the score is linear in the row, or in the row scaled to length 1."""
    projection, width = corrector.projection, corrector.width
    if not isinstance(projection, ExplicitProjection):
        return None
    start: Floats = np.zeros(width)
    factors: Floats = np.ones(width)
    unit_length = False
    match projection.steps:
        case (Scale() as scale,):
            start, factors = scale.shift, scale.matrix
        case (UnitLength(),):
            unit_length = True
        case (_, *_):
            return None
    weights, shift = factors[:, None] * projection.weights, projection.shift
    reach = norms_above(np.stack([factors * start, shift])).sum()
    per_length = roundoff(weights, width + 4) * norms_above(projection.weights.T)
    per_length += projection.weights_error
    last_sums = roundoff(weights, 4) * (np.abs(projection.offset) + abs(theta))
    return Folded(
        unit_length=unit_length,
        weights=weights,
        offset=start @ weights + shift @ projection.weights + projection.offset,
        weights_slack=np.outer(np.abs(factors), projection.weights_error) / math.sqrt(width),
        offset_slack=projection.offset_error + per_length * reach + last_sums,
        factors=factors,
        per_length=per_length,
    )


def write(models: Sequence[Model]) -> bytes:
    document, _ = _build(models)
    return (json.dumps(document | {"checksum": checksum(document)}, indent=1) + "\n").encode()


def runner(content: bytes, models: Sequence[Model]) -> Callable[[Floats, str | None], Served]:
    """The file as docs/guides/serving.md tells a reader to apply it."""
    document = json.loads(content)
    return rule_runner(document.get("rules") or [document | {"patch": 0}])


def rule_runner(rules: list[Rule]) -> Callable[[Floats, str | None], Served]:
    def run(rows: Floats, prediction: str | None) -> Served:
        rows = rows.astype(np.float64)
        dots = rows @ np.array([rule["weights"] for rule in rules]).T
        dots[:, [rule["unit_length"] for rule in rules]] /= np.linalg.norm(rows, axis=1)[:, None]
        margins = dots - [rule["threshold"] for rule in rules]
        scores = dots - [rule["offset"] for rule in rules]
        patches = np.array([rule["patch"] for rule in rules])
        answers = np.array([*(rule["label"] for rule in rules), prediction], object)
        winner, score = np.full(len(rows), -1), scores[:, patches == patches[-1]].max(axis=1)
        for own in (np.flatnonzero(patches == patch) for patch in np.unique(patches)):
            fires = margins[:, own].max(axis=1) >= 0
            if (confused := rules[own[0]]["when_predicted"]) is not None:
                fires &= answers[winner] == confused
            winner = np.where(fires, own[margins[:, own].argmax(axis=1)], winner)
            score = np.where(fires, scores[:, own].max(axis=1), score)
        return Served(winner >= 0, score, winner)

    return run


def differences(content: bytes, models: Sequence[Model]) -> Iterator[tuple[str, str]]:
    """Each place at which the file is not these models' export. Its layout does not matter."""
    try:
        given = json.loads(content, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        yield "file", f"is not JSON ({error})"
        return
    if any(fold(model.corrector, 0.0) is None for model in models):
        yield "file", "holds a linear patch, and the model's score is not linear"
        return
    stated = given.pop("checksum", None) if isinstance(given, dict) else None
    if found := next(_compare(given, *_build(models), ""), None):
        yield found
    elif stated != checksum(given):
        yield "checksum", "does not match the rest of the file, so something in it was edited"


def _compare(given: Any, own: Any, slack: Any, place: str) -> Iterator[tuple[str, str]]:
    """`slack` has the shape of `own`, as far as there are numbers that may differ."""
    if isinstance(own, dict) and isinstance(given, dict):
        for key in own | given:
            if key not in own:
                yield f"{place}.{key[:50]}".lstrip("."), "is no field of this model's export"
            elif key not in given:
                yield f"{place}.{key}".lstrip("."), "is missing"
            else:
                yield from _compare(given[key], own[key], (slack or {}).get(key), f"{place}.{key}")
    elif isinstance(own, list) and isinstance(given, list) and len(own) == len(given):
        for at, triple in enumerate(zip(given, own, slack, strict=True)):
            yield from _compare(*triple, f"{place}[{at}]")
    elif isinstance(own, dict | list):
        yield place.lstrip(".") or "file", "does not have the shape of this model's export"
    elif not _agrees(given, own, slack):
        yield place.lstrip("."), mismatch(given, own)


def _agrees(given: Any, own: Any, slack: float | None) -> bool:
    if slack is None:
        return type(given) is type(own) and given == own
    return type(given) in (int, float) and own - slack <= given <= own + slack


def rules_of(models: Sequence[Model]) -> tuple[list[Rule], list[Rule]]:
    """A rule for each class, and how far another machine's numbers may be from those in it."""
    rules, slacks = [], []
    for patch, model in enumerate(models):
        theta = model.decider.theta
        if (folded := fold(model.corrector, theta)) is None:
            raise _not_linear(model)
        for at, label in enumerate(model.outputs):
            offset, slack = float(folded.offset[at]), float(folded.offset_slack[at])
            rules.append(
                {"patch": patch, "label": label, "when_predicted": model.when_predicted}
                | {"unit_length": folded.unit_length, "threshold": theta + offset}
                | {"offset": offset, "weights": folded.weights[:, at].tolist()}
            )
            weights = folded.weights_slack[:, at].tolist()
            slacks.append({"threshold": slack, "offset": slack, "weights": weights})
    return rules, slacks


def _build(models: Sequence[Model]) -> tuple[dict[str, Any], dict[str, Any]]:
    rules, slacks = rules_of(models)
    header = {"format": FORMAT, "corrector": " ".join(model.digest for model in models)}
    header |= encoder_entry(models)
    if len(rules) > 1:
        return header | {"rules": rules}, {"rules": slacks}
    del rules[0]["patch"]
    return header | rules[0], slacks[0]


def _not_linear(model: Model) -> InputError:
    space = model.corrector.space
    what = ", ".join([f"{space.kernel.name} kernel", *space.notes])
    return InputError(
        f"The score of {model.name or 'the model'} ({what}) is not one dot product, so weights "
        "and a threshold cannot hold it. Use ONNX, with `-o patch.onnx`, or fit with "
        "`--kernel linear --whiten`."
    )
