"""The labels that a patch answers with: a new class's name, or an error patch's two labels."""

from typing import Any

import numpy as np

from certify.base.errors import InputError
from certify.files.classes import plain_form, require_same_classes
from certify.files.rows import Rows
from certify.files.values import as_labels


def naming_keys(
    when_predicted: Any, target: Any, examples: Rows, traffic: Rows, declared: tuple[str, ...] = ()
) -> dict[str, Any]:
    """The model's keys for them. A new class's name is stored as its examples' label."""
    confused, name = _text(when_predicted, "--when-predicted"), _text(target, "--target")
    own = examples.labels.names if examples.labels else ()
    if name is None and confused is not None and len(own) == 1:
        name = own[0]
    if name is not None and own not in ((), (name,)):
        raise InputError(
            f"The support's labels are not all {name!r}, the --target. Give only rows of that "
            "class, with their true labels or none; for several new classes, leave --target out."
        )
    if confused is None:
        return {} if name is None else {"support_labels": np.full(examples.count, name)}
    if name is None:
        raise InputError(
            "An error patch needs both --when-predicted (the label that the classifier wrongly "
            "gives) and --target (the right one)."
        )
    _require_known(confused, name, traffic)
    require_same_classes(traffic.labels, traffic.predictions, (confused, name), declared)
    return {"when_predicted": confused, "target": name}


def known_class_warnings(classes: tuple[str, ...], traffic: Rows) -> list[str]:
    return [
        f"Some legacy rows are labelled {name!r}, which is to be a new class, and they will count "
        "against the patch. Remove them; to mend errors on a known class, give --when-predicted."
        for name in classes
        if traffic.labels and plain_form(name) in map(plain_form, traffic.labels.names)
    ]


def _text(label: Any, flag: str) -> str | None:
    if isinstance(label, str) and not label.strip():
        raise InputError(f"{flag} is empty. Give a class's name, or leave the flag out.")
    return None if label is None else as_labels(label, flag, 1).names[0]


def _require_known(confused: str, target: str, traffic: Rows) -> None:
    if traffic.labels is None:
        raise InputError(
            "An error patch learns from the rows that truly have the confused label. Give each "
            "legacy row's class (--legacy-labels); for `check`, --legacy-predictions too."
        )
    if confused == target:
        raise InputError(
            f"--when-predicted and --target are both {target!r}, so the patch would change "
            "nothing. Give the classifier's wrong label, and then the right one."
        )
    for flag, name, column in (
        ("--when-predicted", confused, traffic.predictions or traffic.labels),
        ("--target", target, traffic.labels),
    ):
        if name not in column.names:
            kind = "label" if column is traffic.labels else "prediction"
            raise InputError(
                f"{flag} is {name!r}, which is no legacy row's {kind}. "
                f"Spell it as the rows do, such as {column.names[0]!r}."
            )
