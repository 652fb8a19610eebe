"""patch.json: weights and a threshold for each class, and its comparison with a given file."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.models.export.linear import fold
from certify.models.export.served import FORMAT, Served, mismatch
from certify.models.model import Model
from certify.record.certificate import checksum, without_repeats

TAKES = np.float64


def write(models: Sequence[Model]) -> bytes:
    document, _ = _build(models)
    return (json.dumps(document | {"checksum": checksum(document)}, indent=1) + "\n").encode()


def runner(content: bytes) -> Callable[[Floats, str | None], Served]:
    """The file as docs/guides/serving.md tells a reader to apply it."""
    rules = _rules(json.loads(content))

    def run(rows: Floats, prediction: str | None) -> Served:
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
                yield from _compare(given[key], own[key], slack.get(key), f"{place}.{key}")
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


def _rules(document: dict[str, Any]) -> list[dict[str, Any]]:
    return document.get("rules") or [document | {"patch": 0}]


def _build(models: Sequence[Model]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The document, and how far another machine's numbers may be from those in it."""
    rules, slacks = [], []
    for patch, model in enumerate(models):
        theta = model.decider.theta
        if (folded := fold(model.corrector, theta)) is None:
            raise _not_linear(model)
        for at, label in enumerate(model.decider.outputs):
            offset, slack = float(folded.offset[at]), float(folded.offset_slack[at])
            rules.append(
                {"patch": patch, "label": label, "when_predicted": model.when_predicted}
                | {"unit_length": folded.unit_length, "threshold": theta + offset}
                | {"offset": offset, "weights": folded.weights[:, at].tolist()}
            )
            weights = folded.weights_slack[:, at].tolist()
            slacks.append({"threshold": slack, "offset": slack, "weights": weights})
    header = {"format": FORMAT, "corrector": " ".join(model.digest for model in models)}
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
